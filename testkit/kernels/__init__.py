"""Kernels for each compiler, written for this project or made from installed packages."""
