"""Pallas TPU kernels. `KERNELS` are the 14 that exercise layout decisions."""

from . import looping, operations, ordinary, single_block

KERNELS = single_block.CASES | looping.CASES
ORDINARY = ordinary.CASES
OPERATIONS = operations.CASES
