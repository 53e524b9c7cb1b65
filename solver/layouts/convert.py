"""Between CuTe's layouts and linear layouts.

Each top-level mode of a CuTe layout is one input. Its index is, as always in CuTe, the column-major
index of the outputs.
"""

from collections.abc import Sequence
from math import prod

from . import gf2
from .cute import ComposedLayout, Layout, Swizzle, coalesce, make_layout
from .cute.layout import MAX_POINTS, AnyLayout
from .linear import LANE, OFFSET, REGISTER, WARP, LinearLayout


def _is_linear_by_construction(layout: AnyLayout | Swizzle) -> bool:
    if isinstance(layout, ComposedLayout):
        swizzled = isinstance(layout.outer, Swizzle) and not layout.offset
        return swizzled and _is_linear_by_construction(layout.inner)
    if isinstance(layout, Swizzle):
        return True
    # Adding equals XOR exactly if no two bits' images overlap.
    seen = 0
    for bit in range(gf2.log2(layout.size())):
        if (image := layout(1 << bit)) < 0 or image & seen:
            raise ValueError(
                f"{layout} is not linear over GF(2): the index {image} "
                f"{'is negative' if image < 0 else 'shares a bit with a lower mode, so sums carry'}"
            )
        seen |= image
    return True


def _columns(layout: AnyLayout) -> list[int]:
    bits = gf2.log2(layout.size(), f"to be linear over GF(2), the size of {layout}")
    columns = [layout(1 << bit) for bit in range(bits)]
    if not _is_linear_by_construction(layout):
        if layout.size() > MAX_POINTS:
            raise ValueError(f"{layout} is too large to check for linearity point by point")
        for i, image in enumerate(gf2.elements(columns)):
            if layout(i) != image or image < 0:
                raise ValueError(f"{layout} is not linear over GF(2): it sends {i} to {layout(i)}")
    return columns


def to_linear(
    layout: AnyLayout, inputs: Sequence[str] | None = None, shape: Sequence[int] | None = None
) -> LinearLayout:
    """The inputs are dim0, dim1 and so on unless named. With no `shape`, the output is `offset`."""
    columns = _columns(layout)
    names = [f"dim{mode}" for mode in range(len(layout))] if inputs is None else inputs
    if len(names) != len(layout) or len(set(names)) != len(names):
        raise ValueError(f"{layout} needs {len(layout)} different names for its modes")
    sizes = {name: layout[mode].size() for mode, name in enumerate(names)}
    span = 1 << max(columns, default=0).bit_length()
    if shape is None:
        return LinearLayout.from_columns({"i": columns}, {OFFSET: span}).reshape_inputs(sizes)
    if span > prod(shape):
        raise ValueError(f"{layout} reaches outside the shape {tuple(shape)}")
    reversed_axes = LinearLayout.from_columns({"i": columns}, shape[::-1])
    return reversed_axes.transpose(range(len(shape))[::-1]).reshape_inputs(sizes)


def from_thread_value(layout: AnyLayout, shape: Sequence[int], lanes: int = 32) -> LinearLayout:
    """From CuTe's (thread, value) -> column-major index, to registers, lanes and warps."""
    if len(layout) != 2:
        raise ValueError(f"a thread-value layout has two modes, unlike {layout}")
    linear, bits = to_linear(layout, ["thread", REGISTER], shape), gf2.log2(lanes)
    threads = linear.columns("thread")
    columns = {REGISTER: linear.columns(REGISTER), LANE: threads[:bits], WARP: threads[bits:]}
    return LinearLayout.from_columns(columns, shape)


def _factor(columns: list[int], bits: int) -> tuple[list[int], list[tuple[int, int]]]:
    """Single bits, and the XORs (target, source) that turn them into `columns`, outermost first."""
    columns, taken, xors = columns.copy(), 0, []
    pending = [i for i, column in enumerate(columns) if column]
    while pending:
        i = min(pending, key=lambda i: (columns[i] & ~taken).bit_count() or bits + 1)
        pending.remove(i)
        if not columns[i] & ~taken:
            # It depends on the others, so it gets a bit of its own that is cut off at the end.
            columns[i] |= 1 << max(bits, taken.bit_length())
        source = (columns[i] & ~taken).bit_length() - 1
        taken, rest = taken | 1 << source, columns[i] ^ 1 << source
        xors += [(target, source) for target in range(rest.bit_length()) if rest >> target & 1]
        columns = [column ^ rest * (column >> source & 1) for column in columns]
    return columns, xors


def _swizzles(xors: list[tuple[int, int]]) -> list[Swizzle]:
    if not {target for target, _ in xors} & {source for _, source in xors}:
        xors = sorted(xors, key=lambda xor: (xor[1] - xor[0], xor))  # They commute.
    swizzles: list[Swizzle] = []
    for target, source in xors:
        base, shift = min(target, source), source - target
        last = swizzles[-1] if swizzles else Swizzle(0, 0, 0)
        if (last.base + last.bits, last.shift) == (base, shift) and last.bits < abs(shift):
            swizzles[-1] = Swizzle(last.bits + 1, last.base, shift)
        else:
            swizzles.append(Swizzle(1, base, shift))
    return swizzles


def to_cute(layout: LinearLayout) -> AnyLayout:
    """A Layout if the bases allow, and otherwise one with swizzles after it."""
    indexed = layout.transpose(range(len(layout.shape))[::-1])
    columns = [column for name in layout.inputs for column in indexed.columns(name)]
    size, xors = prod(layout.shape), list[tuple[int, int]]()
    if sum(column.bit_count() for column in columns) != sum(columns).bit_count():
        columns, xors = _factor(columns, gf2.log2(size))
    strides = iter(columns)
    result: AnyLayout = make_layout(
        coalesce(Layout.of_modes((2, next(strides)) for _ in layout.columns(name)))
        for name in layout.inputs
    )
    for swizzle in reversed(_swizzles(xors)):
        result = ComposedLayout(swizzle, 0, result)
    if (spare := 2 * max(columns, default=0) // size) > 1:
        result = ComposedLayout(Layout((size, spare), (1, 0)), 0, result)
    return result
