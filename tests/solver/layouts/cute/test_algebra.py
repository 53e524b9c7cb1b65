"""Every operation beside plain enumeration, with pycute as a second opinion."""

import os
from importlib import import_module
from importlib.util import find_spec
from itertools import pairwise, product

import pytest
from hypothesis import given, settings

from testkit.inputs.random_layouts import cute_layout, seeded
from tilesat.solver.layouts import cute
from tilesat.solver.layouts.cute import Layout, Swizzle, parse

many = settings(max_examples=int(os.environ.get("CUTE_EXAMPLES", 250)))


@pytest.fixture(scope="module")
def pycute():
    if find_spec("pycute") is None:
        pytest.skip("pycute is missing: run .ci/setup/pycute.sh")
    return import_module("pycute")


def values(layout):
    return [layout(i) for i in range(layout.size())]


def ours(name, *arguments):
    try:
        return getattr(cute, name)(*arguments)
    except ValueError:
        return None


def theirs(pycute, name, *arguments):
    def converted(x):
        if isinstance(x, tuple):
            return tuple(map(converted, x))
        return pycute.Layout(x.shape, x.stride) if isinstance(x, Layout) else x

    try:
        result = getattr(pycute, name)(*converted(arguments))
        return Layout(result.shape, result.stride)
    except (AssertionError, ZeroDivisionError, ValueError):
        return None


def right_or_refused(pycute, is_right, name, *arguments):
    result, second = ours(name, *arguments), theirs(pycute, name, *arguments)
    assert result is None or is_right(result)
    if second is not None and is_right(second):
        assert result is not None, f"pycute finds {second}"
    return result, second


