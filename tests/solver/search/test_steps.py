"""What the steps of the search promise besides the optimum."""

from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testkit.inputs.random_problems import assignments, brute_force, dense_problem, problems
from tilesat.solver.problem import Origin, Problem, domain, relation
from tilesat.solver.search import optimize, smt
from tilesat.solver.search.eliminate import Factors
from tilesat.solver.search.optimize import solve
from tilesat.solver.search.presolve import Network
from tilesat.solver.verify import is_legal

ORIGIN = Origin("test", "a test term", 0)


def test_elimination_goes_as_far_as_tables_of_the_largest_size():
    factors = Factors(Network.of(dense_problem(3, 4)))
    assert (len(factors.plan(4**3)), len(factors.plan(4**3 - 1))) == (3, 0)


@settings(max_examples=40)
@given(problems(), st.integers(0, 12))
def test_a_budget_for_conversions_forbids_just_those_that_cost_more(problem, budget):
    constraints = Network.of(problem).with_conversions_up_to(budget).constraints
    for values in assignments(problem):
        if is_legal(problem, values):
            prices = [
                use.weight * price(values[source], values[use.variable])
                for source, price, uses in problem.conversions.values()
                for use in uses
                if values[source] != values[use.variable]
            ]
            allowed = all(holds(*[values[v] for v in scope]) for scope, holds in constraints)
            assert allowed == (max(prices, default=0) <= budget)


def unless(value, wanted):
    return 0 if value == wanted else 3


def three(source, target):
    return 3


def test_no_conversion_is_made_that_only_breaks_even():
    problem = Problem()
    source, use = problem.variable(domain(("a",))), problem.variable(domain(("b", "a")))
    problem.convert(source, use, relation(three), 1, ORIGIN)
    problem.charge((use,), relation(unless, "b"), 1, ORIGIN)
    assert solve(problem).assignment == ["a", "a"]


def test_z3_is_told_the_price_of_a_conversion_with_too_many_uses_for_a_table():
    problem = Problem()
    source = problem.variable(domain("abc"))
    problem.charge((source,), relation(unless, "a"), 1, ORIGIN)
    for wanted in "cccb":
        use = problem.variable(domain("abc"))
        problem.convert(source, use, relation(three), 2, ORIGIN)
        problem.charge((use,), relation(unless, wanted), 3, ORIGIN)
    with mock.patch.multiple(optimize, LARGEST_TABLE=8, LARGEST_TABLE_FOR_Z3=4):
        solution = solve(problem)
    assert (solution.status, solution.cost) == ("optimal", brute_force(problem))


def test_z3s_own_counts_are_reported():
    counts = solve(dense_problem(5, 3), presolve=False).statistics.z3
    assert counts and min(counts.values()) > 0


def test_the_export_names_the_origin_of_each_constraint_and_cost():
    problem = Problem()
    left, right = problem.variable(domain("ab")), problem.variable(domain("ba"))
    problem.equal(left, right, Origin("add.operands", "both sides share a layout", 4))
    problem.charge((left,), relation(unless, "a"), 1, Origin("load", "reading", 7))
    lines = smt.export(problem).splitlines()
    assert "; add.operands (op 4): both sides share a layout" in lines
    assert "; load (op 7): reading" in lines


@pytest.mark.parametrize("assignment", ["a", "aaa"])
def test_the_check_takes_no_assignment_of_another_length(assignment):
    problem = Problem([domain("ab"), domain("ab")])
    assert is_legal(problem, "aa") and not is_legal(problem, "ac")
    with pytest.raises(ValueError, match="zip"):
        is_legal(problem, assignment)
