"""What is said to be true of random index arithmetic, held against what NumPy computes."""

import numpy as np
import pytest

from testkit.inputs.random_indices import OutOfRange, Program
from tilesat.encoders.triton.indices.alignment import Alignment
from tilesat.encoders.triton.indices.flow import Origins
from tilesat.encoders.triton.indices.values import is_pointer, unit


def assert_holds(facts, numbers, step, is_narrow):
    assert facts.constant is None or (numbers == facts.constant).all()
    for number, axis in enumerate(facts.axes):
        along = np.moveaxis(np.atleast_1d(numbers), number, -1)
        assert not (along[..., :: axis.contiguity] % axis.divisibility).any()
        steps = np.diff(along.reshape(-1, axis.contiguity))
        assert ((steps % 256 if is_narrow else steps) == step).all()
        assert not np.diff(along.reshape(-1, axis.constancy)).any()


@pytest.mark.parametrize(("ordinary", "arguments"), [(True, (4096, 32, 5)), (False, (48, -48, -3))])
def test_every_fact_holds_of_every_value_on_every_trip(ordinary, arguments):
    runs = 0
    for program in map(Program, range(300)):
        try:
            history = program.run(*arguments)
        except OutOfRange:
            continue
        graph, values = program.parsed()
        alignment = Alignment(Origins(graph), ordinary)
        for node, value in zip(program.nodes, values, strict=True):
            facts = alignment.of(value)
            runs += any(axis.contiguity > 1 for axis in facts.axes)
            for numbers in history[node]:
                assert_holds(facts, numbers, unit(value), value.type.bits == 8)
                assert is_pointer(value) or numbers.min() >= alignment.signs.of(value)
    assert runs > 500
