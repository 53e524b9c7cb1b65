"""Coalescing, composition, complements and inverses."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, cast, overload

from .compose import compose, merged
from .layout import (
    IDENTITY,
    AnyLayout,
    AnyMode,
    ComposedLayout,
    Layout,
    Mode,
    Swizzle,
    index_layout,
    make_layout,
    plain_layout,
    require_indices,
    size,
)
from .tuples import IntTuple, flatten, prefix_product, show

type Tiler = Layout | int | tuple[Tiler, ...] | None
"""A tuple applies mode by mode, None leaves a mode alone, and n stands for n:1."""
type Profile = int | tuple[Profile, ...] | None


def innermost[L: AnyLayout](layout: L, change: Callable[[Layout], Layout]) -> L:
    """Whatever only renames coordinates goes under a composed layout's outer functions."""
    if isinstance(layout, ComposedLayout):
        return cast(L, replace(layout, inner=innermost(layout.inner, change)))
    return cast(L, change(plain_layout(layout, "this operation")))


def require_modes(layout: Layout, guide: tuple[Any, ...]) -> None:
    if len(guide) > len(layout):
        raise ValueError(f"{show(guide)} has {len(guide)} modes, but {layout} has {len(layout)}")


def by_mode(layout: Layout, guide: Any, operation: Callable[[Layout, Any], Layout]) -> Layout:
    """Follows a tiler or a profile down to its leaves. Modes past its end are kept."""
    if not isinstance(guide, tuple):
        return operation(layout, guide)
    require_modes(layout, guide)
    changed = [by_mode(layout[i], part, operation) for i, part in enumerate(guide)]
    return make_layout([*changed, *layout[len(guide) :]])


def tiled[L: AnyLayout](
    layout: L, tiler: Tiler, operation: Callable[[Layout, Layout], Layout]
) -> L:
    def leaf(mode: Layout, tile: Tiler) -> Layout:
        return mode if tile is None else operation(mode, plain_layout(tile, "a tiler"))

    return innermost(layout, lambda inner: by_mode(inner, tiler, leaf))


def _coalesced(modes: Sequence[AnyMode]) -> Layout:
    return Layout.of_modes(merged([mode for mode in modes if mode[0] > 1]))


def coalesce[L: AnyLayout](layout: L, profile: Profile = None) -> L:
    """The same function of an integer in the fewest modes, or so within each mode of `profile`."""
    return innermost(layout, lambda x: by_mode(x, profile, lambda m, _: _coalesced(m.any_modes)))


def filter[L: AnyLayout](layout: L, profile: Profile = None) -> L:
    """Coalesced, without the modes of stride 0."""

    def leaf(mode: Layout, _: Profile) -> Layout:
        return _coalesced([(extent, stride) for extent, stride in mode.any_modes if stride])

    return innermost(layout, lambda inner: by_mode(inner, profile, leaf))


