"""Kernels of uneven width, run on the emulator with small integers, which are exact. It faults on
an access out of bounds, and on a race."""

import re
from functools import partial
from unittest import mock

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.mosaic.gpu import dialect_lowering
from jax.experimental.pallas import mosaic_gpu as plgpu

from testkit.harness.emulated import assert_exact, kernel_of, numbers, solved
from testkit.kernels.mosaic_gpu.cases import L, bf16, f16, f32, i32
from testkit.kernels.mosaic_gpu.indexing import centred, formula_of
from testkit.kernels.mosaic_gpu.lowering import lower_annotated, modules_of
from testkit.kernels.mosaic_gpu.numpy_style import Input, weight
from testkit.kernels.mosaic_gpu.uneven import uneven
from testkit.oracles.mosaic_gpu import emulate
from tilesat.clients import Client
from tilesat.encoders.ir.source import Limits
from tilesat.encoders.mosaic_gpu.encoder import parse
from tilesat.encoders.mosaic_gpu.rewrites import SPEEDUPS

pytestmark = pytest.mark.slow

CONCAT = "mosaic_gpu.vector_concat"


def less_its_sum(x):
    return x - x.sum(-1, keepdims=True)


@pytest.mark.parametrize("seed", range(40))
def test_a_formula_of_uneven_width_is_exact_and_its_answer_is_valid(seed):
    result = solved(uneven(seed))
    report = Client().check(result.module)
    assert (report.status, report.cost) == ("valid", result.cost)


@pytest.mark.parametrize(
    ("rows", "width", "even", "dtype"),
    [(4, 1000, 1024, bf16), (16, 197, 256, f32), (128, 50, 64, f32), (1, 4099, 4096, f32)],
)
def test_an_uneven_width_costs_little_more_than_the_nearest_even_one(rows, width, even, dtype):
    ours, nearest = (solved(formula_of(centred, Input((rows, n), dtype))) for n in (width, even))
    assert ours.cost < 1.75 * nearest.cost


def loaded_tiles(result):
    return set(re.findall(r"vector_load.*TiledLayout<\[(\[.*?\])", result.module))


@pytest.mark.parametrize(("shape", "tile"), [((16, 197), [4, 32]), ((4, 2001), [1, 128])])
def test_a_warp_shares_a_row_and_the_warpgroup_a_long_one(shape, tile):
    assert loaded_tiles(solved(formula_of(centred, Input(shape, bf16)))) == {str(tile)}


@pytest.mark.parametrize(
    ("shape", "tile"), [((107, 64), [16, 64]), ((21, 249), [4, 32]), ((237, 9), [128, 1])]
)
def test_a_few_rows_are_repeated_so_that_no_two_warps_share_one(shape, tile):
    formula = formula_of(lambda x: centred(x).astype(f32).sum(1), Input(shape, bf16))
    assert loaded_tiles(solved(formula)) == {str(tile)}


@pytest.mark.parametrize("shape", [(107, 64), (21, 249), (237, 9), (3, 27, 32)])
def test_a_repeated_row_is_added_once(shape):
    formula = formula_of(lambda x: (less_its_sum(x), x.sum(-2), x.sum(keepdims=True)), shape)
    assert CONCAT in solved(formula).module


@pytest.mark.parametrize(("axis", "tile"), [(1, "[128, 1]"), (0, "[8, 16]")])
def test_a_thread_takes_a_short_row_whole_only_if_that_spares_it_shuffles(axis, tile):
    formula = formula_of(lambda x: x.astype(f32).max(axis), Input((128, 39), bf16))
    assert loaded_tiles(solved(formula)) == {tile}


@pytest.mark.parametrize("width", [56, 64])
def test_a_warp_moves_more_than_one_sector_of_each_row_at_a_time(width):
    assert loaded_tiles(solved(formula_of(less_its_sum, (128, width)))) == {"[16, 32]"}


def test_a_repeat_of_an_infinity_or_a_nan_is_not_added_again():
    x = numbers(4, 197)
    x[0, 170], x[1, 170], x[2] = np.inf, np.nan, -0.0
    formula = formula_of(lambda x: (x.sum(1), x.min(1), 1 / x.max(1)), x.shape)
    assert_exact(formula.kernel(1), [x], formula.reference(1)(x))


def test_a_window_leaves_the_elements_around_it_alone():
    def body(x_ref, out_ref):
        out_ref[...] = jnp.zeros(out_ref.shape, f32)
        out_ref[4:12, 3:80] = less_its_sum(x_ref[4:12, 3:80])

    x = numbers(16, 128)
    wanted = np.pad(less_its_sum(x[4:12, 3:80]), ((4, 4), (3, 48)))
    assert CONCAT in assert_exact(kernel_of(body, x), [x], [wanted]).module


@pytest.mark.parametrize("dtype", [bf16, f16, jnp.int16])
def test_an_iota_of_a_narrow_type_is_rounded_once(dtype):
    def function(x):
        return less_its_sum(x) + lax.broadcasted_iota(dtype, x.shape, 1).astype(f32)

    formula, x = formula_of(function, (4, 2501)), numbers(4, 2501)
    wanted = less_its_sum(x) + np.arange(2501).astype(dtype).astype(np.float32)
    assert_exact(formula.kernel(1), [x], [wanted])


