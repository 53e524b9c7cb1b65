"""The same memory, counted in elements of another width.

A result covers exactly the bits that the layout did. Where a negative stride runs through the parts
of a wide element, index 0 of the result is the element that holds the old index 0.

>>> print(upcast(4, Layout((16, 4), (1, 64))), downcast(4, Layout(2, -1)))
(4,4):(1,16) 8:-1
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import gcd
from typing import cast

from .. import gf2
from .algebra import innermost
from .compose import merged
from .layout import (
    IDENTITY,
    AnyLayout,
    ComposedLayout,
    Layout,
    Mode,
    Swizzle,
    index_layout,
    require_indices,
)
from .tuples import show, unflatten

type _Function = AnyLayout | Swizzle


def _with_modes(like: Layout, modes: list[Mode]) -> Layout:
    extents, strides = (n for n, _ in modes), (d for _, d in modes)
    return Layout(unflatten(extents, like.shape), unflatten(strides, like.shape))


@dataclass(frozen=True, slots=True)
class _Join:
    """Each `parts` neighbours become one element."""

    parts: int

    def layout(self, layout: Layout) -> tuple[Layout, int]:
        """And how far the element at the first coordinate starts before the old one."""
        modes, within, before = [], [], 0
        for extent, stride in layout.modes:
            step, sign = abs(stride), -1 if stride < 0 else 1
            if extent > 1 and step % self.parts:
                held = min(extent, self.parts // step)
                if self.parts % step or extent % held:
                    raise ValueError(
                        f"the mode {extent}:{stride} of {layout} cuts an element "
                        f"of {self.parts} parts"
                    )
                within.append((step, held))
                before += (held - 1) * max(-stride, 0)
                extent //= held
            modes.append((extent, sign * -(-step // self.parts)))
        filled = 1
        for step, held in sorted(within):
            if step < filled:
                raise ValueError(f"the modes of {layout} overlap within {self.parts} neighbours")
            filled *= held if step == filled else 1
        if filled < self.parts:
            raise ValueError(f"{layout} holds only part of each element of {self.parts} neighbours")
        return _with_modes(layout, modes), before

    def offset(self, offset: int, before: int) -> int:
        if (offset - before) % self.parts:
            raise ValueError(f"the offset {offset} cuts an element of {self.parts} parts")
        return (offset - before) // self.parts

    def swizzle(self, swizzle: Swizzle, bits: int) -> Swizzle:
        if swizzle.bits and swizzle.base < bits:
            raise ValueError(
                f"{swizzle} keeps only {1 << swizzle.base} neighbours together and in order, "
                f"and an element has {self.parts}"
            )
        return Swizzle(swizzle.bits, max(swizzle.base - bits, 0), swizzle.shift)

    def outer(self, layout: Layout) -> Layout:
        for form in (layout, Layout.of_modes(merged(layout.modes))):
            (extent, stride), *rest = form.modes or [(1, 0)]
            whole = not rest or not any(n % self.parts for n in (extent, *(d for _, d in rest)))
            if stride == 1 and whole:
                first = -(-extent // self.parts), 1
                return _with_modes(form, [first, *((n, d // self.parts) for n, d in rest)])
        raise ValueError(f"{layout} does not keep each {self.parts} neighbours together")


@dataclass(frozen=True, slots=True)
class _Split:
    """Each element becomes `parts` neighbours."""

    parts: int

    def layout(self, layout: Layout) -> tuple[Layout, int]:
        """And which part of the old element is at the first coordinate."""
        adjacent = [(d, n, at) for at, (n, d) in enumerate(layout.modes) if abs(d) == 1]
        if not adjacent:
            raise ValueError(f"{layout} has no mode of stride 1 to hold the parts of an element")
        # CuTe lengthens every such mode, which reaches past the memory if there are two.
        direction, extent, at = max(adjacent)
        modes = [(n, d * self.parts) for n, d in layout.modes]
        modes[at] = extent * self.parts, direction
        return _with_modes(layout, modes), self.parts - 1 if direction < 0 else 0

    def offset(self, offset: int, part: int) -> int:
        return offset * self.parts + part

    def swizzle(self, swizzle: Swizzle, bits: int) -> Swizzle:
        return Swizzle(swizzle.bits, swizzle.base + bits, swizzle.shift)

    def outer(self, layout: Layout) -> Layout:
        modes = [(n, d * self.parts) for n, d in layout.modes]
        if modes and layout.modes[0][1] == 1:
            return _with_modes(layout, [(modes[0][0] * self.parts, 1), *modes[1:]])
        return Layout.of_modes([(self.parts, 1), *(modes or [(1, 0)])])


def _recast(
    function: _Function, change: _Join | _Split, plain: Callable[[Layout], tuple[Layout, int]]
) -> tuple[_Function, int]:
    match function:
        case Swizzle() if function == IDENTITY:
            return function, 0
        case Swizzle():
            bits = gf2.log2(change.parts, f"under {function}, the ratio of two widths")
            return change.swizzle(function, bits), 0
        case ComposedLayout():
            require_indices(function, "a change of width")
            inner, moved = _recast(function.inner, change, plain)
            # An outer function is given offsets, so its coordinates change width along with them.
            outer, _ = _recast(function.outer, change, lambda layout: (change.outer(layout), 0))
            if not isinstance(function.offset, int):
                raise ValueError(f"{function} passes through coordinates, which have no width")
            offset = change.offset(function.offset, moved)
            return ComposedLayout(outer, offset, cast(AnyLayout, inner)), 0
    return plain(index_layout(function, "a change of width"))


def _changed[F: _Function](function: F, change: _Join | _Split) -> F:
    if not isinstance(change.parts, int) or change.parts < 1:
        raise ValueError(f"an element has at least one part, not {show(change.parts)}")
    if change.parts == 1:
        return function if isinstance(function, Swizzle) else innermost(function, lambda same: same)
    return cast(F, _recast(function, change, change.layout)[0])


def upcast[F: _Function](factor: int, layout: F) -> F:
    """In elements that are `factor` times as wide, each of which `layout` must hold whole."""
    return _changed(layout, _Join(factor))


def downcast[F: _Function](factor: int, layout: F) -> F:
    """With each element split into `factor`, along the longest mode of stride 1, or else -1."""
    return _changed(layout, _Split(factor))


def recast_layout[F: _Function](new_bits: int, old_bits: int, layout: F) -> F:
    """From elements of `old_bits` to elements of `new_bits`."""
    if min(new_bits, old_bits) < 1:
        raise ValueError("an element has at least one bit")
    common = gcd(new_bits, old_bits)
    return upcast(new_bits // common, downcast(old_bits // common, layout))
