from itertools import product
from math import prod

import numpy as np
import pytest
from hypothesis import given
from jax.experimental.mosaic.gpu import fragmented_array as mosaic

from testkit.inputs.random_layouts import cute_layout, register_layout, seeded
from tilesat.solver.layouts import distributed, gf2
from tilesat.solver.layouts.convert import from_thread_value, to_cute, to_linear
from tilesat.solver.layouts.cute import ComposedLayout, Layout, Swizzle, parse


@given(seeded)
def test_a_cute_layout_converts_exactly_when_it_is_linear(rng):
    layout = cute_layout(rng, extents=(1, 2, 2, 3, 4, 4), strides=(-1, 0, 1, 2, 3, 4, 8, 9, 16))
    outer = rng.choice([None, Swizzle(2, 0, 2), Swizzle(1, 1, -2), Layout((4, 2, 8), (2, 1, 8))])
    layout = ComposedLayout(outer, rng.choice([0, 0, 1]), layout) if outer else layout
    values = [layout(i) for i in range(layout.size())]
    units = [values[1 << bit] for bit in range(len(values).bit_length() - 1)]
    if values == gf2.elements(units) and min(values) >= 0:
        linear = to_linear(layout).reshape_inputs({"i": len(values)})
        assert [linear(i=i)[0] for i in range(len(values))] == values
    else:
        with pytest.raises(ValueError, match="linear over GF"):
            to_linear(layout)


@given(seeded)
def test_any_linear_layout_has_a_cute_form(rng):
    linear = register_layout(rng, (4, 8), lanes=4, warps=2, xors=rng.randint(0, 5))
    if rng.random() < 0.3:
        linear = linear.with_columns(warp=[rng.randrange(32), rng.randrange(32)])
    layout = to_cute(linear)
    for at in np.ndindex(*linear.inputs.values()):
        row, column = linear(**dict(zip(linear.inputs, at, strict=True)))
        assert layout(at) == row + 4 * column
    assert to_linear(layout, list(linear.inputs), (4, 8)) == linear


@pytest.mark.parametrize("text", ["Sw<3,3,3> o (8,64):(64,1)", "((2,4),8):((1,16),2)"])
def test_a_familiar_layout_comes_back_as_it_was_written(text):
    assert to_cute(to_linear(parse(text))) == parse(text)


def test_cutes_wgmma_accumulator_is_mosaics():
    accumulator = parse("((4,8,4),(2,2,4)):((128,1,16),(64,8,512))")
    assert (
        from_thread_value(accumulator, (64, 32)).canonical()
        == distributed.wgmma((64, 32)).canonical()
    )


def element_in_jax(layout, shape, warp, lane, register):
    sizes, index = layout.tiled_tiling_shape, list(register)
    for number, dims in ((warp, layout.warp_dims), (lane, layout.lane_dims)):
        extents = [d.times if isinstance(d, mosaic.Replicated) else sizes[d] for d in dims]
        for dim, digit in zip(dims, np.unravel_index(number, extents), strict=True):
            if not isinstance(dim, mosaic.Replicated):
                index[dim] = digit
    for element in range(layout.vector_length):
        index[layout.vector_dim] = element
        yield layout.tiling.untile_indices(tuple(index))


TILED = {name: x for name, x in vars(mosaic).items() if isinstance(x, mosaic.TiledLayout)}


def converted(layout, shape):
    parts = layout.tiling.tiles, layout.warp_dims, layout.lane_dims, layout.vector_dim
    return distributed.mosaic_tiled(shape, *parts)


@pytest.mark.parametrize("name", TILED)
def test_a_tiled_layout_holds_what_jax_says(name):
    layout = TILED[name]
    shape = (2, *(2 * size for size in layout.base_tile_shape))
    linear, registers = converted(layout, shape), list(np.ndindex(layout.registers_shape(shape)))
    assert linear.copies == layout.replication_factor
    for warp, lane in product(range(4), (0, 1, 2, 4, 8, 16, 29)):
        expected = [at for r in registers for at in element_in_jax(layout, shape, warp, lane, r)]
        count = linear.size("register")
        assert [linear(register=r, lane=lane, warp=warp) for r in range(count)] == expected


@pytest.mark.parametrize("axis", [0, 1])
def test_slicing_is_jaxs_reduction(axis):
    whole, reduced = mosaic.WGMMA_LAYOUT, mosaic.WGMMA_LAYOUT.reduce([axis])
    assert distributed.wgmma((128, 128)) == converted(whole, (128, 128))
    assert distributed.wgmma((128, 128)).slice(axis) == converted(reduced, (128,))


def test_a_strided_layout_deals_out_vectors_in_turn():
    shape = (8, 256)
    layout = distributed.mosaic_strided(shape, 4).reshape([prod(shape)])
    (vectors,) = mosaic.WGStridedFragLayout(shape, 4).registers_shape(shape)
    assert layout.size("register") == 4 * vectors
    for thread, register in product(range(128), range(4 * vectors)):
        expected = register // 4 * 512 + thread * 4 + register % 4
        assert layout(register=register, lane=thread % 32, warp=thread // 32) == (expected,)


def test_what_the_other_form_cannot_say_is_refused():
    with pytest.raises(ValueError, match="power of two"):
        distributed.wgmma((64, 24))
    with pytest.raises(ValueError, match="does not apply"):
        distributed.wgmma((32, 8))
