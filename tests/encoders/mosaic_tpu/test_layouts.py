import doctest

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tilesat.encoders import prices
from tilesat.encoders.errors import InputError
from tilesat.encoders.mosaic_tpu import layouts
from tilesat.encoders.mosaic_tpu.candidates import can_pin
from tilesat.encoders.mosaic_tpu.layouts import Form, Layout, join, with_implicit
from tilesat.encoders.mosaic_tpu.relayouts import relayout
from tilesat.encoders.mosaic_tpu.rules.movement import shifted
from tilesat.encoders.mosaic_tpu.targets import CHIPS, PRICES, Work, chip_named

shapes = st.lists(st.integers(1, 40), min_size=1, max_size=2).flatmap(
    lambda leading: st.integers(1, 300).map(lambda columns: (*leading, columns))
)


@st.composite
def any_layout(draw, bits=32, replicated=True):
    packing = 32 // bits
    rows = draw(st.sampled_from([packing << n for n in range(4)]))
    offsets = [st.integers(0, rows - 1), st.sampled_from([0, 1, 64, 127])]
    row, lane = (draw(st.none() | offset if replicated else offset) for offset in offsets)
    return Layout(bits, row, lane, rows, 128, draw(st.integers(0, 2)))


def registers(layout, shape):
    """The register of each element, found one element at a time."""
    *leading, row, lane = np.indices(with_implicit(shape, layout.implicit))
    place = [*leading, (row + layout.row) // layout.tile_rows, (lane + layout.lane) // layout.span]
    return np.unique(np.ravel_multi_index(place, [axis.max() + 1 for axis in place]))


def test_the_examples_in_the_docstring_hold():
    failed, attempted = doctest.testmod(layouts)
    assert attempted and not failed


@given(st.sampled_from([32, 16, 8]).flatmap(any_layout))
def test_a_layout_reads_back_as_it_was_written(layout):
    assert Layout.parse(str(layout)) == layout
    assert layout.fits(Form((8, 128), layout.bits))


@pytest.mark.parametrize("text", ["", "32,{0},(8,128)", "32,{0,0},(8,128),-3", "32,{-1,0},(8,128)"])
def test_a_misspelt_layout_is_refused(text):
    with pytest.raises(ValueError, match="not a layout"):
        Layout.parse(text)


@pytest.mark.parametrize(
    ("text", "form"),
    [
        ("32,{8,0},(8,128)", Form((8, 128), 32)),
        ("32,{0,128},(8,128)", Form((8, 128), 32)),
        ("32,{0,0},(16,128)", Form((8, 128), 32)),
        ("32,{0,0},(3,128)", Form((8, 128), 32)),
        ("32,{0,0},(0,128)", Form((8, 128), 32)),
        ("32,{0,0},(8,128)", Form((128,), 32)),
        ("32,{0,0},(8,128)", Form((8, 128), 16)),
        ("16,{0,0},(1,128)", Form((8, 128), 16)),
        ("0,{0,0},(8,128)", Form((8, 128), 1)),
    ],
)
def test_an_ill_formed_layout_does_not_fit(text, form):
    assert not Layout.parse(text).fits(form)


@given(any_layout(replicated=False), shapes)
def test_registers_are_counted_as_by_enumeration(layout, shape):
    assert layout.vregs(shape) == len(registers(layout, shape))


@given(any_layout(), st.tuples(*[st.integers(0, 200)] * 4))
def test_two_slices_shift_as_one(layout, starts):
    a, b, c, d = starts
    assert shifted(shifted(layout, (a, b)), (c, d)) == shifted(layout, (a + c, b + d))


@given(any_layout(), any_layout(), shapes)
def test_both_sides_reach_their_join_for_free(left, right, shape):
    right = right._replace(tile_rows=left.tile_rows, row=right.row and left.row)
    common = join(left, right, shape)
    assume(common)
    assert relayout(left, common, Form(shape, 32)) == Work()
    assert relayout(right, common, Form(shape, 32)) == Work()


@given(any_layout(replicated=False), any_layout(replicated=False), shapes)
def test_moving_an_offset_is_never_free(source, target, shape):
    target = source._replace(row=target.row % source.tile_rows, lane=target.lane)
    price = prices.price(relayout(source, target, Form(shape, 32)), PRICES["v5e"])
    assert (price > 0) == (source != target)


@given(any_layout(replicated=False), any_layout(), shapes)
def test_a_pin_reaches_every_plain_layout_and_adds_no_replication(source, target, shape):
    source = source._replace(implicit=target.implicit)
    assert can_pin(source, target, Form(shape, 32)) == (None not in (target.row, target.lane))


@pytest.mark.parametrize("name", ["v5e", "V5E", "tpu_v5e", "TPU v5 lite"])
def test_a_chip_goes_by_several_names(name):
    assert chip_named(name) == CHIPS["v5e"]


def test_an_unknown_chip_is_refused_with_the_known_ones():
    with pytest.raises(InputError, match="v4, v5e, v5p, v6e, v7x"):
        chip_named("v3")
