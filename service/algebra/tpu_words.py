"""Mosaic TPU's layouts as its IR and tilesat's own messages spell them.

Offsets and ragged edges are not linear, so each is read as CuTe's: from coordinates to the
position in vregs that lie end to end, or to the offset in a buffer.
"""

import re
from contextlib import suppress
from functools import partial
from math import prod

from ...encoders.mosaic_tpu.layouts import MINOR, SECOND_MINOR, Form, Layout, Shape, ceil_div
from ...encoders.mosaic_tpu.targets import LANES, SUBLANES
from ...solver.layouts import cute
from ...solver.layouts.cute.layout import AnyLayout
from ...solver.layouts.expression import Pattern, Vocabulary

_VECTOR = r"\d{1,2}, ?\{(?:\d{1,9}|\*), ?(?:\d{1,9}|\*)\}, ?\(\d{1,9}, ?\d{1,9}\)(?:,-2)?(?:,-1)?"
_BUFFER = re.compile(
    r"memref<((?:[1-9]\d{0,8}x){2,8})\w+, #tpu\.tiled<\(([1-9]\d{0,3}),128\)"
    r"(?:\((2|4|8|16),1\))?,\[([\d, ]+)\]>.*",
    re.DOTALL,
)


def _stack(rows: int, packing: int) -> cute.Layout:
    """Where each row of 128 elements starts, when `packing` rows share a word."""
    return cute.Layout((packing, rows // packing), (1, LANES * packing))


def _window(modes: list[cute.Layout], starts: Shape, shape: Shape, axes: list[int]) -> AnyLayout:
    """The part of whole tiles that an array fills. Each of its axes runs along one mode."""
    whole = cute.make_layout([cute.coalesce(mode) for mode in modes])
    steps = [prod(mode.size() for mode in modes[:axis]) for axis in range(len(modes))]
    window = cute.Layout(shape, tuple(steps[axis] for axis in axes))
    start = sum(at * step for at, step in zip(starts, steps, strict=True))
    if not start:
        with suppress(ValueError):
            return cute.composition(whole, window)
    return cute.ComposedLayout(whole, start, window)


def _in_vregs(layout: Layout, shape: Shape) -> AnyLayout:
    if not layout.fits(Form(shape, layout.bits)):
        raise ValueError(f"{layout} is no layout of a vector of shape {shape}")
    (rows, columns), (_, down, across) = layout.tiled(shape), layout.grid(shape)
    vreg, leading = SUBLANES * LANES * layout.packing, shape[: len(shape) - layout.rank]
    stack = partial(cute.composition, _stack(SUBLANES * layout.packing, layout.packing))
    row = stack(cute.Layout(layout.tile_rows, 1)), cute.Layout(down, across * vreg)
    beside = stack(cute.Layout(layout.span // LANES, layout.tile_rows))
    column = cute.Layout(LANES, layout.packing), beside, cute.Layout(across, vreg)
    modes = [
        cute.Layout(size, prod(leading[axis + 1 :]) * down * across * vreg)
        for axis, size in enumerate(leading)
    ]
    modes.append(cute.Layout(rows, 0) if layout.row is None else cute.make_layout(row))
    modes.append(cute.Layout(columns, 0) if layout.lane is None else cute.make_layout(column))
    hidden = [*(0 for _ in leading), SECOND_MINOR, MINOR]
    axes = [axis for axis, bit in enumerate(hidden) if not layout.implicit & bit]
    return _window(modes, (*(0 for _ in leading), layout.row or 0, layout.lane or 0), shape, axes)


def _vector(text: str) -> Pattern:
    found = re.search(_VECTOR, text)
    if found is None:
        raise ValueError(f"{text} has no layout such as 32,{{0,0}},(8,128)")
    layout = Layout.parse(found[0])
    if not layout.fits(Form((1, 1), layout.bits)):
        raise ValueError(f"no vreg holds tiles as {layout} says")
    sizes = {SECOND_MINOR: layout.tile_rows, MINOR: layout.span}
    own = [size for bit, size in sizes.items() if not layout.implicit & bit] or [1]
    return Pattern(partial(_in_vregs, layout), lambda: own)


def _in_tiles(height: int, packing: int, strides: Shape | None, shape: Shape) -> AnyLayout:
    """`strides` count tiles."""
    if len(shape) < 2 or height < 1 or height % packing or len(strides or shape) != len(shape):
        raise ValueError(f"tiles of {height} rows do not apply to a buffer of shape {shape}")
    counts = *shape[:-2], ceil_div(shape[-2], height), ceil_div(shape[-1], LANES)
    strides = strides or tuple(prod(counts[axis + 1 :]) for axis in range(len(counts)))
    modes = [cute.Layout(n, step * height * LANES) for n, step in zip(counts, strides, strict=True)]
    modes[-2] = cute.make_layout(_stack(height, packing), modes[-2])
    modes[-1] = cute.make_layout(cute.Layout(LANES, packing), modes[-1])
    return _window(modes, (0,) * len(shape), shape, list(range(len(shape))))


def _tiles(text: str) -> Pattern:
    height = int(text.removeprefix("tiled(").partition(",")[0])
    return Pattern(partial(_in_tiles, height, 1, None), lambda: [height, LANES])


def _buffer(text: str) -> AnyLayout:
    found = _BUFFER.fullmatch(text)
    if found is None:
        raise ValueError("expected a type such as memref<8x128xf32, #tpu.tiled<(8,128),[1,1]>>")
    shape, strides = (tuple(map(int, re.findall(r"\d+", part))) for part in found.group(1, 4))
    return _in_tiles(int(found[2]), int(found[3] or 1), strides, shape)


VOCABULARY = Vocabulary(
    literals={
        _VECTOR: _vector,
        r"#(?:tpu|mosaic_tc)\.vpad<": _vector,
        r"tiled\(\d{1,4}, ?128\)": _tiles,
        r"memref<": _buffer,
    }
)
