"""What Z3 synthesises follows from the demand alone, whichever way its search goes."""

from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilesat.encoders.mosaic_gpu import synthesis
from tilesat.encoders.mosaic_gpu.refs import PLAIN, Ref, Transforms
from tilesat.encoders.mosaic_gpu.synthesis import Demand, Traffic, from_bits, synthesise
from tilesat.encoders.mosaic_gpu.transfers import Site, transfer


def through_any_swizzle(shape, bits, optimized=True):
    widths = [width for width in (32, 64, 128) if 8 * width <= shape[1] * bits]
    options = [Transforms((8, 8 * width // bits), width) for width in widths]
    return Traffic(Ref(shape, (shape[1], 1), bits), (*options, PLAIN), optimized)


@st.composite
def demands(draw):
    shape = draw(st.tuples(*[st.sampled_from([8, 16, 32, 64])] * 2))
    transfers = st.builds(through_any_swizzle, st.just(shape), st.sampled_from([16, 32]))
    traffic = tuple(draw(st.lists(transfers, max_size=2)))
    results = draw(st.tuples(*[st.integers(0, 1)] * 2))
    return Demand(
        shape, -1, draw(st.sampled_from([1, 2, 4])), traffic, results, draw(st.booleans())
    )


@settings(max_examples=40)
@given(demands(), st.randoms(use_true_random=False))
def test_the_order_in_which_z3_meets_the_constraints_changes_nothing(demand, random):
    script = synthesis._script

    def shuffled(*arguments):
        def section(line):
            return not line.startswith("(declare"), line.startswith("(assert"), ":id" in line

        def order(line):
            return section(line), 0 if line.startswith("(define") else random.random()

        return sorted(script(*arguments), key=order)

    with mock.patch.object(synthesis, "_script", shuffled):
        layout = synthesise.__wrapped__(demand)
    assert layout is not None and layout == synthesise(demand)


def test_among_equals_the_warps_take_rows():
    lanes = [(-1, 2), (-1, 3), (-1, 4), (-2, 0), (-2, 1)]
    expected = from_bits(2, (-1, 4), [*lanes, (-2, 2), (-2, 3)])
    assert synthesise(Demand((64, 64), -1, 4, (), (1, 1), True)) == expected


@pytest.mark.parametrize("vector", [2, 4])
def test_among_equals_a_layout_suits_the_widest_swizzle(vector):
    traffic = through_any_swizzle((128, 32), 32)
    layout = synthesise(Demand((128, 32), -1, vector, (traffic,), (1, 0), False))
    found = transfer(layout, Transforms((8, 32), 128), Site(traffic.ref, shared=True), True)
    assert found.conflict_free and not found.excess
