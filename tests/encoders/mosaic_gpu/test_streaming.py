"""Blocks that registers cannot hold, run on the emulator."""

import re
from math import prod

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from pydantic import TypeAdapter

from testkit.harness.emulated import assert_exact, kernel_of, numbers, solved
from testkit.kernels.mosaic_gpu.cases import L, bf16, f32, i32
from testkit.kernels.mosaic_gpu.indexing import centred, formula_of
from testkit.kernels.mosaic_gpu.lowering import modules_of
from testkit.kernels.mosaic_gpu.numpy_style import Input, weight
from testkit.kernels.mosaic_gpu.uneven import uneven
from tilesat.clients import Client
from tilesat.encoders.ir.edits import Edit
from tilesat.encoders.mosaic_gpu.encoder import parse
from tilesat.encoders.mosaic_gpu.rewrites import passes

pytestmark = pytest.mark.slow


def loops(result):
    return result.module.count('"scf.for"')


def largest_load(result):
    shapes = re.findall(r"vector_load.*-> vector<([\dx]+)x\w+>", result.module)
    return max(prod(map(int, shape.split("x"))) for shape in shapes)


def numbered(x):
    return centred(x) + sum(
        lax.broadcasted_iota(f32, x.shape, axis) * (axis + 1) for axis in (0, 1)
    )


def turned(x):
    return centred(jnp.concatenate([-x[:, 64:], x[:, :64]], 1))


def chosen_and_total(x):
    positions = lax.broadcasted_iota(i32, x.shape, 1)
    return jnp.where(positions % 1000 == 7, x, 0).sum(1) + centred(x).sum(1)


@pytest.mark.parametrize("rows", [1, 2])
def test_reductions_that_need_none_of_each_others_results_read_a_long_row_together(rows):
    width = 40_001

    def loss(x, label, w):
        chosen = jnp.arange(width)[None] == abs(label) * 1000
        return centred(x).sum(1) + jnp.where(chosen, x * w, 0).sum(1) + (centred(x) * w).min(1)

    inputs = (rows, width), Input((rows, 1), i32), weight(width, dtype=f32)
    assert loops(solved(formula_of(loss, *inputs))) == 2


def test_a_long_row_that_is_overwritten_is_not_read_again():
    def body(x_ref, out_ref):
        x = x_ref[...]
        top = x.max(1, keepdims=True)
        x_ref[:, :128] = jnp.zeros((4, 128), f32)
        out_ref[...] = (x - top).sum(1)

    x = numbers(4, 10_001)
    assert not loops(assert_exact(kernel_of(body, x[:, 0]), [x], [centred(x).sum(1)]))


@pytest.mark.parametrize(
    ("function", "shape", "count"),
    [
        (numbered, (35, 1001), 1),
        (numbered, (8, 4099), 1),
        (numbered, (1, 40_001), 2),
        (chosen_and_total, (4, 10_001), 1),
        (chosen_and_total, (1, 40_001), 2),
        (turned, (256, 128), 1),
        (lambda x: x - x.max(0), (512, 64), 2),
        (lambda x: x * 2, (256, 128), 1),
        (lambda x: (x * x).sum(keepdims=True), (256, 128), 1),
        (lambda x: centred(x.reshape(64, 8, 64)).reshape(x.shape), (64, 512), 1),
    ],
)
def test_a_large_block_takes_a_loop_for_each_pass_that_it_needs(function, shape, count):
    result = solved(formula_of(function, shape))
    assert loops(result) == count
    assert largest_load(result) < 0.75 * prod(shape)
    report = Client().check(result.module)
    assert (report.status, report.cost) == ("valid", result.cost)


def test_random_formulas_are_exact_when_cut_into_small_chunks(monkeypatch):
    for name, size in {"_MOST_ELEMENTS": 700, "_STORED_CHUNK": 256, "_REDUCED_CHUNK": 512}.items():
        monkeypatch.setattr(passes, name, size)
    formulas = [uneven(seed) for seed in range(100, 140)]
    sizes = [(largest_load(solved(f)), prod(f.inputs[0].shape)) for f in formulas]
    assert sum(2 * load < whole and whole > 700 for load, whole in sizes) >= 5


def with_two_held(x, y):
    return centred(x) * y - (x * y).sum(1, keepdims=True) + x


@pytest.mark.parametrize(("shape", "count"), [((256, 64), 1), ((128, 64), 0), ((1, 16_384), 0)])
def test_two_blocks_that_are_held_at_once_take_a_loop_if_one_pass_will_do(shape, count):
    assert loops(solved(formula_of(with_two_held, shape, shape))) == count


def test_two_blocks_that_become_one_before_the_reduction_take_no_loop():
    assert not loops(solved(formula_of(lambda x, y: centred(x + y), (256, 64), (256, 64))))


@pytest.mark.parametrize(
    ("shape", "count"), [((128, 105), 1), ((128, 128), 0), ((600, 18), 0), ((589, 40), 1)]
)
def test_an_uneven_block_that_is_not_reduced_takes_a_loop_sooner(shape, count):
    formula = formula_of(lambda x, w: x * w, Input(shape, bf16), weight(shape[1]))
    assert loops(solved(formula)) == count


