"""The terms that Z3 is given, held against what NumPy computes."""

import random

import z3

from testkit.inputs.random_indices import PROGRAM_ID, OutOfRange, Program
from tilesat.encoders.triton.indices.alignment import Alignment
from tilesat.encoders.triton.indices.flow import Origins
from tilesat.encoders.triton.indices.terms import Terms, number

ARGUMENTS = 4096, -32, 5


def is_possible(terms, condition):
    solver = z3.Solver()
    solver.from_string("\n".join([*terms.lines, f"(assert {condition})"]))
    return solver.check() == z3.sat


def test_a_term_can_be_what_numpy_computes_and_without_loads_or_loops_nothing_else():
    exact = 0
    for seed in range(80):
        program = Program(seed, steps=8)
        try:
            history = program.run(*ARGUMENTS)
        except OutOfRange:
            continue
        graph, values = program.parsed()
        origins, value, numbers = Origins(graph), values[-1], history[program.nodes[-1]][-1]
        index = random.Random(seed).randrange(numbers.size)
        element = tuple(f"#b{bit}" for bit in f"{index | numbers.size:b}"[1:])
        terms = Terms(Alignment(origins, ordinary=False))
        term, behind = terms.of(value, element), origins.behind(value)
        for source in behind:
            if source.owner.name in ("tt.func", "tt.get_program_id"):
                given = ARGUMENTS[source.position] if source.is_argument else PROGRAM_ID
                terms.assume(f"(= {terms.of(source)} {number(given, source.type.bits)})")
        right = number(int(numbers.flat[index]), 64)
        assert is_possible(terms, f"(= {term} {right})"), seed
        if not any(source.owner.name in ("tt.load", "scf.for") for source in behind):
            assert not is_possible(terms, f"(distinct {term} {right})"), seed
            exact += 1
    assert exact > 20
