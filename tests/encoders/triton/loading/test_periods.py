"""A group's scale is loaded only on the trips on which its address changes."""

import re

import numpy as np
import pytest
import triton
import triton.language as tl

from testkit.harness.triton_forms import outcome, ptx, rewritten
from testkit.kernels.triton import Case
from testkit.kernels.triton.lowering import lowered
from tilesat.clients import Client


@triton.jit
def scaled(
    x,
    scales,
    y,
    shift,
    FIRST: tl.constexpr,
    STEP: tl.constexpr,
    GROUP: tl.constexpr,
    HOW: tl.constexpr,
):
    m, k, n = tl.arange(0, 16)[:, None], tl.arange(0, 32), tl.arange(0, 64)[None, :]
    total, carried = tl.zeros((16, 64), tl.float32), FIRST + k
    for trip in range(tl.program_id(0) + 7):
        at = (carried if HOW == "carried" else FIRST + trip * STEP + k)[:, None]
        at += shift if HOW == "shifted" else 0
        pointers = scales + n * 32 + at // GROUP
        if HOW == "masked":
            tile = tl.load(pointers, n < 48, other=3.0)
        elif HOW == "ragged":
            tile = tl.load(pointers, at < 160, other=3.0)
        else:
            tile = tl.load(pointers)
        if HOW == "twice":
            tile += tl.load(scales + n * 32 + at // (2 * GROUP) + 16)
        total = tl.dot(tl.load(x + m * 256 + trip * 32 + k[None, :]), tile, total)
        carried += STEP
        if HOW == "writes":
            for inner in range(shift):
                tl.store(scales + n * 32 + inner, tl.zeros((1, 64), tl.float16) + trip)
    tl.store(y + m * 64 + n, total)


def case_of(first=0, step=32, group=128, how=""):
    constants = {"FIRST": first, "STEP": step, "GROUP": group, "HOW": how}
    return Case(scaled, "*fp16 *fp16 *fp32 i32", constants)


def arguments():
    random = np.random.default_rng(0)
    x, scales = (random.integers(-4, 5, n).astype(np.float16) for n in (16 * 256, 64 * 32))
    return [x, scales, np.zeros(16 * 64, np.float32), 32]


def periods(result):
    return [int(n) for w in result.warnings for n in re.findall(r"every (\d+) trips", w.message)]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, [4]),
        ({"how": "carried"}, [4]),
        ({"how": "masked"}, [4]),
        ({"how": "twice", "group": 64}, [2, 4]),
        ({"first": 128, "step": 64}, [2]),
        ({"group": 96}, [3]),
        ({"group": 32}, []),
        ({"first": 32}, []),
        ({"step": 96}, []),
        ({"how": "ragged"}, []),
        ({"how": "shifted"}, []),
    ],
    ids=str,
)
def test_a_scale_is_kept_for_just_the_trips_that_share_it(given, expected):
    result, module = rewritten(case := case_of(**given))
    assert periods(result) == expected
    stock = outcome(ptx(case, lowered(case)), arguments())
    assert any(stock[2])
    if module:
        assert outcome(ptx(case, Client().solve(module).module), arguments()) == stock


def test_a_scale_is_not_kept_over_a_write_of_an_inner_loop():
    result, _ = rewritten(case_of(how="writes"))
    assert result.warnings and not periods(result)
