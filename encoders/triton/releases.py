"""What each release of Triton does, where the releases differ. Imports no compiler and no solver.

>>> release("3.8.0+git1a2b3c4").reduces_by_conversion
True
>>> release("3.5.1"), nearest("3.5.1").name, nearest("4.0.0").name
(None, '3.6', '3.9')
"""

import os
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

_LOWERING_VARIABLE = re.compile(
    r"(TRITON|DISABLE|AMDGCN|MLIR|LLVM|NVPTX|ALLOW_LHS|USE_IR)_.*(?<!_DIR)(?<!_PATH)(?<!_HOME)"
)


class Release(NamedTuple):
    name: str
    barrier: str
    """The op that `tl.debug_barrier` makes."""
    barrier_attributes: tuple[tuple[str, str], ...]
    keys_hook: bool
    """Whether it calls the stages hook with no arguments, for a part of its caches' keys."""
    reduces_by_conversion: bool
    """Whether warps combine their partial results by a conversion, in swizzled scratch. If not,
    the scratch is a plain array, and the lanes along the axis must be neighbours."""
    scans_only_blocked: bool
    """If so, it also takes their registers to lie as the layout's fields say."""
    scans_copies: bool
    """Whether a scan is right wherever the copies of an element lie."""
    orders_atomic_results: bool
    """Whether each copy of an element gets its own result of an atomic."""
    overhangs_in_registers: bool
    """Whether a blocked layout has registers, with copies, for what lies past a tensor's edge."""
    scale_blocks: tuple[int, ...]
    """How many values along K may share an e8m0 scale."""
    unwraps_formats: bool
    """Whether its front end wants a scaled dot's formats as `constexpr`s."""
    doubles_tf32: bool
    """Whether it lowers an MFMA of tf32 as if `k_width` were twice what it is."""
    counts_wmma_warps: bool
    """Whether it spells WMMA with `warpsPerCTA`, and not with the bases of `ctaLayout`."""
    completes_wmma: bool
    """Whether it has the 32x16 instruction, and is right where K is one run of `k_width`."""
    spreads_signs: bool
    """Whether a negative constant `other` spoils its neighbours in a vector of narrow integers."""
    overlaps_k: bool
    """Whether mma.sync is wrong where four lanes of `k_width` reach past K."""
    calls_clobber: bool
    """Whether a function that is not inlined takes its shared memory where its caller's lies."""
    crosses_bytes: bool
    """Whether a shuffle of bytes is wrong where it also swaps the two lowest bits of registers."""
    depth_of_f64: int = 16
    """The K of its mma.sync of f64."""
    moves_between_blocks: bool = False
    """Whether a conversion, or an access to a buffer, may reach another block of a cluster."""
    reduces_between_blocks: bool = False
    splits_on_clusters: bool = False
    """Whether it infers the result of a split of a blocked layout that has a `cga_layout`."""
    interleaves_blocks: bool = False
    """Whether it slices a layout in which the blocks' parts of an axis lie between each other."""
    scans_in_blocks: bool = False
    """Whether it scans a tensor that a cluster's blocks split along another axis."""
    turns_unswizzled: bool = False
    """Whether `transposed` counts in an NVMMA buffer that has no swizzle."""
    misreads_unswizzled: bool = False
    """Whether a dot's descriptor takes rows with no swizzle for swizzled ones of their width."""
    mistakes_padding: bool = False
    """Whether tcgen05_copy takes rows that have a gap after 8 bytes for padded 4-bit values."""
    divides_lds_copies: bool = False
    """Whether a copy to LDS must be whole runs of a wave, in a swizzled or a padded buffer too."""
    counts_addresses: bool = False
    """Whether masked elements that move one by one get their addresses from the first of a run."""
    aligns_sums: bool = False
    """Whether its AxisInfo sees that a sum with shorter runs starts some inside its operands'."""
    aligns_selections: bool = False
    """The same of a selection by a tensor."""
    aligns_remainders: bool = False
    aligns_shifts: bool = False
    """The same of a left shift by an amount that is no constant."""
    reads_signs: bool = False
    """Whether its AxisInfo reads a constant as signed."""
    recasts_pointers: bool = False
    """Whether it sees that pointers which are cast to another size stop being neighbours."""
    minds_other: bool = False
    """Whether it sees that a masked load repeats only where its `other` does."""
    follows_reshapes: bool = False
    shares_divisibility: bool = False
    """Whether what divides every element along one axis counts along the others."""
    needs_second_half: bool = True
    """Whether the two halves of a warp must hold different elements of tensor memory."""
    sums_bytes: bool = False
    """Whether tcgen05_mma multiplies 8-bit integers."""
    checks_dot_blocks: bool = False
    """Whether its verifier sees how a cluster splits tcgen05_mma's operands, pair or no pair."""
    splits_scaled_dots: bool = False
    """Whether tcgen05_mma_scaled sees that a block has only its part of the accumulator."""
    copies_on_clusters: bool = False
    """Whether tcgen05_copy works on a cluster."""
    trims_tensor_memory: bool = False
    """Whether a slice of tensor memory has a layout of its own, and a row may end inside a word."""
    pairs_whole_tiles: bool = True
    """Whether a pair of blocks with 64 rows each folds a whole tile in half, and not its blocks."""
    counts_trips: bool = False
    """Whether it sees that a loop with constant bounds does not return what it was given."""


