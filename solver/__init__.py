"""Finite-domain optimisation and layout algebra. Knows no MLIR, no compiler and no HTTP."""
