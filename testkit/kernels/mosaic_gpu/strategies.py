"""Random tiled layouts, and JAX's form of them."""

from hypothesis import strategies as st
from jax.experimental.mosaic.gpu import fragmented_array as fa

from tilesat.encoders.mosaic_gpu.layouts import NAMES
from tilesat.encoders.mosaic_gpu.named import mma_layouts
from tilesat.encoders.mosaic_gpu.synthesis import from_bits


def to_jax(layout):
    """Raises unless the layout is spelled canonically."""
    warps, lanes = (
        tuple(fa.Replicated(d) if d > 0 else d for d in dims)
        for dims in (layout.warps, layout.lanes)
    )
    return fa.TiledLayout(fa.Tiling(layout.tiles), warps, lanes, layout.vector_dim)


@st.composite
def _from_random_bits(draw, rank):
    axis, vector_bits = draw(st.sampled_from([-1, -1, -rank])), draw(st.integers(0, 3))
    free = [(a, bit + vector_bits * (a == axis)) for a in range(-rank, 0) for bit in range(4)]
    threads = draw(st.permutations([*free, None, None, None]))[:7]
    return from_bits(rank, (axis if vector_bits else -1, 1 << vector_bits), threads)


def tiled_layouts(least_rank=1, most_rank=3):
    known = [*NAMES, *mma_layouts(16, 2), *mma_layouts(8, 4)]
    fitting = [layout for layout in known if least_rank <= len(layout.tile) <= most_rank]
    return st.sampled_from(fitting) | st.integers(least_rank, most_rank).flatmap(_from_random_bits)