@overload
def composition[L: AnyLayout](a: L, b: Tiler) -> L: ...
@overload
def composition(a: Swizzle, b: Tiler) -> ComposedLayout: ...
@overload
def composition(a: AnyLayout | Swizzle, b: ComposedLayout | Swizzle) -> ComposedLayout: ...
def composition(a: AnyLayout | Swizzle, b: Tiler | ComposedLayout | Swizzle) -> AnyLayout:
    """R with R(i) = a(b(i)) for every i < size(b). The last mode of `a` has no end."""
    if isinstance(b, Swizzle):
        whole_blocks = -(-size(a) // b.size()) * b.size()
        return ComposedLayout(a, 0, ComposedLayout(b, 0, Layout(whole_blocks)))
    if isinstance(b, ComposedLayout):
        if b.outer == IDENTITY and isinstance(b.offset, tuple):
            return ComposedLayout(a, b.offset, b.inner)
        return ComposedLayout(a, 0, b)
    if isinstance(a, Swizzle):
        return ComposedLayout(a, 0, plain_layout(a.size() if b is None else b, "a swizzle"))
    return tiled(a, b, compose)


def gaps(layout: Layout) -> list[Mode]:
    """Modes that place copies of a layout between its own. The last, of extent 1, has no end."""
    modes, reach = [], 1
    for stride, extent in sorted((d, n) for n, d in layout.modes if n > 1 and d):
        if stride < reach:
            cause = "is negative" if stride < 0 else f"starts within the {reach} that others span"
            raise ValueError(f"{layout} has no complement: the stride of {extent}:{stride} {cause}")
        modes.append((stride // reach, reach))
        reach = extent * stride
    return [*modes, (1, reach)]


def complement(layout: Layout | IntTuple, max_idx: IntTuple = 1) -> Layout:
    """The increasing layout of offsets at which copies of `layout` do not meet, up to `max_idx`.

    The copies leave no holes if each stride is a multiple of what the smaller ones span.
    """
    layout, wanted = index_layout(layout, "complement"), size(max_idx)
    if wanted < 1:
        raise ValueError(f"a complement must reach at least 1, not {wanted}")
    *between, (_, period) = gaps(layout)
    first = layout.cosize() + sum((extent - 1) * stride for extent, stride in between)
    return _coalesced([*between, (1 + max(-((first - wanted) // period), 0), period)])


def _by_stride(layout: Layout) -> list[tuple[int, int, int]]:
    """Each mode's stride, extent, and stride among the coordinates."""
    positions = flatten(prefix_product(layout.shape))
    return sorted((d, n, at) for (n, d), at in zip(layout.modes, positions, strict=True) if n > 1)


def right_inverse(layout: AnyLayout | Swizzle | IntTuple | None) -> Any:
    """R with layout(R(i)) = i for every i < size(R), from the longest chain of modes that can."""
    if layout is None or isinstance(layout, Swizzle):
        return layout
    require_indices(layout, "right_inverse")
    if isinstance(layout, ComposedLayout):
        inverse, outer = right_inverse(layout.inner), layout.outer
        if not isinstance(outer, Swizzle) or layout.offset or size(inverse) % outer.block:
            raise ValueError(
                f"cannot invert {layout}: it must be a swizzle, with no offset, "
                "of a layout that fills whole blocks of the swizzle"
            )
        return ComposedLayout(inverse, 0, ComposedLayout(outer, 0, Layout(size(inverse))))
    chains: dict[int, list[Mode]] = {1: []}
    for stride, extent, position in _by_stride(plain_layout(layout, "right_inverse")):
        if stride in chains:
            chains.setdefault(stride * extent, [*chains[stride], (extent, position)])
    return _coalesced(chains[max(chains)])


def left_inverse(layout: AnyLayout | Swizzle | IntTuple | None) -> Any:
    """R with R(layout(i)) = i for every i < size(layout)."""
    if layout is None or isinstance(layout, Swizzle):
        return layout
    require_indices(layout, "left_inverse")
    if isinstance(layout, ComposedLayout):
        if not isinstance(layout.outer, Swizzle) or not isinstance(layout.offset, int):
            raise ValueError(f"cannot invert {layout}: its outer function must be a swizzle")
        undone = ComposedLayout(layout.outer, 0, Layout(max(layout.cosize(), 1)))
        return ComposedLayout(left_inverse(layout.inner), -layout.offset, undone)
    layout = plain_layout(layout, "left_inverse")
    modes = _by_stride(layout)
    for (low, extent, position), (high, _, other) in pairwise([(0, 2, 0), *modes]):
        if high == 0 or (low > 0 and high % low == 0 and high // low < extent):
            first = position * (high // low) if high else 0
            raise ValueError(f"{layout} has no left inverse: {first} and {other} both go to {high}")
    for candidate in (_inverse_with_complement, _inverse_by_digits):
        try:
            inverse = candidate(layout)
            if coalesce(compose(inverse, layout)) == coalesce(Layout(layout.size())):
                return inverse
        except ValueError:
            continue
    raise ValueError(
        f"found no left inverse of {layout}: its strides are negative or interleave, "
        "so its coordinates cannot be read off an index as digits"
    )


def _inverse_with_complement(layout: Layout) -> Layout:
    return cast(Layout, right_inverse(make_layout(layout, complement(layout))))


def _inverse_by_digits(layout: Layout) -> Layout:
    """Reads each mode off a digit whose place is as near below its stride as can be."""
    digits: list[Mode] = []
    place, weight = 1, 0
    for stride, _, position in _by_stride(layout):
        digits.append((stride // place, weight))
        lower = Layout.of_modes(digits)
        place *= stride // place
        weight = position - lower(stride % place)
    return _coalesced([*digits, (-(-layout.cosize() // place), weight)])
