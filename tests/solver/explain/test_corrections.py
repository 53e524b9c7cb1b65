import itertools
from unittest import mock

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


def test_many_independent_conflicts_take_no_more_solves_than_a_few():
    def solves(count):
        solve = mock.Mock(wraps=optimize.solve)
        first = next(all_corrections(clashing_pairs(count), solve))
        assert sorted(op // 2 for op in first.groups) == list(range(count))
        return solve.call_count

    assert solves(200) == solves(20)


def test_of_two_large_camps_the_smaller_gives_way_and_then_the_larger():
    problem = Problem([domain((0, 1))])
    for op in range(50):
        problem.require((0,), relation(_is, int(op < 20)), Origin("pin", "a pin", op, True))
    found = [sorted(correction.groups) for correction in all_corrections(problem)]
    assert found == [list(range(20)), list(range(20, 50))]


@settings(max_examples=30)
@given(problems())
def test_the_search_alone_finds_a_smallest_correction_and_only_minimal_ones(problem):
    assume(brute_force(problem) is None)
    exact = [sorted(c.groups) for c in all_corrections(problem)]
    with mock.patch(f"{corrections.__module__}.MOST_REFUSALS", 0):
        found = [sorted(c.groups) for c in all_corrections(problem)]
    assert list(map(len, found[:1])) == list(map(len, exact[:1]))
    assert all(groups in exact and found.count(groups) == 1 for groups in found)