@pytest.mark.parametrize(("shape", "finer"), [((1, 1001), (1, 1001)), ((256, 64), (4, 64, 64))])
def test_an_iota_of_floats_may_run_along_a_unit_axis_or_one_that_is_split(shape, finer):
    def function(x):
        return less_its_sum((x + lax.broadcasted_iota(f32, shape, 0)).reshape(finer))

    assert "shape_cast" not in solved(formula_of(function, shape)).module


@pytest.mark.parametrize(("shape", "dtype"), [((4, 1000), bf16), ((16, 100), f32), ((2, 500), i32)])
def test_blocks_that_come_through_shared_memory_are_padded_too(shape, dtype):
    formula = formula_of(
        lambda x, w: centred(x * w), Input(shape, dtype), weight(shape[1], dtype=dtype)
    )
    assert CONCAT in solved(formula, staged=True).module


def updating_in_place(x_ref, out_ref, buffer):
    buffer[...] = x_ref[...]

    @pl.loop(0, 2)
    def _(_):
        buffer[...] = buffer[...] * 2 + 1

    out_ref[...] = buffer[...]


def test_an_update_in_place_does_not_rest_on_the_barriers_that_a_kernel_can_turn_off():
    x = numbers(1, 333)
    kernel = kernel_of(updating_in_place, x, scratch_types=[plgpu.SMEM(x.shape, f32)])
    (text,) = modules_of(kernel, [x])
    unguarded = partial(dialect_lowering.lower_mgpu_dialect, auto_barriers=False)
    with mock.patch.object(dialect_lowering, "lower_mgpu_dialect", unguarded):
        lowered = lower_annotated(Client().solve(text).module)
    (got,) = emulate(lowered, [x], [x])
    np.testing.assert_array_equal(got, 4 * x + 3)


def test_each_of_two_warpgroups_pads_its_own_rows():
    def body(x_ref, out_ref):
        rows = pl.ds(lax.axis_index("group") * 8, 8)
        out_ref[rows] = less_its_sum(x_ref[rows])

    x = numbers(16, 50)
    kernel = kernel_of(body, x, num_threads=2, thread_name="group")
    assert CONCAT in assert_exact(kernel, [x], [less_its_sum(x)]).module


def test_an_atomic_adds_each_element_once():
    def body(x_ref, out_ref):
        out_ref[...] = x_ref[...]
        plgpu.atomic_add(out_ref, centred(x_ref[...]))

    x = numbers(128, 50)
    assert_exact(kernel_of(body, x), [x], [x + centred(x)])


def test_short_rows_reach_global_memory_as_one_run_and_long_ones_directly():
    short, long = (solved(formula_of(centred, (128, width))).module for width in (10, 101))
    assert "memref<1280xf32" in short and "slice_smem" not in long


def test_an_op_that_needs_whole_words_gets_them_though_threads_then_idle():
    block = Input((6, 66), bf16)
    assert (
        CONCAT in solved(formula_of(lambda x: lax.optimization_barrier(centred(x)), block)).module
    )


def test_a_kernel_that_has_no_layouts_once_padded_is_solved_as_written():
    formula = formula_of(lambda x: lax.optimization_barrier(centred(-x)), Input((6, 66), bf16))
    with mock.patch("tilesat.encoders.mosaic_gpu.encoder.row_layouts", return_value=[]):
        assert CONCAT not in solved(formula).module


def test_a_kernel_with_no_shared_memory_to_spare_stores_directly():
    def body(x_ref, out_ref, _):
        out_ref[...] = centred(x_ref[...])

    x = numbers(128, 50)
    kernel = kernel_of(body, x, scratch_types=[plgpu.SMEM((220, 256), f32)])
    assert "collapse_shape" not in assert_exact(kernel, [x], [centred(x)]).module


def edits_of(text):
    graph = parse(text, "", None).graph(Limits())
    return [edit for rewrite in SPEEDUPS for edit in rewrite(graph)]


def text_of(function, shape):
    formula = formula_of(function, shape)
    return modules_of(formula.kernel(2), formula.specs(2))[0]


def less_column_maxima(x):
    return x - x.max(0)


@pytest.mark.parametrize("shape", [(64, 96), (32, 160), (8, 768), (128, 4), (196, 128), (5, 512)])
def test_an_even_width_is_left_as_it_is(shape):
    assert not edits_of(text_of(less_column_maxima, shape))


def test_what_a_strided_layout_can_take_is_left_as_it_is():
    assert not edits_of(text_of(lambda x: x * 2, (128, 50)))


def test_a_hint_keeps_its_value_as_the_author_wrote_it():
    def hinted(x):
        return less_column_maxima(plgpu.layout_cast(x, L.WGMMA))

    block = Input((64, 200), bf16)
    assert edits_of(text_of(less_column_maxima, block)) and not edits_of(text_of(hinted, block))


def test_an_answer_is_not_padded_again():
    answer = Client().solve(text_of(less_its_sum, (7, 77)))
    again = Client().solve(answer.module)
    assert (again.module, again.baseline_cost) == (answer.module, answer.cost)
