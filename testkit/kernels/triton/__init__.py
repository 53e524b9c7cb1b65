"""Triton and Gluon kernels. `CASES[name].compile()` needs no GPU; `problem()` needs torch."""

from . import gluon_amd, gluon_auto, matmuls, movement, rowwise
from .case import TARGETS, Case, Problem

CASES = rowwise.CASES | movement.CASES | matmuls.CASES | gluon_auto.CASES | gluon_amd.CASES

__all__ = ["CASES", "TARGETS", "Case", "Problem"]