def splits(extent):
    """Every way to write it as an ordered product."""
    yield [extent]
    for first in range(2, extent):
        if extent % first == 0:
            yield from ([first, *rest] for rest in splits(extent // first))


def some_layout_composes(a, b):
    wanted = [a(x) for x in values(b)]
    for parts in product(*(splits(extent) for extent in cute.flatten(b.shape))):
        shape = tuple(extent for part in parts for extent in part)
        stride = tuple(wanted[at % len(wanted)] for at in cute.prefix_product(shape))
        if values(Layout(shape, stride)) == wanted:
            return True
    return False


@pytest.mark.parametrize(("a", "b"), [("(4,6,8):(2,3,5)", "6:3"), ("(6,2):(1,7)", "(3,2):(2,3)")])
def test_a_composition_that_is_no_layout_is_refused_with_the_reason(a, b):
    with pytest.raises(ValueError, match=r"no layout is .* (does not divide|carries)"):
        cute.composition(parse(a), parse(b))


def test_cases_that_other_implementations_get_wrong():
    composed = cute.composition(parse("(10,2):(16,4)"), parse("(3,4):(1,5)"))
    assert str(composed) == "(3,(2,2)):(16,(80,4))"
    assert cute.cosize(parse("(2,4):(2,4)")) == 15
    assert str(cute.logical_product(Layout(4, 1), 2)) == "(4,2):(1,4)"
    padded = parse("(4,8):(1,5)")
    assert [cute.left_inverse(padded)(x) for x in values(padded)] == list(range(32))


@many
@given(seeded)
def test_composition_is_found_exactly_when_a_layout_exists(pycute, rng):
    # Small strides make carries cancel, which is the hard case.
    a = cute_layout(rng, 4, strides=rng.choice([range(13), range(-2, 4)]))
    b = cute_layout(rng, strides=rng.choice([range(13), range(-4, 9)]))
    wanted = [a(x) for x in values(b)]
    result, second = right_or_refused(pycute, lambda r: values(r) == wanted, "composition", a, b)
    assert (result is not None) == some_layout_composes(a, b)
    if result and isinstance(b.shape, tuple):
        assert [mode.size() for mode in result] == [mode.size() for mode in b]
    if second and values(second) == wanted and cute.flatten(a.shape)[-1] > 1:
        assert result == second


def test_carries_that_cancel_are_no_obstacle():
    a, b = parse("(2,2,2):(0,1,1)"), parse("(2,2):(3,1)")
    assert values(cute.composition(a, b)) == [a(x) for x in values(b)] == [0, 1, 0, 1]


def test_huge_layouts_compose_without_enumeration():
    a = Layout((3 * 10**12, 10**12), (10**12 + 1, 1))
    result = cute.composition(a, Layout((3, 10**20), (1, 3)))
    assert all(result(i) == a(i) for i in (0, 7, 10**15 + 3, 3 * 10**20 - 1))
    with pytest.raises(ValueError, match="no layout"):
        cute.composition(a, Layout(10**20, 7))


@given(seeded)
def test_coalesce_and_filter_keep_the_function(pycute, rng):
    layout = cute_layout(rng, 4)
    profile = rng.choice([None, (1,) * rng.randint(1, len(layout))])
    assert values(cute.coalesce(layout, profile)) == values(layout)
    assert set(values(cute.filter(layout, profile))) == set(values(layout))
    for name in ("coalesce", "filter"):
        assert ours(name, layout, profile) == theirs(pycute, name, layout, profile)


@given(seeded)
def test_cosize_spans_the_indices(rng):
    layout = cute_layout(rng, strides=range(-5, 13))
    assert cute.cosize(layout) == max(values(layout)) - min(values(layout)) + 1


@many
@given(seeded)
def test_a_complement_places_copies_that_never_meet(pycute, rng):
    layout, reach = cute_layout(rng), rng.randint(1, 200)
    image = set(values(layout))

    def is_right(rest):
        covered = {x + y for x in image for y in values(rest)}
        apart = len(covered) == len(image) * rest.size()
        return apart and max(covered) >= reach - 1 and values(rest) == sorted(values(rest))

    result, second = right_or_refused(pycute, is_right, "complement", layout, reach)
    if second and is_right(second):
        assert result == second


@many
@given(seeded)
def test_inverses_undo_a_layout(pycute, rng):
    layout = cute_layout(rng, 4, strides=rng.choice([range(13), range(-2, 60)]))

    def is_right_inverse(inverse):
        return all(i < layout.size() and layout(i) == x for x, i in enumerate(values(inverse)))

    def is_left_inverse(inverse):
        return all(inverse(x) == i for i, x in enumerate(values(layout)))

    result, second = right_or_refused(pycute, is_right_inverse, "right_inverse", layout)
    assert result.size() >= second.size()
    right_or_refused(pycute, is_left_inverse, "left_inverse", layout)


def test_a_layout_that_repeats_an_index_names_it():
    with pytest.raises(ValueError, match="2 and 4 both go to 2"):
        cute.left_inverse(parse("(4,2):(1,2)"))


@many
@given(seeded)
def test_dividing_keeps_the_tile_and_loses_no_element(pycute, rng):
    layout, tile = cute_layout(rng, extents=(2, 3, 4, 6, 8)), cute_layout(rng, 2)

    def is_right(divided):
        rest = theirs(pycute, "complement", tile, layout.size())
        indices = [x + y for y in values(rest) for x in values(tile)] if rest else []
        covers = set(indices) >= set(range(layout.size()))
        return covers and values(divided) == [layout(i) for i in indices]

    right_or_refused(pycute, is_right, "logical_divide", layout, tile)


@many
@given(seeded)
def test_a_product_repeats_a_layout_in_the_given_arrangement(pycute, rng):
    layout, arrangement = cute_layout(rng, 2), cute_layout(rng, 2)
    image = set(values(layout))

    def is_right(result):
        if result[1].size() != arrangement.size():
            return False
        starts = dict(zip(values(arrangement), values(result[1]), strict=True))
        apart = len(set(values(result))) == len(image) * len(starts)
        ordered = all(starts[x] < starts[y] for x, y in pairwise(sorted(starts)))
        return result[0] == layout and apart and ordered

    right_or_refused(pycute, is_right, "logical_product", layout, arrangement)


BY_MODE = ["composition"] + [
    f"{form}_{verb}" for form in ("logical", "zipped", "tiled") for verb in ("divide", "product")
]


@pytest.mark.parametrize("name", BY_MODE)
@pytest.mark.parametrize(
    "tiler",
    [
        (Layout(3, 3), Layout((2, 4), (1, 8))),
        (Layout(3),),
        (None, Layout(4, 2)),
        (Layout(3), (Layout(2), None)),
        Layout((3, 2), (3, 9)),
    ],
    ids=str,
)
def test_tilers_apply_mode_by_mode_as_in_pycute(pycute, name, tiler):
    layout = parse("(9,(4,8),2):(32,(8,1),288)")
    result, second = ours(name, layout, tiler), theirs(pycute, name, layout, tiler)
    if result is None:
        # Both refusals are products of a mode with gaps that the arrangement does not divide.
        assert "product" in name
    else:
        assert (result.shape, values(result)) == (second.shape, values(second))


def test_an_integer_tiler_is_a_compact_mode():
    matrix = parse("(6,8):(8,1)")
    assert str(cute.zipped_divide(matrix, (3, 4))) == "((3,4),(2,2)):((8,1),(24,4))"
    assert str(cute.tiled_product(parse("(2,2):(1,2)"), (3, 4))[0]) == "(2,2):(1,2)"
    with pytest.raises(ValueError, match="has 3 modes"):
        cute.logical_divide(matrix, (2, 2, 2))


def test_blocked_and_raked_products_pair_the_modes():
    tile, grid = parse("(2,5):(5,1)"), parse("(3,4):(1,3)")
    assert str(cute.blocked_product(tile, grid)) == "((2,3),(5,4)):((5,10),(1,30))"
    assert str(cute.raked_product(tile, grid)) == "((3,2),(4,5)):((10,5),(30,1))"


def ordered(rng, rank):
    shape = tuple(rng.choice([1, 2, 3, 4, 8]) for _ in range(rank))
    return cute.make_ordered_layout(shape, tuple(rng.sample(range(rank), rank)))


@given(seeded)
def test_each_thread_of_a_thread_value_layout_holds_its_own_block(rng):
    threads, block = ordered(rng, 2), ordered(rng, 2)
    tile, held = cute.make_layout_tv(threads, block)
    rows, columns = block.shape
    for row, column in product(*map(range, tile)):
        thread, value = threads(row // rows, column // columns), block(row % rows, column % columns)
        assert held(thread, value) == row + column * tile[0]


@given(seeded)
def test_a_recast_layout_holds_the_same_bits(rng):
    old, new = rng.choice([8, 16, 24]), rng.choice([4, 8, 16, 32, 48])
    rows, pitch = rng.randint(1, 5), 24 * rng.randint(1, 3)
    layout = Layout((rows, 12 * rng.randint(1, 2)), (pitch, 1))
    recast = cute.recast_layout(new, old, layout)

    def bits(layout, width, row):
        starts = (width * layout(row, at) for at in range(layout.shape[1]))
        return [start + bit for start in starts for bit in range(width)]

    for row in range(rows):
        assert bits(recast, new, row) == bits(layout, old, row)


@given(seeded)
def test_the_algebra_works_under_a_swizzle(pycute, rng):
    bits = rng.randint(0, 2)
    numbers = bits, rng.randint(0, 2), rng.choice([-1, 1]) * rng.randint(max(bits, 1), 3)
    swizzle, inner = Swizzle(*numbers), cute_layout(rng)
    layout = cute.ComposedLayout(swizzle, rng.choice([0, 0, 5]), inner)
    assert values(layout) == [pycute.Swizzle(*numbers)(layout.offset + x) for x in values(inner)]
    assert layout.cosize() == max(values(layout)) + 1
    assert values(cute.coalesce(layout)) == values(layout)
    if picked := ours("composition", layout, tile := cute_layout(rng, 2)):
        assert values(picked) == [layout(x) for x in values(tile)]
    if inverse := ours("left_inverse", layout):
        assert [inverse(x) for x in values(layout)] == list(range(layout.size()))
    if inverse := ours("right_inverse", layout):
        assert [layout(x) for x in values(inverse)] == list(range(inverse.size()))
    assert values(cute.composition(inner, swizzle))[: inner.size()] == [
        inner(swizzle(i)) for i in range(inner.size())
    ]
