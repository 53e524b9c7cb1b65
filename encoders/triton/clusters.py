"""Layouts for a cluster of blocks, from those for one block."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from operator import lshift

from ...solver.layouts.gf2 import log2
from ...solver.layouts.linear import BLOCK
from .attributes import Layout, layout
from .costs import held
from .layouts import Shape, cluster, linear, shifts, tiled

type Split = tuple[Shape, ...]
"""For each bit of a block's number, how far it moves along each axis, in parts of the tensor."""

_SPLIT_KINDS = ("ttg.blocked", "ttg.nvidia_mma")
_SPELLING_KINDS = (*_SPLIT_KINDS, "ttg.slice")


def root(encoding: Layout) -> Layout:
    parent = encoding.get("parent")
    return root(parent) if isinstance(parent, Layout) else encoding


@lru_cache(1 << 12)
def block_columns(encoding: Layout, shape: Shape) -> tuple[int, ...]:
    """Of a tensor or a buffer: what each bit of a block's number adds to an element's index."""
    if "shared" not in encoding.name:
        return found.columns(BLOCK) if (found := linear(encoding, shape)) else ()
    if bases := encoding.get("block"):
        return tuple(sum(map(lshift, basis, shifts(shape))) for basis in bases)
    blocks = [((0,) * len(shape) + basis)[-len(shape) :] for basis in cluster(encoding)]
    return tiled((), shape, range(len(shape)), blocks).columns(BLOCK)


def same_blocks(left: Layout, right: Layout, shape: Shape) -> bool:
    """Whether each block has the same elements under both, as far as they are known."""
    mine, theirs = block_columns(left, shape), block_columns(right, shape)
    return mine == theirs or not (mine and theirs)


def operand_blocks(sums: Iterable[Shape], index: int) -> list[Shape]:
    """Each block needs the rows of A, or the columns of B, of its own part of a dot's sums."""
    return [(0, column) if index else (row, 0) for row, column in sums]


def _spelled(encoding: Layout) -> Sequence[Shape]:
    """Its `cga_layout`, which for a slice is its parent's without the axis."""
    if encoding.name != "ttg.slice":
        return cluster(root(encoding))
    axis = encoding["dim"]
    return tuple(basis[:axis] + basis[axis + 1 :] for basis in _spelled(encoding["parent"]))


def _slices_blocks(encoding: Layout) -> bool:
    """Triton counts blocks that hold copies along the axis that was last split, or the first."""
    axis = 0
    for basis in _spelled(encoding["parent"]) if encoding.name == "ttg.slice" else ():
        axis = next((a for a, step in enumerate(basis) if step), axis)
        if axis == encoding["dim"]:
            return True
    return False


def _has_scratch(source: Layout, result: Layout, shape: Shape) -> bool:
    """Shuffles do where warps keep their elements, and at most one bit moves to or from lanes."""
    before, after = held(source, shape), held(result, shape)
    if before is None or after is None or before.warps != after.warps:
        return True
    moved = before.in_thread ^ after.in_thread
    return any((moved & side.in_thread).bit_count() > 1 for side in (before, after))


def converts_in_block(source: Layout, result: Layout, shape: Shape, exact: bool) -> bool:
    """Unless it is `exact`, Triton goes by how the two spell their blocks, and may take the
    conversion for one between blocks. That fails if it has set no shared memory aside."""
    if not same_blocks(source, result, shape):
        return False
    pair = source, result
    if exact or source is result or any(each.name not in _SPELLING_KINDS for each in pair):
        return True
    seems_to_cross = _spelled(source) != _spelled(result) or any(map(_slices_blocks, pair))
    return not seems_to_cross or _has_scratch(source, result, shape)


def splits(shape: Shape, blocks: int, written: Iterable[Layout] = ()) -> list[Split]:
    """Along each axis as far as it reaches, as any `written` layout does, and not at all."""
    axes, bits = range(len(shape)), range(log2(blocks))
    along = [
        tuple(
            tuple(1 << bit if a == axis and 2 << bit <= shape[a] else 0 for a in axes)
            for bit in bits
        )
        for axis in axes
    ]
    others = [tuple(split) for each in written if (split := cluster(each))]
    copies = tuple((0,) * len(shape) for _ in bits)
    return [s for s in dict.fromkeys([*along, *others, copies]) if len(s[0]) == len(shape)]


@lru_cache(1 << 12)
def spread(encoding: Layout, split: Split) -> Layout | None:
    """The same in each block. A layout that names its blocks already stays as it is."""
    if cluster(root(encoding)) or encoding.get("block"):
        return encoding
    if encoding.name == "ttg.dot_op" and (parent := spread(encoding["parent"], split)):
        return layout(encoding.name, **{**encoding.fields, "parent": parent})
    if encoding.name not in _SPLIT_KINDS:
        return None
    return layout(encoding.name, **encoding.fields, CGALayout=split)


def on_cluster(layouts: Iterable[Layout], ways: Sequence[Split]) -> tuple[Layout, ...]:
    found = (spread(encoding, split) for encoding in layouts for split in ways)
    return tuple(dict.fromkeys(filter(None, found)))
