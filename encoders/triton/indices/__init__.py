"""Facts about indices: what is true of them, what Triton believes, and where the two part."""
