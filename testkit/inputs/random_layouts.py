"""Hypothesis strategies for CuTe's layouts and linear layouts."""

from hypothesis import strategies as st

from tilesat.solver.layouts import gf2
from tilesat.solver.layouts.cute import Layout
from tilesat.solver.layouts.linear import LinearLayout

seeded = st.randoms(use_true_random=True)
"""Seeded by hypothesis, and far cheaper than drawing each number from it."""


def cute_layout(rng, modes=3, extents=(1, 2, 2, 3, 4, 5, 6), strides=range(13)):
    """Often nested. Half are compact in some order, with a gap here and there."""
    shape = [rng.choice(extents) for _ in range(rng.randint(1, modes))]
    stride = [rng.choice(strides) for _ in shape]
    if rng.random() < 0.5:
        step = 1
        for mode in rng.sample(range(len(shape)), len(shape)):
            stride[mode] = step = step * rng.choice([1, 1, 1, 2, 3]) + (rng.random() < 0.1)
            step *= shape[mode]
    if len(shape) == 1 and rng.random() < 0.8:
        return Layout(shape[0], stride[0])
    if len(shape) > 2 and rng.random() < 0.5:
        at = rng.randrange(len(shape) - 1)
        shape[at : at + 2], stride[at : at + 2] = [shape[at : at + 2]], [stride[at : at + 2]]
    return Layout(shape, stride)


def basis(rng, bits, xors=0):
    """Of all the indices of that many bits: single bits in any order, a few XORed together."""
    columns = rng.sample([1 << bit for bit in range(bits)], bits)
    for _ in range(xors if bits > 1 else 0):
        target, source = rng.sample(range(bits), 2)
        columns[target] ^= columns[source]
    return columns


def register_layout(rng, shape, lanes=32, warps=4, xors=0, vector=1):
    """Covers the tensor, at times with copies. Its first registers hold `vector` neighbours."""
    low, bits = gf2.log2(vector), sum(map(gf2.log2, shape))
    lane_bits, thread_bits = gf2.log2(lanes), gf2.log2(lanes * warps)
    columns = [column << low for column in basis(rng, bits - low, xors)]
    if rng.random() < 0.3:
        columns.insert(rng.randrange(thread_bits), 0)
    columns += [0] * (thread_bits - len(columns))
    parts = {
        "register": [1 << bit for bit in range(low)] + columns[thread_bits:],
        "lane": columns[:lane_bits],
        "warp": columns[lane_bits:thread_bits],
    }
    return LinearLayout.from_columns(parts, shape)


def memory_layout(rng, shape, xors=0, vector=1):
    low = gf2.log2(vector)
    rest = basis(rng, sum(map(gf2.log2, shape)) - low, xors)
    columns = [1 << bit for bit in range(low)] + [column << low for column in rest]
    return LinearLayout.from_columns({"offset": columns}, shape)
