"""A shared layout as the source code of CuTe, Gluon and Pallas."""

from collections.abc import Sequence
from math import prod

from . import cute
from .convert import to_cute
from .cute.algebra import innermost
from .cute.layout import AnyLayout
from .cute.tuples import IntTuple
from .shared import ATOM_ROWS, CHUNK_BITS, FAMILIES, SharedLayout, plain


def _member(layout: SharedLayout, *families: str) -> SharedLayout | None:
    """The same layout under a name that one of these families has for it."""
    members = (member for family in families for member in FAMILIES[family](layout.tile))
    return next((member for member in members if member.offsets == layout.offsets), None)


def with_padding(offsets: AnyLayout, interval: int, padding: int) -> AnyLayout:
    return cute.composition(cute.Layout((interval, 1), (1, interval + padding)), offsets)


def as_cute(layout: SharedLayout) -> AnyLayout:
    """Maps an element's coordinates to its offset, in elements."""
    if layout.kind == "padding":
        return with_padding(to_cute(plain(layout.tile).linear.invert()), *layout.parameters)
    return to_cute(layout.linear.invert())


def repeated(layout: SharedLayout, shape: Sequence[int]) -> AnyLayout:
    """Copies of the tile, one after another in memory, that fill a shape."""
    tile = layout.tile

    def repeat(part: cute.Layout) -> cute.Layout:
        modes, stride = list(part), layout.padded(prod(tile.shape))
        for axis in tile.order:
            if (count := shape[axis] // tile.shape[axis]) > 1:
                modes[axis] = cute.coalesce(cute.append(modes[axis], cute.Layout(count, stride)))
                stride *= count
        return cute.make_layout(modes)

    return innermost(as_cute(layout), repeat)


def _cpp_integers(value: IntTuple, template: str) -> str:
    if isinstance(value, tuple):
        return f"{template}<{','.join(_cpp_integers(item, template) for item in value)}>"
    return f"_{value}" if value.bit_count() <= 1 and value <= 1 << 16 else f"Int<{value}>"


def _cpp_type(layout: AnyLayout | cute.Swizzle) -> str:
    if isinstance(layout, cute.Swizzle):
        return f"Swizzle<{layout.bits},{layout.base},{layout.shift}>"
    if isinstance(layout, cute.Layout):
        shape, stride = _cpp_integers(layout.shape, "Shape"), _cpp_integers(layout.stride, "Stride")
        return f"Layout<{shape}, {stride}>"
    return f"ComposedLayout<{_cpp_type(layout.outer)}, _0, {_cpp_type(layout.inner)}>"


def as_cute_cpp(layout: SharedLayout, shape: Sequence[int] | None = None) -> str:
    return f"{_cpp_type(repeated(layout, shape or layout.tile.shape))}{{}}"


def as_gluon(layout: SharedLayout) -> str:
    tile, order = layout.tile, list(layout.tile.order)
    if layout.kind == "padding":
        pairs = [list(layout.parameters)]
        return f"gl.PaddedSharedLayout.with_identity_for({pairs}, {list(tile.shape)}, {order})"
    transposed = order == [0, 1]
    if (
        layout.kind == "tma"
        and layout.parameters[0] * 8 > CHUNK_BITS
        and tile.element_bits in (8, 16, 32, 64)
        and (transposed or order == sorted(order, reverse=True))
    ):
        return (
            f"gl.NVMMASharedLayout(swizzle_byte_width={layout.parameters[0]}, element_bitwidth="
            f"{tile.element_bits}, rank={len(order)}{', transposed=True' * transposed})"
        )
    if member := _member(layout, "triton"):
        vec, per_phase, max_phase = member.parameters or (1, 1, 1)
        return f"gl.SwizzledSharedLayout({vec=}, {per_phase=}, {max_phase=}, {order=})"
    return f"gl.SharedLinearLayout({[list(basis) for basis in layout.linear.bases('offset')]})"


def as_pallas(layout: SharedLayout) -> str | None:
    """None where Pallas, which has TMA's modes only, cannot say it. Pallas orders its tiles
    otherwise than CuTe and Gluon do, which moves no element to another bank."""
    tile = layout.tile
    if list(tile.order) != sorted(tile.order, reverse=True):
        return None
    if layout.kind == "padding":
        interval, padding = layout.parameters
        padded = (*tile.shape[:-1], tile.row + padding)
        return f"plgpu.SMEM({padded}, dtype)" if interval == tile.row else None
    if layout.offsets == plain(tile).offsets:
        return f"plgpu.SMEM({tile.shape}, dtype)"
    if not (member := _member(layout, "wgmma")):
        return None
    (swizzle,) = member.parameters
    transforms = f"plgpu.TilingTransform({(ATOM_ROWS, swizzle * 8 // tile.element_bits)}),"
    transforms += f" plgpu.SwizzleTransform({swizzle})" if swizzle * 8 > CHUNK_BITS else ""
    return f"plgpu.SMEM({tile.shape}, dtype, transforms=({transforms}))"
