"""What the Triton benchmarks share."""
