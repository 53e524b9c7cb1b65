"""Changes of width, beside the list of the narrow elements that a layout covers."""

import doctest
from contextlib import suppress
from random import Random

import pytest

from testkit.inputs.random_layouts import cute_layout
from tilesat.solver.layouts import cute
from tilesat.solver.layouts.cute import ComposedLayout, Layout, Swizzle, parse, recast


def layouts(count=1500):
    for seed in range(count):
        rng = Random(seed)
        layout = cute_layout(rng, extents=(1, 2, 2, 3, 4, 4, 8), strides=(-8, -2, -1, 0, 1, 1, 4))
        if rng.random() < 0.5:
            outer = rng.choice(
                [
                    Swizzle(rng.randint(0, 2), rng.randint(0, 3), rng.choice([-2, 2, 3])),
                    cute_layout(rng, 2, extents=(1, 2, 4, 8), strides=(1, 4, 6, 8)),
                    ComposedLayout(Swizzle(1, 2, 1), rng.choice([0, 2, 4]), Layout(64)),
                ]
            )
            layout = ComposedLayout(outer, rng.choice([0, 0, 1, 3, 4, 7]), layout)
        yield rng.choice([2, 2, 3, 4]), layout


def covered(layout, parts=1):
    return sorted(parts * layout(i) + k for i in range(layout.size()) for k in range(parts))


def assert_same_memory(narrow, wide, parts):
    ours, theirs = covered(narrow), covered(wide, parts)
    # With no offset to take it up, a negative stride moves the start within the first element.
    moved = theirs[0] - ours[0] if isinstance(narrow, Layout) else 0
    assert 0 <= moved < parts
    assert [index + moved for index in ours] == theirs


def test_the_docstring_runs():
    assert doctest.testmod(recast) == (0, 1)


def test_an_upcast_covers_the_same_memory_or_is_refused():
    found = 0
    for parts, layout in layouts():
        with suppress(ValueError):
            wide = cute.upcast(parts, layout)
            found += 1
            assert_same_memory(layout, wide, parts)
            assert len(wide) == len(layout)
    assert found > 150


def test_a_downcast_covers_the_same_memory_and_an_upcast_undoes_it():
    found = 0
    for parts, layout in layouts():
        try:
            narrow = cute.downcast(parts, layout)
        except ValueError:
            continue
        found += 1
        assert_same_memory(narrow, layout, parts)
        back = cute.upcast(parts, narrow)
        assert all(back(i) == layout(i) for i in range(layout.size()))
    assert found > 500


@pytest.mark.parametrize(
    ("new", "old", "layout", "result"),
    [
        (32, 8, "8:-1", "2:-1"),
        (8, 32, "2:-1", "8:-1"),
        (32, 8, "((2,2),3,5):((1,2),0,4)", "((1,1),3,5):((1,1),0,1)"),
        (6, 4, "(12,2):(1,24)", "(8,2):(1,16)"),
        (16, 16, "4:2", "4:2"),
        (8, 16, "Sw<3,3,3>", "Sw<3,4,3>"),
        (32, 8, "Sw<3,5,4> o 8 o (32,4):(1,32)", "Sw<3,3,4> o 2 o (8,4):(1,8)"),
        (32, 8, "Sw<1,2,1> o 7 o 8:-1", "Sw<1,0,1> o 1 o 2:-1"),
        (32, 16, "(4,5):(1,4) o 2 o (8,4):(1,8)", "(2,5):(1,2) o 1 o (4,4):(1,4)"),
    ],
)
def test_a_recast_keeps_the_modes(new, old, layout, result):
    assert str(cute.recast_layout(new, old, parse(layout))) == result


@pytest.mark.parametrize(
    ("factor", "layout", "cause"),
    [
        (4, "6:1", "cuts an element"),
        (4, "8:2", "only part of each element"),
        (4, "(4,4):(1,1)", "overlap"),
        (4, "Sw<3,3,3> o 2 o 64:1", "the offset 2 cuts"),
        (16, "Sw<3,3,3> o 512:1", "only 8 neighbours"),
        (3, "Sw<3,3,3> o 48:1", "power of two"),
        (4, "(8,8):(1,9) o 0 o 64:1", "does not keep each 4"),
        (0, "8:1", "at least one part"),
    ],
)
def test_an_upcast_that_would_be_wrong_says_why(factor, layout, cause):
    with pytest.raises(ValueError, match=cause):
        cute.upcast(factor, parse(layout))
