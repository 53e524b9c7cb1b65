"""What tests and benchmarks share. It is not installed: run them from the checkout's root."""
