"""What each encoding means: its linear form on a tensor of a given shape.

A vendor adds encodings with `form`, and the operands of its matrix layouts with `operand_form`.
A form raises ValueError, with a reason for people, where the encoding does not fit the shape.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from math import prod

from ...solver.layouts.gf2 import log2
from ...solver.layouts.linear import BLOCK, LANE, OFFSET, REGISTER, WARP, LinearLayout
from .attributes import SHORT_NAMES, Layout, interned, layout

type Shape = tuple[int, ...]
type Form = Callable[[Layout, Shape], LinearLayout]
type Step = tuple[str, int | None, int]
"""An input, the axis that it walks along (None for copies), and its size."""

LEVELS = (REGISTER, LANE, WARP, BLOCK)

_COUNTS = {level: f"each count of {level}s" for level in LEVELS}
_BLOCKED_NAMES = ("sizePerThread", "threadsPerWarp", "warpsPerCTA", "order")
_BLOCKED_TEXT = "#ttg.blocked<{{" + ", ".join(f"{name} = {{}}" for name in _BLOCKED_NAMES) + "}}>"
_NO_COLUMNS: tuple[int, ...] = ()
_FORMS: dict[str, Form] = {}
_OPERAND_FORMS: dict[str, Form] = {}


class UnknownLayoutError(ValueError):
    """No form is registered. Such a layout is kept, and neither checked nor priced."""


def form(name: str) -> Callable[[Form], Form]:
    return lambda function: _FORMS.setdefault(name, function)


def operand_form(parent: str) -> Callable[[Form], Form]:
    """Registers the form of `#ttg.dot_op` under one kind of parent. It is given the dot_op."""
    return lambda function: _OPERAND_FORMS.setdefault(parent, function)


def linear_form(encoding: Layout, shape: Shape, function: Form | None = None) -> LinearLayout:
    """Raises ValueError. Rules and costs want `linear`, which is cached and never raises."""
    function = function or _FORMS.get(encoding.name)
    if function is None:
        raise UnknownLayoutError(f"#{encoding.name} is not an encoding that tilesat knows")
    try:
        return function(encoding, shape)
    except (KeyError, TypeError, IndexError, AttributeError, ZeroDivisionError) as error:
        raise ValueError(f"a field of #{encoding.name} is missing or malformed: {error}") from None


@lru_cache(1 << 14)
def linear(encoding: Layout, shape: Shape) -> LinearLayout | None:
    try:
        return linear_form(encoding, shape)
    except ValueError:
        return None


def is_known(encoding: Layout) -> bool:
    parent = encoding.get("parent")
    return encoding.name in _FORMS and (not isinstance(parent, Layout) or is_known(parent))


@lru_cache(1 << 14)
def flaw(encoding: Layout, shape: Shape, lanes: int, warps: int) -> str | None:
    """Why a tensor cannot have this layout on `warps` warps of `lanes` lanes, if it cannot."""
    found = linear(encoding, shape)
    if found is None:
        try:
            linear_form(encoding, shape)
        except ValueError as error:
            return None if isinstance(error, UnknownLayoutError) else str(error)
    assert found is not None
    if found.size(LANE) != lanes:
        return f"it has {found.size(LANE)} lanes a warp, and the target has {lanes}"
    if found.size(WARP) != warps:
        return f"it has {found.size(WARP)} warps, and the kernel has {warps}"
    return None if found.is_surjective else "some elements are held by no thread"


@lru_cache(1 << 10)
def shifts(shape: Shape) -> tuple[int, ...]:
    """Where each axis starts in a column."""
    return tuple(log2(prod(shape[axis + 1 :]), "a tensor's size") for axis in range(len(shape)))


def axis_mask(shape: Shape, axis: int) -> int:
    return shape[axis] - 1 << shifts(shape)[axis]


def blocks_along(blocks: Sequence[Shape], axis: int) -> int:
    """Into how many parts the blocks of a cluster, given as bases, split an axis."""
    return max([2 * basis[axis] for basis in blocks] + [1])


@lru_cache(1 << 10)
def _in_block(shape: Shape, blocks: tuple[Shape, ...]) -> tuple[tuple[int, ...], ...]:
    """The shape of one block's part of a tensor, and then the columns of each of its axes."""
    ends = [max(size // blocks_along(blocks, axis), 1) for axis, size in enumerate(shape)]
    axes = zip(shifts(shape), ends, strict=True)
    return tuple(ends), *[
        tuple([1 << start + bit for bit in range((end - 1).bit_length())]) for start, end in axes
    ]


def tiled(
    steps: Iterable[Step], shape: Shape, order: Sequence[int], blocks: Sequence[Shape] = ()
) -> LinearLayout:
    """Walks out a tile step by step, and repeats it in registers along the axes in `order`.

    Steps past the tensor's edge hold copies. `blocks` are the bases of a cluster's blocks.
    """
    if sorted(order) != list(range(len(shape))):
        raise ValueError(f"it is a layout of {len(order)} axes, and the tensor has {len(shape)}")
    ends, *left = _in_block(shape, tuple(blocks))
    columns: dict[str, tuple[int, ...]] = dict.fromkeys(LEVELS, ())
    for level, axis, size in steps:
        if size != 1:
            count, taken = log2(size, _COUNTS[level]), _NO_COLUMNS
            if axis is not None:
                taken, left[axis] = left[axis][:count], left[axis][count:]
            columns[level] += taken + (0,) * (count - len(taken))
    for axis in order:
        columns[REGISTER] += left[axis]
    for basis in blocks:
        moves = zip(basis, ends, shape, shifts(shape), strict=True)
        columns[BLOCK] += (sum(b * end % size << start for b, end, size, start in moves),)
    return LinearLayout.from_columns(columns, shape)


def cluster(encoding: Layout) -> Sequence[Shape]:
    return tuple(encoding.get("CGALayout", ()))


def per_block(encoding: Layout, shape: Shape) -> Shape:
    """Of a buffer: the part that each block of a cluster has. Its first axes may count buffers."""
    axes = enumerate(shape, -len(shape))
    blocks = [(0,) * len(shape) + basis for basis in cluster(encoding)]
    return tuple(max(size // blocks_along(blocks, axis), 1) for axis, size in axes)


@lru_cache(1 << 12)
def blocked(registers: Shape, lanes: Shape, warps: Shape, order: Shape) -> Layout:
    """Spelled here, since a search makes many."""
    fields = dict(zip(_BLOCKED_NAMES, (registers, lanes, warps, order), strict=True))
    return interned("ttg.blocked", fields, _BLOCKED_TEXT.format(*map(list, fields.values())))


def is_blocked(encoding: Layout) -> bool:
    return encoding.name == "ttg.blocked"


def is_not_blocked(encoding: Layout) -> bool:
    return not is_blocked(encoding)


def of_columns(registers: list[int], lanes: list[int], warps: list[int], shape: Shape) -> Layout:
    found = LinearLayout.from_columns({REGISTER: registers, LANE: lanes, WARP: warps}, shape)
    bases = {level: tuple(map(tuple, found.bases(level))) for level in LEVELS[:3]}
    return layout("ttg.linear", **bases, block=())


@lru_cache(1 << 12)
def sliced(parent: Layout, axis: int) -> Layout:
    return layout("ttg.slice", dim=axis, parent=parent)


def dot_operand(parent: Layout, index: int, k_width: int = 0) -> Layout:
    width = {"kWidth": k_width} if k_width else {}
    return layout("ttg.dot_op", opIdx=index, parent=parent, **width)


@lru_cache(1 << 12)
def swizzled(vector: int, per_phase: int, phases: int, order: Shape) -> Layout:
    return layout(
        "ttg.swizzled_shared", vec=vector, perPhase=per_phase, maxPhase=phases, order=order
    )


_BLOCKED_FIELDS = tuple(zip((REGISTER, LANE, WARP), _BLOCKED_NAMES, strict=False))


@form("ttg.blocked")
def _blocked(encoding: Layout, shape: Shape) -> LinearLayout:
    fields, order = encoding.fields, encoding["order"]
    steps = [(level, a, fields[field][a]) for level, field in _BLOCKED_FIELDS for a in order]
    return tiled(steps, shape, order, cluster(encoding))


@form("ttg.slice")
def _slice(encoding: Layout, shape: Shape) -> LinearLayout:
    axis = encoding["dim"]
    if not 0 <= axis <= len(shape):
        raise ValueError(f"its parent has no axis {axis}")
    whole = (*shape[:axis], 1, *shape[axis:])
    parent = linear(encoding["parent"], whole) or linear_form(encoding["parent"], whole)
    columns = {level: parent.columns(level) for level in LEVELS}
    columns[REGISTER] = tuple(filter(None, columns[REGISTER]))
    return LinearLayout.from_columns(columns, shape)


def own_shape(bases: Iterable[Sequence[Shape]], rank: int) -> Shape:
    every = [basis for level in bases for basis in level]
    if any(len(basis) != rank for basis in every):
        raise ValueError(f"its bases are not those of a tensor of {rank} axes")
    return tuple(1 << max([b[axis] for b in every] + [0]).bit_length() for axis in range(rank))


@form("ttg.linear")
def _linear(encoding: Layout, shape: Shape) -> LinearLayout:
    bases = {level: encoding[level] for level in LEVELS}
    own = LinearLayout(bases, own_shape(bases.values(), len(shape)))
    if own.shape == shape:
        return own
    # Axes repeat in the order in which the registers first walk along them.
    walked = [axis for basis in bases[REGISTER] for axis, step in enumerate(basis) if step]
    fitted = own.fit(shape, list(dict.fromkeys([*walked, *reversed(range(len(shape)))])))
    before = own.columns(REGISTER)
    registers = enumerate(fitted.columns(REGISTER))
    return fitted.with_columns(register=[c for i, c in registers if c or not before[i]])


@form("ttg.dot_op")
def _dot_operand(encoding: Layout, shape: Shape) -> LinearLayout:
    parent = encoding["parent"]
    if encoding["opIdx"] not in (0, 1):
        raise ValueError(f"a dot has operands 0 and 1, not {encoding['opIdx']}")
    if parent.name not in _OPERAND_FORMS:
        kind = ValueError if parent.name in _FORMS else UnknownLayoutError
        raise kind(f"#{parent.name} cannot be the parent of a dot operand")
    return _OPERAND_FORMS[parent.name](encoding, shape)


@operand_form("ttg.blocked")
def _fma_operand(encoding: Layout, shape: Shape) -> LinearLayout:
    """Each thread holds the whole of K for the rows, or columns, that it accumulates."""
    parent, k = encoding["parent"], len(shape) - 1 - encoding["opIdx"]
    order = parent["order"]
    steps: list[Step] = [
        (REGISTER, a, shape[a] if a == k else parent["sizePerThread"][a]) for a in order
    ]
    for level, field in _BLOCKED_FIELDS[1:]:
        steps += [(level, None if a == k else a, parent[field][a]) for a in order]
    blocks = [(*b[:k], 0, *b[k + 1 :]) for b in cluster(parent)]
    return tiled(steps, shape, order, blocks)


def _in_order(shape: Shape, order: Sequence[int]) -> list[int]:
    if sorted(order) != list(range(len(shape))):
        raise ValueError(f"it is a layout of {len(order)} axes, and the buffer has {len(shape)}")
    starts = shifts(shape)
    return [1 << starts[axis] + bit for axis in order for bit in range(log2(shape[axis]))]


@form("ttg.swizzled_shared")
def _swizzled(encoding: Layout, shape: Shape) -> LinearLayout:
    order = encoding["order"]
    offsets = _in_order(shape, order)
    if len(shape) > 1:
        column, first = order[0], log2(shape[order[0]])
        for bit in range(log2(shape[order[1]])):
            phase = (1 << bit) // encoding["perPhase"] % encoding["maxPhase"]
            offsets[first + bit] |= encoding["vec"] * phase % shape[column] << shifts(shape)[column]
    return LinearLayout.from_columns({OFFSET: offsets}, shape)


@form("ttg.shared_linear")
@form("ttg.padded_shared")
def _offsets(encoding: Layout, shape: Shape) -> LinearLayout:
    """Of a padded layout, the order of the elements before the padding goes in."""
    if "order" in encoding.fields:
        return LinearLayout.from_columns({OFFSET: _in_order(shape, encoding["order"])}, shape)
    return LinearLayout({OFFSET: encoding["offset"]}, shape)


@lru_cache(1 << 10)
def _axis_of_bit(shape: Shape) -> tuple[int | None, ...]:
    """By the `bit_length` of a column."""
    return None, *[axis for axis in reversed(range(len(shape))) for _ in range(log2(shape[axis]))]


def walked_axes(found: LinearLayout, level: str) -> list[int | None]:
    """The axis of each bit, or None where it only makes copies."""
    axes = _axis_of_bit(found.shape)
    return [axes[column.bit_length()] for column in found.columns(level)]


@lru_cache(1 << 12)
def spell(found: LinearLayout) -> Layout:
    """An encoding with exactly this form: a blocked one where that is easy to find."""
    shape = found.shape
    walks = {level: walked_axes(found, level) for level in LEVELS}
    if not walks[BLOCK] and not any(None in walk for walk in walks.values()):
        threads = found.columns(LANE) + found.columns(WARP)
        lowest = dict(zip([*walks[LANE], *walks[WARP]][::-1], threads[::-1], strict=True))
        axes, starts = range(len(shape)), shifts(shape)
        registers = tuple([lowest[a] >> starts[a] if a in lowest else shape[a] for a in axes])
        lanes, warps = (tuple([1 << walks[level].count(a) for a in axes]) for level in (LANE, WARP))
        inner = [a for a in walks[REGISTER] if a is not None and registers[a] > 1]
        for first in ([*inner, *walks[LANE]], [*walks[LANE], *walks[WARP]]):
            order = tuple(dict.fromkeys([*first, *walks[WARP], *reversed(axes)]))
            if linear(guess := blocked(registers, lanes, warps, order), shape) == found:
                return guess
    return layout("ttg.linear", **{level: found.bases(level) for level in LEVELS})


def _by(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))


SHORT_NAMES.update(
    {
        "ttg.blocked": lambda e: (
            f"blocked({_by(e['sizePerThread'])} a thread, {_by(e['threadsPerWarp'])} lanes, "
            f"{_by(e['warpsPerCTA'])} warps, order {list(e['order'])})"
            + (f" blocks {[list(basis) for basis in cluster(e)]}" if cluster(e) else "")
        ),
        "ttg.slice": lambda e: f"slice({e['dim']}, {e['parent']})",
    }
)


@lru_cache(1 << 12)
def owners(layout: Layout, shape: Shape) -> LinearLayout | None:
    """Equal for two layouts exactly if each thread holds the same elements under both."""
    found = linear(layout, shape)
    return found and found.canonical()
