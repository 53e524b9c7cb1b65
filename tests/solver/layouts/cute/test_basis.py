"""Coordinate strides, beside plain enumeration."""

import doctest
import pickle
from collections import Counter
from contextlib import suppress
from math import prod
from random import Random

import pytest

from testkit.inputs.random_layouts import cute_layout
from tilesat.solver.layouts import cute
from tilesat.solver.layouts.convert import to_linear
from tilesat.solver.layouts.cute import E, Layout, ScaledBasis, Swizzle, basis, parse
from tilesat.solver.layouts.cute.tuples import unflatten
from tilesat.solver.layouts.pictures import cute_grid

AXES = (0,), (1, 0), (1, 1)
IDENTITY = cute.make_identity_layout((4, 8))


def coordinate_layouts(count=300):
    for seed in range(count):
        rng = Random(seed)
        like = cute_layout(rng, strides=range(-2, 7))
        strides = (step and ScaledBasis(step, rng.choice(AXES)) for _, step in like.modes)
        yield rng, Layout(like.shape, unflatten(strides, like.shape))


def by_axis(point, axis=()):
    """Without the axes at 0, which a value may leave out."""
    if not isinstance(point, tuple):
        return {axis: point} if point else {}
    return {a: n for i, part in enumerate(point) for a, n in by_axis(part, (*axis, i)).items()}


def counted(layout, index):
    total, modes = Counter(), layout.any_modes
    for position, (extent, step) in enumerate(modes, 1):
        index, digit = divmod(index, extent) if position < len(modes) else (0, index)
        if step:
            total[step.axis] += digit * step.value
    return {axis: n for axis, n in total.items() if n}


def values(layout):
    return [by_axis(layout(i)) for i in range(layout.size())]


def test_the_docstring_runs():
    assert doctest.testmod(basis) == (0, 1)


def test_a_nested_axis_is_printed_innermost_first():
    layout = cute.make_identity_layout((2, (3, 4), 5))
    assert str(layout) == "(2,(3,4),5):(1@0,(1@0@1,1@1@1),1@2)"
    assert layout(1, (2, 3), 4) == layout(119) == (1, (2, 3), 4)
    assert pickle.loads(pickle.dumps(layout)) == layout
    assert parse("(_4,_8):(_-1@0,_8@0@1)") == Layout((4, 8), (-E(0), 8 * E(1, 0)))


def test_values_are_the_sums_of_the_strides_and_fill_the_cosize():
    for _, layout in coordinate_layouts():
        expected = [counted(layout, i) for i in range(layout.size())]
        assert values(layout) == values(cute.coalesce(layout)) == expected
        columns = [[point.get(axis, 0) for point in expected] for axis in AXES]
        assert layout.cosize() == prod(max(column) - min(column) + 1 for column in columns)


def test_what_is_printed_is_read_back():
    for rng, layout in coordinate_layouts():
        moved = cute.ComposedLayout(Swizzle(0, 0, 0), (rng.randint(-2, 2), (0, 3)), layout)
        for value in (layout, moved, cute.composition(Layout((4, (2, 3))), moved)):
            assert parse(str(value)) == value


def test_composing_after_indices_is_right_or_refused():
    found = 0
    for rng, layout in coordinate_layouts():
        inner = cute_layout(rng)
        try:
            result = cute.composition(layout, inner)
        except ValueError:
            continue
        found += 1
        assert values(result) == [counted(layout, inner(i)) for i in range(inner.size())]
    assert found > 100


def test_composing_before_a_layout_is_right_or_refused():
    found = 0
    for rng, layout in coordinate_layouts():
        parts = [cute_layout(rng, 2) for _ in AXES]
        outer = cute.make_layout(parts[0], cute.make_layout(parts[1:]))
        points = [counted(layout, i) for i in range(layout.size())]
        expected = [sum(parts[AXES.index(a)](n) for a, n in point.items()) for point in points]
        assert [outer(layout(i)) for i in range(layout.size())] == expected
        with suppress(ValueError):
            result = cute.composition(outer, layout)
            found += 1
            assert [result(i) for i in range(result.size())] == expected
    assert found > 150


def test_a_tile_of_an_identity_tensor_holds_its_own_coordinates():
    for seed in range(100):
        rng = Random(seed)
        shape, (m, n) = ([rng.randint(1, top) for _ in range(2)] for top in (12, 5))
        i, j = (rng.randrange(count) for count in cute.ceil_div(tuple(shape), (m, n)))
        tile = cute.local_tile(cute.make_identity_tensor(shape), (m, n), (i, j))
        expected = [(i * m + row, j * n + column) for column in range(n) for row in range(m)]
        assert [tile(at) for at in range(m * n)] == expected


def test_a_slice_and_its_offset_give_the_same_coordinates():
    for rng, layout in coordinate_layouts():
        if len(layout) == 2:
            row = rng.randrange(layout[0].size())
            sliced, offset = cute.slice_and_offset((row, None), layout)
            assert all(offset + sliced(i) == layout(row, i) for i in range(sliced.size()))


@pytest.mark.parametrize("layout", [IDENTITY, cute.make_identity_tensor((4, 8))], ids=str)
@pytest.mark.parametrize(
    "operation",
    [
        cute.complement,
        cute.left_inverse,
        cute.right_inverse,
        to_linear,
        cute_grid,
        lambda layout: cute.logical_product(layout, 2),
        lambda layout: cute.tile_to_shape(layout, (8, 8)),
        lambda layout: cute.composition(Swizzle(1, 1, 1), layout),
        lambda layout: cute.local_partition(Layout((8, 8)), layout, 0),
        lambda layout: cute.upcast(2, layout),
        lambda layout: cute.downcast(2, layout),
    ],
)
def test_what_needs_indices_refuses_coordinates(operation, layout):
    with pytest.raises(ValueError, match="needs indices"):
        operation(layout)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: parse("(4,4):(1@0,4)"), "cannot be added up"),
        (lambda: parse("(4,4):(1@0,1@1@0)"), "cannot be added up"),
        (lambda: parse("4:1@1000000000"), "limited to 64 axes"),
        (lambda: parse("(4,4):(1@63@0,1@63@1)"), "limited to 64 axes"),
        (lambda: parse("4:1/2@0"), "is a fraction"),
        (lambda: parse("4@0:1"), "made of integers"),
        (lambda: parse("ArithTuple(1,2) o 4:1"), "cannot offset"),
        (lambda: parse("(4,4):(1,4) o 3 o 4:1@0"), "cannot be added"),
        (lambda: parse("(4,4):(1,4) o 4:1@2"), "do not fit"),
        (lambda: parse("(4,4):(1,4) o (0,0) o 4:1@2"), "does not fit"),
        (lambda: cute.composition(IDENTITY, Layout(2, 5)), "only one axis"),
        (lambda: cute.logical_divide(Layout((8, 8)), IDENTITY), "needs indices"),
        (lambda: cute.blocked_product(Layout((2, 2)), IDENTITY), "needs indices"),
    ],
)
def test_nonsense_is_refused_with_its_cause(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