@pytest.mark.parametrize(("function", "count"), [(centred, 1), (lambda x: x - x.max(0), 2)])
def test_short_rows_that_overflow_shared_memory_go_through_it_in_chunks(function, count):
    result = solved(formula_of(function, (1024, 17)))
    assert (loops(result), "collapse_shape" in result.module) == (count, True)


@pytest.mark.parametrize(("rows", "count"), [(64, 0), (128, 1)])
def test_a_block_of_exponentials_takes_a_loop_sooner(rows, count):
    formula = formula_of(lambda x: jnp.exp(centred(x)), (rows, 128))
    assert loops(Client().solve(*modules_of(formula.kernel(1), formula.specs(1)))) == count


@pytest.mark.parametrize("reduction", [jnp.sum, jnp.min])
@pytest.mark.parametrize("axis", [0, None])
def test_a_pass_before_the_stores_reduces_its_chunks_together(reduction, axis):
    result = solved(formula_of(lambda x: x - reduction(x, axis), (512, 64)))
    carried = re.findall(r'"scf.yield".*: \((vector<\w+>)\)', result.module)
    assert carried == ["vector<64x64xf32>"]


def test_a_block_that_fits_or_has_a_hint_takes_no_loop():
    assert not loops(solved(formula_of(centred, (28, 1024))))
    hinted = formula_of(lambda x: centred(plgpu.layout_cast(x, L.WGMMA)), (256, 128))
    assert not loops(Client().solve(*modules_of(hinted.kernel(1), hinted.specs(1))))


@pytest.mark.parametrize("shape", [(32, 1001), (1, 40_001)])
def test_a_block_is_updated_in_place(shape):
    def body(x_ref, out_ref):
        x_ref[...] = centred(x_ref[...]) + 1
        out_ref[...] = x_ref[:, -128:]

    x = numbers(*shape)
    wanted = (centred(x) + 1)[:, -128:]
    assert loops(assert_exact(kernel_of(body, wanted), [x], [wanted]))


def test_a_store_does_not_overtake_the_loads_of_rows_that_it_overwrites():
    def body(x_ref, out_ref):
        x_ref[8:] = centred(x_ref[:32])
        out_ref[...] = x_ref[:, :128]

    x = numbers(40, 1024)
    wanted = np.concatenate([x[:8], centred(x[:32])])[:, :128]
    assert_exact(kernel_of(body, wanted), [x], [wanted])


@pytest.mark.parametrize(("rows", "count"), [(40, 0), (41, 1)])
def test_an_output_of_an_inputs_type_may_be_that_input(rows, count):
    def body(x_ref, out_ref):
        out_ref[8:40] = centred(x_ref[:32])

    (text,) = modules_of(kernel_of(body, numbers(rows, 1024)), [numbers(40, 1024)])
    assert loops(Client().solve(text)) == count


def test_a_store_that_waits_for_its_loop_is_not_overtaken_by_another_loops_load():
    def body(x_ref, y_ref, z_ref, out_ref):
        x = centred(x_ref[...])
        x_ref[...] = x
        y = y_ref[:512]
        top = y.max(0)
        z_ref[:512] = x
        out_ref[...] = top + (y + x_ref[...]).sum(0)

    x, y, z = numbers(512, 64), numbers(513, 64), numbers(514, 64)
    wanted = y[:512].max(0) + (y[:512] + centred(x)).sum(0)
    assert_exact(kernel_of(body, wanted), [x, y, z], [wanted])


def test_a_load_sees_the_store_before_it():
    def body(x_ref, out_ref):
        x = x_ref[...]
        x_ref[...] = centred(x)
        out_ref[...] = x + x_ref[...]

    x = numbers(32, 1024)
    assert_exact(kernel_of(body, x), [x], [x + centred(x)])


def test_a_reduction_does_not_move_while_its_scratch_holds_a_buffer():
    def body(x_ref, w_ref, out_ref):
        def scoped(buffer):
            buffer[...] = w_ref[...]
            x = x_ref[...]
            return x, x.max(), buffer[...]

        x, top, w = pl.run_scoped(scoped, plgpu.SMEM((128,), f32))
        out_ref[...] = w + top + x.sum()

    x, w = numbers(40_960), numbers(128)
    assert not loops(assert_exact(kernel_of(body, w), [x, w], [w + x.max() + x.sum()]))


def test_each_of_two_warpgroups_loops_over_its_own_rows():
    def body(x_ref, out_ref):
        rows = pl.ds(lax.axis_index("group") * 8, 8)
        out_ref[rows] = centred(x_ref[rows])

    x = numbers(16, 4099)
    kernel = kernel_of(body, x, num_threads=2, thread_name="group")
    assert loops(assert_exact(kernel, [x], [centred(x)])) == 1


def test_the_edits_make_the_loops_in_a_copy_and_ops_keep_their_lines():
    formula = formula_of(numbered, (1, 40_001))
    (text,) = modules_of(formula.kernel(1), formula.specs(1))
    result, given = Client().solve(text, edits=True, view=True), parse(text, "", None)
    wire = TypeAdapter(list[Edit])
    given.apply(wire.validate_json(wire.dump_json(result.edits)))
    assert given.text() == result.module
    lines = {op.location.line for op in result.view.ops if op.name == "arith.subf"}
    assert lines == {centred.__code__.co_firstlineno + 1}
