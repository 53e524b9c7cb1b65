"""Every measured figure. Run one from the checkout's root: `python -m benchmarks.NAME`."""
