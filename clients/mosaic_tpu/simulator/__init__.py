"""Runs Mosaic's register-level code, as dumped after layouts are applied, in NumPy.

It follows the documented meaning of each op. It is not a TPU: arithmetic is NumPy's.
"""

from .machine import simulate

__all__ = ["simulate"]
