"""Indexing as NumPy users write it, run on the emulator with small integers, which are exact."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax
from jax.experimental.pallas import mosaic_gpu as plgpu

from testkit.kernels.mosaic_gpu.cases import L, f32
from testkit.kernels.mosaic_gpu.indexing import INDEXING, centred, drawn, formula_of, hadamard
from testkit.kernels.mosaic_gpu.lowering import lower_annotated, modules_of
from testkit.kernels.mosaic_gpu.numpy_style import weight
from testkit.oracles.mosaic_gpu import emulate
from tilesat.clients import Client, LayoutConflict

pytestmark = pytest.mark.slow


def assert_exact(kernel, arguments, wanted, **options):
    (text,) = modules_of(kernel, arguments)
    result = Client().solve(text, **options)
    for got, right in zip(
        emulate(lower_annotated(result.module), arguments, wanted), wanted, strict=True
    ):
        np.testing.assert_array_equal(got, right)
    return result


def solved(function, *inputs, staged=False, repair=False):
    formula = formula_of(function, *inputs)
    arguments = drawn(formula.specs(2))
    wanted = formula.reference(2)(*arguments)
    return assert_exact(formula.kernel(2, staged), arguments, wanted, repair=repair)


@pytest.mark.parametrize("name", INDEXING)
def test_indexing_solves_with_no_repair_and_is_exact(name):
    assert not solved(*INDEXING[name]).warnings


@pytest.mark.parametrize("staged", [False, True])
def test_subtracting_the_first_column_costs_little_more_than_a_constant(staged):
    constant = solved(lambda x: x - 1, (64, 128), staged=staged)
    assert solved(lambda x: x - x[:, :1], (64, 128), staged=staged).cost < 1.25 * constant.cost


def test_the_lanes_of_a_warp_share_a_butterflys_row():
    assert solved(hadamard, (8, 256)).cost < 4 * solved(lambda x: x - 1, (8, 256)).cost


@settings(max_examples=25, deadline=None)
@given(st.sampled_from([(8, 96), (64, 20), (2, 6, 40)]), st.booleans(), st.data())
def test_any_window_of_arithmetic_on_loads_is_exact(shape, staged, data):
    sizes = [data.draw(st.sampled_from([s for s in (1, 2, 3, 8) if s <= n])) for n in shape]
    starts = [data.draw(st.integers(0, n - size)) for n, size in zip(shape, sizes, strict=True)]

    def function(x, w):
        return x + lax.slice(2 * x + w, starts, np.add(starts, sizes)).max()

    solved(function, shape, weight(shape[-1], dtype=f32), staged=staged, repair=None)


def test_a_column_of_a_hinted_value_stays_in_its_registers():
    def body(x, o):
        o[...] = plgpu.layout_cast(plgpu.load(x, optimized=False), L.WGMMA)[:, 21]

    (x,) = drawn([jax.ShapeDtypeStruct((64, 64), f32)])
    kernel = jax.jit(plgpu.kernel(body, out_type=jax.ShapeDtypeStruct((64,), f32)))
    assert_exact(kernel, [x], [x[:, 21]], repair=False)


def test_a_window_is_read_before_its_buffer_is_overwritten():
    def body(x, o):
        o[...] = x[...]
        v = o[...]
        o[...] = v + 1
        o[...] = v - v[:, :1]

    (x,) = drawn([jax.ShapeDtypeStruct((8, 512), f32)])
    assert_exact(jax.jit(plgpu.kernel(body, out_type=x)), [x], [x - x[:, :1]])


@settings(max_examples=12, deadline=None)
@given(st.sampled_from([(8, 96), (64, 20), (1, 512), (2, 4, 64)]), st.data())
def test_any_element_of_a_computed_value_is_exact(shape, data):
    index = tuple(data.draw(st.integers(0, size - 1)) for size in shape)
    solved(lambda x: x + centred(x)[index], shape)


@pytest.mark.parametrize("layout", [L.WGMMA, L.WG_STRIDED((64, 64), vec_size=4)])
def test_an_element_of_a_hinted_value_is_exact(layout):
    def body(x, o):
        v = lax.fori_loop(0, 2, lambda _, v: v + v, plgpu.load(x, layout=layout, optimized=False))
        o[...] = v - v[37, 21]

    (x,) = drawn([jax.ShapeDtypeStruct((64, 64), f32)])
    assert_exact(jax.jit(plgpu.kernel(body, out_type=x)), [x], [4 * (x - x[37, 21])], repair=False)


@pytest.mark.parametrize(("warpgroups", "other_bytes"), [(1, 224 << 10), (3, 16)])
def test_an_element_is_picked_where_its_sum_has_no_scratch_to_itself(warpgroups, other_bytes):
    def body(x, o, _):
        me = lax.axis_index("warpgroup")
        o[me] = x[me] - x[me].sum(0)[5]

    (x,) = drawn([jax.ShapeDtypeStruct((warpgroups, 8, 256), f32)])
    launch = {"num_threads": warpgroups, "thread_name": "warpgroup"}
    scratch = [plgpu.SMEM((other_bytes // 4,), f32)]
    kernel = jax.jit(plgpu.kernel(body, out_type=x, scratch_types=scratch, **launch))
    assert_exact(kernel, [x], [x - x.sum(1)[:, 5, None, None]])


def test_an_unaligned_range_of_a_computed_value_is_told_a_change_that_solves():
    def kernel(advised):
        def body(x, o, buffer):
            totals = x[...].sum(0)
            if advised:
                buffer[...], totals = totals, buffer
            o[...] = totals[1:257]

        out = jax.ShapeDtypeStruct((256,), f32)
        return jax.jit(plgpu.kernel(body, out_type=out, scratch_types=[plgpu.SMEM((512,), f32)]))

    (x,) = drawn([jax.ShapeDtypeStruct((8, 512), f32)])
    with pytest.raises(LayoutConflict, match=r"fix: store the value in a plgpu\.SMEM buffer"):
        Client().solve(*modules_of(kernel(advised=False), [x]))
    assert_exact(kernel(advised=True), [x], [x.sum(0)[1:257]])


def test_candidates_do_not_double_with_each_axis():
    def candidates(rank):
        shape = (*[2] * (rank - 1), 128)
        stats = solved(lambda x: x - x.reshape(shape).max(0).reshape(-1), (2, 64 << rank - 1)).stats
        return stats["candidates"] / stats["variables"]

    assert candidates(7) < candidates(5)