_3_6 = Release(
    name="3.6",
    barrier="gpu.barrier",
    barrier_attributes=(),
    keys_hook=False,
    reduces_by_conversion=False,
    scans_only_blocked=True,
    scans_copies=False,
    orders_atomic_results=False,
    overhangs_in_registers=True,
    scale_blocks=(32,),
    unwraps_formats=True,
    doubles_tf32=True,
    counts_wmma_warps=True,
    completes_wmma=False,
    spreads_signs=True,
    overlaps_k=True,
    calls_clobber=True,
    crosses_bytes=True,
)
_3_7 = _3_6._replace(
    name="3.7",
    sums_bytes=True,
    pairs_whole_tiles=False,
    checks_dot_blocks=True,
    barrier="ttg.barrier",
    barrier_attributes=(("addrSpace", "31 : i32"),),
    keys_hook=True,
    interleaves_blocks=True,
    scans_copies=True,
    counts_wmma_warps=False,
    aligns_sums=True,
    divides_lds_copies=True,
    counts_trips=True,
)
_3_8 = _3_7._replace(
    name="3.8",
    depth_of_f64=4,
    needs_second_half=False,
    turns_unswizzled=True,
    misreads_unswizzled=True,
    mistakes_padding=True,
    splits_scaled_dots=True,
    copies_on_clusters=True,
    reduces_by_conversion=True,
    moves_between_blocks=True,
    splits_on_clusters=True,
    reduces_between_blocks=True,
    orders_atomic_results=True,
    scale_blocks=(16, 32),
    unwraps_formats=False,
    completes_wmma=True,
    crosses_bytes=False,
    follows_reshapes=True,
    aligns_selections=True,
    reads_signs=True,
    shares_divisibility=True,
)
_3_9 = _3_8._replace(
    name="3.9",
    trims_tensor_memory=True,
    scans_only_blocked=False,
    scans_in_blocks=True,
    overhangs_in_registers=False,
    doubles_tf32=False,
    aligns_remainders=True,
    aligns_shifts=True,
    minds_other=True,
    spreads_signs=False,
    calls_clobber=False,
    counts_addresses=True,
    recasts_pointers=True,
)

RELEASES = (_3_6, _3_7, _3_8, _3_9)
"""Oldest first."""


def _numbers(version: str) -> tuple[int, ...]:
    found = re.search(r"(\d{1,9})\.(\d{1,9})", version)
    return tuple(map(int, found.groups())) if found else ()


def release(version: str) -> Release | None:
    """None for a version outside the table."""
    return next((known for known in RELEASES if _numbers(known.name) == _numbers(version)), None)


def nearest(version: str) -> Release:
    earlier = [known for known in RELEASES if _numbers(known.name) <= _numbers(version)]
    return earlier[-1] if earlier else RELEASES[0]


@cache
def installed_version() -> str:
    """Of the Triton that an import would find, whichever distribution holds it. Empty if none."""
    spec = find_spec("triton")
    source = Path(spec.origin).read_text("utf-8") if spec and spec.origin else ""
    found = re.search(r"__version__ = ['\"](.*)['\"]", source)
    return found[1] if found else ""


def lowering_setup() -> str:
    """All that decides what this machine's Triton makes of a file, besides the file."""
    names = sorted(filter(_LOWERING_VARIABLE.fullmatch, os.environ))
    return repr((installed_version(), [(name, os.environ[name]) for name in names]))
