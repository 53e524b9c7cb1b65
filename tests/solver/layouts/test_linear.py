import pickle
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings

from testkit.inputs.random_layouts import basis, memory_layout, register_layout, seeded
from tilesat.solver.layouts import gf2
from tilesat.solver.layouts.linear import (
    Conversion,
    LinearLayout,
    conversion,
    widest_vector,
)

SHAPE = (4, 2, 8)


def small(rng, **options):
    return register_layout(rng, SHAPE, lanes=4, warps=2, xors=rng.randint(0, 3), **options)


def points(layout):
    return [dict(zip(layout.inputs, at, strict=True)) for at in np.ndindex(*layout.inputs.values())]


def held(layout, **thread):
    return {layout(register=register, **thread) for register in range(layout.size("register"))}


@given(seeded)
def test_spans_agree_with_their_elements(rng):
    columns = [rng.randrange(32) for _ in range(rng.randint(0, 6))]
    span, elements = gf2.Span(columns), set(gf2.elements(columns))
    assert 1 << span.rank == 1 << gf2.rank(columns) == len(elements)
    assert {vector for vector in range(32) if vector in span} == elements
    assert all(gf2.apply(columns, span.solve(vector)) == vector for vector in elements)
    assert gf2.echelon(columns) == gf2.echelon(sorted(elements))


def test_equality_is_by_meaning():
    layout = LinearLayout({"a": [[1, 0]], "b": [[0, 2], [0, 1]]}, {"x": 2, "y": 4})
    same = LinearLayout({"b": [[2, 0], [1, 0]], "unused": [], "a": [[0, 1]]}, {"y": 4, "x": 2})
    assert {layout: 1}[same] == 1
    assert pickle.loads(pickle.dumps(layout)) == eval(repr(layout)) == layout
    assert layout != layout.with_columns(b=[1, 2])
    with pytest.raises(AttributeError):
        layout._hash = 0


@settings(max_examples=30)
@given(seeded)
def test_compose_and_invert_agree_with_every_point(rng):
    layout, memory = small(rng), memory_layout(rng, SHAPE, xors=4)
    offsets, back = layout.invert_and_compose(memory), layout.right_inverse()
    assert offsets.compose(memory) == layout
    assert memory.invert().invert() == memory
    for at in points(layout):
        assert memory(offset=offsets(**at)[0]) == layout(**at)
        holder = back(**dict(zip(layout.outputs, layout(**at), strict=True)))
        assert layout(**dict(zip(layout.inputs, holder, strict=True))) == layout(**at)


def test_a_product_puts_the_left_factor_in_the_low_bits():
    identity, zeros = LinearLayout.identity, LinearLayout.zeros
    layout = (
        identity(2, "r", "x") * identity(4, "l", "x") * zeros(2, "l", "y") * identity(2, "r", "y")
    )
    for r, lane in product(range(4), range(8)):
        assert layout(r=r, l=lane) == (r % 2 + 2 * (lane % 4), r // 2)


@settings(max_examples=30)
@given(seeded)
def test_tensor_ops_move_elements_as_numpy_does(rng):
    layout, tensor = small(rng), np.arange(64).reshape(SHAPE)
    order, axis = rng.sample(range(3), 3), rng.randrange(3)
    for at in points(layout):
        element = tensor[layout(**at)]
        assert tensor.transpose(order)[layout.transpose(order)(**at)] == element
        assert tensor.reshape(2, 32)[layout.reshape((2, 32))(**at)] == element
        assert np.expand_dims(tensor, axis)[layout.expand_dims(axis)(**at)] == element
    sliced = layout.slice(axis)
    for thread in points(layout.sublayout(["lane", "warp"])):
        reduced = {at[:axis] + at[axis + 1 :] for at in held(layout, **thread)}
        assert held(sliced, **thread) == reduced
        assert sliced.size("register") == len(reduced)


@given(seeded)
def test_a_conversion_is_never_classed_cheaper_than_the_data_allows(rng):
    source = small(rng)
    mixing = rng.choice([["register"], ["register", "lane"], ["register", "lane", "warp"]])
    columns = [column for name in mixing for column in source.columns(name)]
    mixed = iter(gf2.apply(columns, pick) for pick in basis(rng, len(columns), xors=1))
    target = source.with_columns(**{n: [next(mixed) for _ in source.columns(n)] for n in mixing})
    kind = conversion(source, target)
    assert kind <= len(mixing)
    assert (kind == Conversion.NONE) == all(source(**at) == target(**at) for at in points(source))
    for warp in range(2):
        have, want = (
            [held(x, lane=lane, warp=warp) for lane in range(4)] for x in (source, target)
        )
        if kind <= Conversion.REGISTERS:
            assert have == want
        if kind <= Conversion.SHUFFLES:
            assert set().union(*have) == set().union(*want)
    assert (source.canonical() == target.canonical()) == (kind <= Conversion.REGISTERS)


@given(seeded)
def test_the_widest_vector_is_contiguous_and_aligned_in_every_thread(rng):
    length = 1 << rng.randint(0, 3)
    layout, memory = small(rng, vector=length), memory_layout(rng, SHAPE, 2, vector=length)
    vector, offsets = widest_vector(layout, memory), layout.invert_and_compose(memory)
    assert length <= widest_vector(layout, memory, in_order=True) <= vector
    for thread in points(layout.sublayout(["lane", "warp"])):
        own = {offset for (offset,) in held(offsets, **thread)}
        assert own == {offset - offset % vector + i for offset in own for i in range(vector)}


def test_a_vector_ends_at_a_gap_or_at_the_end_of_its_axis():
    layout = LinearLayout({"register": [[0, 2], [0, 1], [1, 0], [4, 0]], "lane": [[2, 0]]}, (8, 4))
    assert (widest_vector(layout), widest_vector(layout, 0)) == (4, 2)
    assert widest_vector(layout, in_order=True) == 1
    assert widest_vector(layout.with_columns(lane=[9])) == 1


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: LinearLayout({"a": [[1]]}, (6,)), "power of two"),
        (lambda: LinearLayout({"a": [[4]]}, (4,)), "outside dim0"),
        (lambda: LinearLayout({"a": [[1], [1]]}, (2,)).invert(), "2 inputs share"),
        (lambda: LinearLayout({"a": [[1]]}, (4,)).invert(), "do not reach"),
        (lambda: LinearLayout({"a": [[1]]}, (2,))(b=1), "outside its size"),
        (lambda: LinearLayout({}, (2,)).compose(LinearLayout({}, (2,))), "cannot compose"),
        (lambda: conversion(LinearLayout({}, (2,)), LinearLayout({}, (4,))), "different tensors"),
    ],
)
def test_nonsense_is_refused_with_its_cause(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
