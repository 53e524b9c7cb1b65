import itertools

from hypothesis import assume, given, settings

from testkit.inputs.random_problems import brute_force, problems
from tilesat.solver.budget import Budget
from tilesat.solver.explain.corrections import corrections
from tilesat.solver.problem import Origin, Problem, domain, relation
from tilesat.solver.search import optimize
from tilesat.solver.verify import is_legal


def _is(value, wanted):
    return value == wanted


def group_of(constraint):
    return constraint.origin.op if constraint.origin.annotation else None


def all_corrections(problem, solve=optimize.solve):
    return corrections(problem, group_of, solve, Budget())


def clashing_pairs(count):
    problem = Problem()
    for number in range(count):
        variable = problem.variable(domain((0, 1)))
        for wanted in (0, 1):
            origin = Origin("pin", "a pin", 2 * number + wanted, annotation=True)
            problem.require((variable,), relation(_is, wanted), origin)
    return problem


@settings(max_examples=30)
@given(problems())
def test_the_corrections_are_exactly_the_minimal_ones_and_come_smallest_first(problem):
    assume(brute_force(problem) is None)
    groups = sorted({group_of(c) for c in problem.constraints} - {None})
    expected = []
    for size in range(1, len(groups) + 1):
        for aside in map(set, itertools.combinations(groups, size)):
            rest = problem.with_constraints(
                [c for c in problem.constraints if group_of(c) not in aside]
            )
            if not any(smaller <= aside for smaller in expected) and brute_force(rest) is not None:
                expected.append(aside)
    found = list(all_corrections(problem))
    assert sorted(sorted(c.groups) for c in found) == sorted(map(sorted, expected))
    assert [len(c.groups) for c in found] == [len(aside) for aside in expected]
    assert all(is_legal(c.problem, c.solution.assignment) for c in found)


def test_independent_conflicts_each_give_up_one_annotation():
    first = next(all_corrections(clashing_pairs(8)))
    assert sorted(op // 2 for op in first.groups) == list(range(8))


def test_nothing_is_offered_that_was_not_solved():
    gave_up = optimize.Solution("unknown", None, None, 0, optimize.Statistics())
    assert list(all_corrections(clashing_pairs(1), lambda _: gave_up)) == []
