"""Our layouts against JAX's classes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax._src.lib.mlir import ir
from jax.experimental.mosaic.gpu import fragmented_array as fa
from jax.experimental.mosaic.gpu import layouts as jax_layouts
from jax.experimental.mosaic.gpu import tcgen05
from jax.experimental.mosaic.gpu.mma import MMALayouts

from testkit.kernels.mosaic_gpu.lowering import parsed
from testkit.kernels.mosaic_gpu.strategies import tiled_layouts, to_jax
from tilesat.encoders.mosaic_gpu import named
from tilesat.encoders.mosaic_gpu.layouts import (
    from_attribute,
    to_attribute,
    with_axis,
    without_axis,
)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (named.WGMMA, fa.WGMMA_LAYOUT),
        (named.WGMMA_TRANSPOSED, fa.WGMMA_TRANSPOSED_LAYOUT),
        (named.WGMMA_8BIT, fa.WGMMA_LAYOUT_8BIT),
        (named.WGMMA_UPCAST_2X, fa.WGMMA_LAYOUT_UPCAST_2X),
        (named.WGMMA_UPCAST_4X, fa.WGMMA_LAYOUT_UPCAST_4X),
        (named.WGMMA_ACC_32BIT, fa.WGMMA_LAYOUT_ACC_32BIT),
        (named.TCGEN05, fa.TCGEN05_LAYOUT),
        (named.TCGEN05_TRANSPOSED, fa.TCGEN05_TRANSPOSED_LAYOUT),
        (named.TMEM_NATIVE, fa.TMEM_NATIVE_LAYOUT),
        (named.TMA_INDICES, fa.TMA_INDICES_LAYOUT),
        (named.TMA_INDICES_4, fa.TMA_INDICES_4_LAYOUT),
        (named.m64_collective(64), tcgen05.fa_m64_collective_layout(64)),
        (named.SCALES.tiled, tcgen05.scales_layout().as_tiled_layout()),
        (named.SPARSE_METADATA.tiled, tcgen05.sparse_meta_layout().as_tiled_layout()),
        (
            named.B_SCALES_M64_COLLECTIVE.tiled,
            tcgen05.b_scales_m64_collective_layout().as_tiled_layout(),
        ),
        (named.tmem_half_lane(64, 2).tiled, tcgen05.tmem_half_lane_layout(64, 2).as_tiled_layout()),
        (
            named.tmem_m64_collective(64, 2).tiled,
            tcgen05.tmem_m64_collective_layout(64, 2).as_tiled_layout(),
        ),
    ],
    ids=lambda layout: str(layout)[:24],
)
def test_a_named_layout_is_the_one_jax_means(ours, theirs):
    assert to_jax(ours) == theirs


@pytest.mark.parametrize("row_warps", [1, 2, 4])
@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_mma_layouts_are_the_ones_jax_means(dtype, row_warps):
    theirs = MMALayouts(dtype, m_warps=row_warps)
    ours = named.mma_layouts(16 if dtype == "float16" else 8, row_warps)
    assert list(map(to_jax, ours)) == [theirs.acc, theirs.lhs, theirs.rhs]


@given(tiled_layouts())
def test_an_attribute_reads_back_here_and_in_jax(layout):
    text = to_attribute(layout, layout.tile)
    with parsed(""):
        attribute = ir.Attribute.parse(text)
        assert jax_layouts.from_layout_attr(attribute) == to_jax(layout)
        assert from_attribute(str(attribute)) == (layout, None)


@given(tiled_layouts(least_rank=2), st.data())
def test_reducing_an_axis_gives_the_layout_that_jax_gives(layout, data):
    axis = data.draw(st.integers(0, len(layout.tile) - 1))
    assert to_jax(without_axis(layout, axis - len(layout.tile))) == to_jax(layout).reduce([axis])


@given(tiled_layouts(), st.data())
def test_an_added_axis_reduces_away_again(layout, data):
    axis = data.draw(st.integers(0, len(layout.tile)))
    wider = with_axis(layout, axis - len(layout.tile) - 1)
    reduced = to_jax(wider).reduce([axis])
    assert reduced == to_jax(without_axis(wider, axis - len(wider.tile)))
    assert reduced.base_tile_shape == layout.tile
    assert reduced.vector_length == layout.vector


@pytest.mark.parametrize(
    "text",
    [
        "#mosaic_gpu.TiledLayout<[[64, 8]], warp_dims = [-2], lane_dims = [-1], vector_dim = -1>",
        "#mosaic_gpu.TiledLayout<[[8], [3]], warp_dims = [-2], lane_dims = [-1], vector_dim = -3>",
        "#mosaic_gpu.WGStridedFragLayout<[128], 0>",
        "unit",
    ],
)
def test_an_ill_formed_layout_is_refused(text):
    with pytest.raises(ValueError, match="not a layout"):
        from_attribute(text)
