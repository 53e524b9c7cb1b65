"""Loading each address once: a rewrite of TTIR, early enough for Triton to pipeline the load."""
