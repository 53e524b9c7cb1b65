"""No answer shares scratch between warpgroups, or assumes an alignment that its kernel does not."""

import re
from functools import partial

import jax
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from testkit.harness import emulated
from testkit.inputs.small_modules import tangled
from testkit.kernels.mosaic_gpu.cases import L, f32
from testkit.kernels.mosaic_gpu.hazards import HAZARDS, atomic_after_loops, centred, window
from testkit.kernels.mosaic_gpu.lowering import lower_annotated, modules_of, stock_answer
from testkit.kernels.mosaic_gpu.warpgroups import generate_team
from testkit.oracles.mosaic_gpu import Fault, emulate
from tilesat.clients import Client, InputError, LayoutConflict

pytestmark = pytest.mark.slow


def text_of(case):
    (text,) = modules_of(case.build(), case.inputs())
    return text


def assert_exact(case, module, in_place=False):
    inputs = case.inputs()
    expected = case.expected(inputs)
    (actual,) = emulate(lower_annotated(module), inputs, [] if in_place else [expected])
    np.testing.assert_array_equal(actual.astype(np.float32), expected.astype(np.float32))


@pytest.mark.parametrize("name", HAZARDS)
def test_a_hazardous_kernel_is_exact_with_no_repair_and_passes_the_check(name):
    result = Client().solve(text_of(HAZARDS[name]), repair=False)
    assert_exact(HAZARDS[name], result.module)
    assert Client().check(result.module).status == "valid"


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 8, 40, 51])
def test_a_generated_kernel_with_warpgroups_atomics_and_dynamic_offsets_is_exact(seed):
    case = generate_team(seed)
    assert_exact(case, Client().solve(text_of(case), repair=True).module, in_place=True)


@pytest.mark.parametrize("name", ["hinted_column_sums", "hinted_whole_sum", "sums_in_two_branches"])
def test_stock_makes_warpgroups_race_for_scratch_and_check_says_so(name):
    answer = stock_answer(text_of(HAZARDS[name]))
    with pytest.raises(Fault, match="a warpgroup overwrites"):
        assert_exact(HAZARDS[name], answer)
    conflict = Client().check(answer).conflict
    assert conflict.miscompiles
    assert {step.rule for step in conflict.constraints} == {"reduce.own_scratch"}


FULL = 224 << 10


def test_a_warpgroup_that_reduces_alone_keeps_its_scratch_in_a_full_kernel():
    case = centred((64, 32), 0, 2, L.WGMMA, summing=(1,), other_bytes=FULL)
    assert_exact(case, Client().solve(text_of(case)).module)
    assert Client().check(stock_answer(text_of(case))).status == "valid"


def test_warpgroups_with_no_room_for_their_own_scratch_are_a_conflict():
    with pytest.raises(LayoutConflict, match="no other warpgroup uses") as refusal:
        Client().solve(text_of(centred((64, 32), 0, 2, L.WGMMA, other_bytes=FULL)))
    assert refusal.value.result.conflict.miscompiles


def test_a_conflict_of_another_kind_does_not_blame_scratch_or_alignment():
    def rules(case):
        with pytest.raises(LayoutConflict) as refusal:
            Client().solve(text_of(case))
        return {step.rule for step in refusal.value.result.conflict.constraints}

    assert "reduce.tiled" in rules(centred((64, 32), 0, 2, L.WG_STRIDED((64, 32), vec_size=1)))
    assert "transfer.aligned" not in rules(generate_team(296))


def test_new_scratch_fits_the_chip_that_the_request_names():
    def grows(target):
        case = centred((64, 32), 0, 2, L.WGMMA, summing=(0, 1), other_bytes=96 << 10)
        text = re.sub(r"mosaic_gpu\.arch_m", "unnamed.m", text_of(case))
        try:
            return f"offset = {98 << 10} : i32" in Client().solve(text, target).module
        except LayoutConflict:
            return False

    assert (grows("sm_80"), grows("sm_86")) == (True, False)


def test_no_hints_are_given_that_would_leave_warpgroups_one_scratch():
    with pytest.raises(InputError, match="no hints can do it"):
        Client().hints(text_of(HAZARDS["hinted_column_sums"]))


@pytest.mark.parametrize(("stride", "words"), [(4, 2), (8, 4)])
def test_an_atomic_is_as_wide_as_its_offset_is_proved_aligned(stride, words):
    lowered = lower_annotated(Client().solve(text_of(atomic_after_loops(stride))).module)
    assert set(re.findall(r"red\.global\S*\.v(\d)\.bf16x2", lowered)) == {str(words)}


def test_a_promise_of_alignment_makes_a_window_cheaper():
    unknown, promised = (Client().solve(text_of(window(8, vouched=n))).cost for n in (1, 8))
    assert promised < unknown


@pytest.mark.parametrize("grid", [(1, 2), (2, 1)])
def test_the_index_of_an_axis_with_one_block_is_as_good_as_zero(grid):
    def cost(start):
        def body(x, o):
            v = x[:, pl.ds(start(), 64)]
            o[...] = v - lax.broadcast_in_dim(v.max(1), v.shape, (0,))

        out = jax.ShapeDtypeStruct((64, 64), np.float16)
        call = jax.jit(plgpu.kernel(body, out_type=out, grid=grid, grid_names=("a", "b")))
        (text,) = modules_of(call, [np.zeros((64, 128), np.float16)])
        return Client().solve(text).cost

    axes = zip("ab", grid, strict=True)
    costs = {size: cost(partial(lax.axis_index, name)) for name, size in axes}
    assert cost(lambda: 0) == costs[1] < costs[2]


def test_one_warpgroup_has_its_scratch_though_its_launch_names_no_shared_memory():
    assert Client().solve(tangled("alone", 60)).module


def test_a_reduction_waits_for_the_readers_of_a_buffer_whose_bytes_it_takes():
    def body(x_ref, out_ref):
        def scoped(buffer):
            buffer[...] = x_ref[...]
            return buffer[...]

        x = pl.run_scoped(scoped, plgpu.SMEM((1024,), f32))
        out_ref[...] = x - x.sum()

    x = emulated.numbers(1024)
    kernel = emulated.kernel_of(body, x)
    answer = emulated.assert_exact(kernel, [x], [x - x.sum()]).module
    assert Client().solve(answer).module == answer
    with pytest.raises(Fault, match="no barrier between"):
        emulate(lower_annotated(stock_answer(*modules_of(kernel, [x]))), [x], [x])
