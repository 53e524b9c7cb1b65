"""A table that is made from one cell of each kind equals the one that is made cell by cell."""

import random

import numpy as np
import pytest

from testkit.inputs.random_layouts import register_layout
from tilesat.encoders.prices import priced
from tilesat.encoders.triton import steps
from tilesat.encoders.triton.attributes import parse_layout
from tilesat.encoders.triton.conversions import conversion_work
from tilesat.encoders.triton.families import coalesced
from tilesat.encoders.triton.layouts import dot_operand, sliced, spell
from tilesat.encoders.triton.releases import RELEASES
from tilesat.encoders.triton.vendors import find_target
from tilesat.solver.kinds import kinds_of, tabulated
from tilesat.solver.problem import domain, relation

MMA = parse_layout(
    "#ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [2, 2],"
    " instrShape = [16, 8]}>"
)
SHAPES = [(64, 64), (16, 128), (128, 32), (16, 16), (32, 512)]


def layouts(rng, shape, xors=0):
    usual = [*coalesced(shape, (1, 0), 8, 32, 4, True), *coalesced(shape, (0, 1), 4, 32, 4, True)]
    drawn = [spell(register_layout(rng, shape, xors=xors, vector=v)) for v in (1, 1, 2, 4)]
    matrices = [MMA, *(dot_operand(MMA, index, rng.choice([2, 4])) for index in (0, 1))]
    return domain((*rng.sample(usual, min(len(usual), 20)), *drawn, *matrices))


def assert_same_table(function, sources, results):
    kinds = kinds_of(function, (sources, results))
    assert 1 < len(np.unique(kinds)) < kinds.size / 2
    cells = [function(a, b) for a in sources.values for b in results.values]
    assert tabulated(function, (sources, results), kinds, object).ravel().tolist() == cells


def price(shape, bits, room, matrices):
    work = relation(conversion_work, shape, bits, room, matrices)
    return priced(work, find_target("sm_90a").weights, 1)


@pytest.mark.parametrize("bits", [1, 8, 16, 32, 64])
@pytest.mark.parametrize("shape", SHAPES)
def test_conversions_of_one_kind_have_one_price(shape, bits):
    rng = random.Random(f"{shape} {bits}")
    for room, matrices in [(1 << 20, True), (1 << 20, False), (2048, True), (None, True)] * 2:
        assert_same_table(
            price(shape, bits, room, matrices), layouts(rng, shape), layouts(rng, shape)
        )


def test_swizzled_and_unknown_layouts_are_priced_one_by_one():
    rng, shape = random.Random(0), SHAPES[0]
    usual, unknown = layouts(rng, shape), domain((MMA, parse_layout("#ttg.novel<{}>")))
    for unusual in (layouts(rng, shape, xors=3), unknown):
        for domains in ((usual, unusual), (unusual, usual)):
            assert kinds_of(price(shape, 16, 1 << 20, True), domains) is None


@pytest.mark.parametrize("seed", range(5))
def test_a_step_holds_where_its_two_sides_match(seed):
    rng, shape = random.Random(seed), SHAPES[seed]
    sources, reduction = layouts(rng, shape), steps.Reduce(shape, shape[:1], 1)
    turning = steps.Transpose(shape, shape[::-1], RELEASES[0], (1, 0))
    for step in (steps.Step(shape, shape), reduction, turning):
        images = [step.forward(layout) for layout in rng.sample(sources.values, 9)]
        results = domain((*images, MMA, sliced(MMA, 0)))
        written = rng.choice(sources.values), results.values[-1]
        for pair in (None, written):
            assert_same_table(relation(steps.follows, step, pair), sources, results)
        back = steps.Reversed(step.result, shape, step)
        assert_same_table(relation(steps.follows, back, None), results, sources)
