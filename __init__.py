"""tilesat: an SMT-backed layout solver for GPU and TPU kernels."""
