"""Small random Problems, and their optimum by plain enumeration."""

import itertools
import zlib

from hypothesis import strategies as st

from tilesat.solver.problem import Origin, Problem, domain, relation
from tilesat.solver.verify import is_legal, total_cost


def _noise(*values):
    return zlib.crc32(repr(values).encode()) >> 8


def _mostly(*values):
    return _noise(*values) % 4 != 0


def _amount(*values):
    return _noise(*values) % 7


def _price(source, target, seed):
    return (None, 0, 1, 3, 9)[_noise(source, target, seed) % 5]


@st.composite
def problems(draw):
    problem = Problem()
    for _ in range(draw(st.integers(2, 6))):
        letters = draw(st.lists(st.sampled_from("abcd"), min_size=1, max_size=4, unique=True))
        problem.variable(domain(tuple(letters)))
    variable = st.integers(0, len(problem.domains) - 1)
    scope = st.lists(variable, min_size=1, max_size=3).map(tuple)
    seed, weight = st.integers(0, 99), st.integers(1, 4)
    for number in range(draw(st.integers(0, 12))):
        origin = Origin(f"rule.{number}", "a random term", number, draw(st.booleans()))
        match draw(st.sampled_from(["equal", *["require", "charge", "convert"] * 3])):
            case "equal":
                problem.equal(draw(variable), draw(variable), origin)
            case "require":
                problem.require(draw(scope), relation(_mostly, draw(seed)), origin)
            case "charge":
                problem.charge(draw(scope), relation(_amount, draw(seed)), draw(weight), origin)
            case "convert":
                source = draw(variable)
                for use in draw(scope):
                    problem.convert(source, use, relation(_price, source), draw(weight), origin)
    return problem


def assignments(problem):
    return itertools.product(*[d.values for d in problem.domains])


def brute_force(problem):
    """The least cost, or None if nothing is legal."""
    legal = (a for a in assignments(problem) if is_legal(problem, a))
    return min((total_cost(problem, a) for a in legal), default=None)


def dense_problem(size, colours):
    """Every pair interacts, so that no variable can be eliminated."""
    problem, origin = Problem(), Origin("dense", "a dense term", 0)
    for _ in range(size):
        problem.variable(domain(tuple(range(colours))))
    for pair in itertools.combinations(range(size), 2):
        problem.charge(pair, relation(_amount, pair), 1, origin)
    return problem
