"""What stands in for an AMD GPU: Triton's own linear layouts, and an emulator of its output."""
