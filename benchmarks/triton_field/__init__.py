"""Triton kernels of real models and libraries: recording their times, and fitting to them."""
