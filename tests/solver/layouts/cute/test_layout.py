import pickle
from itertools import product

import numpy as np
import pytest
from hypothesis import given

from testkit.inputs.random_layouts import cute_layout, seeded
from tilesat.solver.layouts import cute
from tilesat.solver.layouts.cute import ComposedLayout, Layout, Swizzle, parse

NESTED = Layout((3, (2, 3)), (3, (12, 1)))


def test_a_coordinate_may_have_any_depth():
    assert NESTED(16) == NESTED(1, 5) == NESTED((1, (1, 2))) == NESTED(np.int64(16)) == 17
    assert cute.idx2crd(16, NESTED.shape) == (1, (1, 2))
    assert cute.crd2idx((1, (1, 2)), NESTED.shape) == 16


def test_modes_can_be_indexed_and_joined():
    assert (len(NESTED), cute.depth(NESTED), NESTED[1][0], NESTED[-1].size()) == (
        2,
        2,
        Layout(2, 12),
        6,
    )
    assert cute.make_layout(*NESTED) == cute.make_layout(mode for mode in NESTED) == NESTED
    assert Layout((2, (3, 4))).stride == (1, (2, 6))
    assert Layout(5)[0] == Layout(5, 1)
    with pytest.raises(IndexError):
        Layout(5)[1]


def test_none_slices():
    assert NESTED(None, (1, None)) == Layout((3, 3), (3, 1))
    assert cute.slice_and_offset((2, None), NESTED) == (Layout(((2, 3),), ((12, 1),)), 6)


@pytest.mark.parametrize("layout", [NESTED, ComposedLayout(Swizzle(2, 0, 2), 1, NESTED)], ids=str)
def test_a_slice_and_its_offset_give_the_same_indices(layout):
    for row, column in product(range(3), range(6)):
        sliced, offset = cute.slice_and_offset((row, None), layout)
        assert offset + sliced(column) == layout(row, column)


def test_layouts_are_immutable_values():
    assert {NESTED: 1}[pickle.loads(pickle.dumps(Layout([3, [2, 3]], [3, [12, 1]])))] == 1
    with pytest.raises(AttributeError):
        NESTED.shape = 4


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Layout((2, 3), 1), "does not match"),
        (lambda: Layout((2, 0)), "at least 1"),
        (lambda: Layout(2.5), "made of integers"),
        (lambda: NESTED(1, 2, 3), "does not fit"),
        (lambda: Swizzle(3, 0, 2), r"\|shift\| >= bits"),
        (lambda: cute.complement(Layout((2, 2), (1, 1))), "no complement"),
        (lambda: cute.logical_divide(Layout(36), Layout((4, 6), (1, 6))), "reaches element 4"),
    ],
)
def test_nonsense_is_refused_with_its_cause(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


@given(seeded)
def test_what_is_printed_is_read_back(rng):
    layout = cute_layout(rng, 4, strides=range(-5, 13))
    swizzled = ComposedLayout(Swizzle(1, 2, -3), rng.randint(-2, 2), layout)
    for value in (layout, swizzled, ComposedLayout(swizzled, 0, swizzled), swizzled.outer):
        assert parse(str(value)) == value


@pytest.mark.parametrize(
    "text",
    [
        "Sw<3,3,3> o _0 o (_8,_64):(_64,_1)",
        "Sw<3,4,3> o smem_ptr[16b](unset) o (_8,_64):(_64,_1)",
        "S<3,3,3> o 0 o (8,64):(64,1)",
        "SW_3_3_3 o 0 o (8, 64):(64, 1)",
        "\ufeff\r\n Swizzle(3, 3, 3) \u2218 (8, 64,) : (64, 1,)\r\n",
    ],
)
def test_every_dialect_of_the_notation_is_read(text):
    assert parse(text) == cute.composition(Swizzle(3, 3, 3), Layout((8, 64), (64, 1)))
