import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testkit.inputs.random_problems import assignments, brute_force, dense_problem, problems
from tilesat.solver.budget import Budget
from tilesat.solver.problem import Origin, Problem, domain, relation
from tilesat.solver.search import optimize, smt
from tilesat.solver.search.optimize import solve
from tilesat.solver.verify import WrongAnswerError, is_legal, total_cost, violations

ORIGIN = Origin("test", "a test term", 0)


def verdict(solution):
    return solution.status, solution.cost


def expected(problem):
    cost = brute_force(problem)
    return "unsat" if cost is None else "optimal", cost


@settings(max_examples=300)
@given(problems())
def test_presolve_agrees_with_brute_force(problem):
    assert verdict(solve(problem)) == expected(problem)


@given(problems())
def test_z3_alone_agrees_with_brute_force(problem):
    solution = solve(problem, presolve=False)
    assert verdict(solution) == expected(problem)
    assert solution.statistics.presolved_variables == 0


@given(problems(), st.booleans())
def test_z3_finishes_what_elimination_cannot(problem, with_incumbent):
    legal = (a for a in assignments(problem) if is_legal(problem, a))
    incumbent = next(legal, None) if with_incumbent else None
    with mock.patch.multiple(optimize, LARGEST_TABLE=8, LARGEST_TABLE_FOR_Z3=4):
        assert verdict(solve(problem, incumbent=incumbent)) == expected(problem)


@settings(max_examples=25)
@given(problems())
def test_the_z3_program_finds_the_same_optimum_in_the_export(problem):
    program = [Path(sys.executable).with_name("z3"), "-in"]
    printed = subprocess.run(program, input=smt.export(problem), capture_output=True, text=True)
    cost = brute_force(problem)
    if cost is None:
        assert printed.stdout.startswith("unsat")
    else:
        assert re.findall(r"\(cost (\d+)\)", printed.stdout) == [str(cost)]


@given(problems())
def test_the_check_rejects_an_assignment_that_breaks_one_constraint(problem):
    for assignment in assignments(problem):
        broken = [c for c in problem.constraints if not c.holds(*(assignment[v] for v in c.scope))]
        if len(broken) == 1:
            assert not is_legal(problem, assignment)
            assert violations(problem, assignment) == broken


def test_a_wrong_answer_from_the_search_never_leaves():
    problem = Problem()
    problem.equal(problem.variable(domain("ab")), problem.variable(domain("ba")), ORIGIN)
    wrong = optimize._Outcome({0: "a", 1: "b"}, 0, 0)
    with (
        mock.patch.object(optimize._Search, "presolved", return_value=wrong),
        pytest.raises(WrongAnswerError),
    ):
        solve(problem)


def flat_price(source, target):
    return 10


@pytest.mark.parametrize("presolve", [True, False])
def test_one_conversion_serves_every_use_that_wants_its_layout(presolve):
    problem = Problem()
    source = problem.variable(domain(("a",)))
    for wanted, weight in [("b", 1), ("b", 3), ("c", 1), ("a", 5), *[("b", 1)] * 40]:
        use = problem.variable(domain((wanted,)))
        problem.convert(source, use, relation(flat_price), weight, ORIGIN)
    assert verdict(solve(problem, presolve=presolve)) == ("optimal", 40)


def test_an_incumbent_wins_a_tie():
    problem = Problem()
    problem.variable(domain(("a", "b")))
    assert solve(problem, incumbent=["b"]).assignment == ["b"]


@pytest.mark.parametrize("presolve", [True, False])
def test_out_of_budget_is_feasible_or_unknown_with_a_true_bound(presolve):
    problem, incumbent = dense_problem(14, 5), [0] * 14
    assert solve(problem, Budget(rlimit=1), presolve=presolve).status in ("unknown", "feasible")
    solution = solve(problem, Budget(rlimit=50_000), presolve=presolve, incumbent=incumbent)
    assert solution.status == "feasible"
    assert solution.lower_bound < solution.cost <= total_cost(problem, incumbent)


@pytest.mark.parametrize(
    ("needed", "tried", "status"),
    [
        (10, [10], "feasible"),
        (500, [10, 80, 640], "feasible"),
        (2000, [10, 80, 640, 1000], "unknown"),
    ],
)
def test_a_brief_search_goes_on_until_it_has_an_answer_or_the_budget_ends(needed, tried, status):
    """How much Z3 needs for a first answer differs by release, so the test sets it."""
    limits = []

    def answer(problem, budget, incumbent):
        limits.append(budget.rlimit)
        return mock.Mock(status="feasible" if budget.rlimit >= needed else "unknown")

    with mock.patch.object(optimize, "solve", answer):
        solution = optimize.solve_briefly(Problem(), Budget(rlimit=1000), 10)
    assert (limits, solution.status) == (tried, status)


def test_a_brief_search_finds_a_legal_answer_from_the_smallest_limit():
    problem = dense_problem(14, 5)
    assert is_legal(problem, optimize.solve_briefly(problem, Budget(), 1).assignment)


def chain(candidates, holds):
    problem = Problem()
    variables = [problem.variable(domain(tuple(range(candidates)))) for _ in range(6)]
    for number, pair in enumerate(pairwise(variables)):
        problem.require(pair, relation(holds, number), ORIGIN)
    return problem


def test_no_large_table_is_begun_after_the_deadline_and_none_is_left_spoilt():
    budget, begun = Budget(), set()

    def differ(left, right, number):
        budget.deadline = 0
        begun.add(number)
        return left != right

    problem = chain(100, differ)
    assert (solve(problem, budget).status, len(begun)) == ("unknown", 1)
    assert solve(problem, budget, incumbent=list(range(6))).assignment == list(range(6))
    assert solve(problem, Budget()).status == "optimal"


def test_small_tables_are_built_whatever_the_time():
    assert solve(chain(10, lambda left, right, _: left < right), Budget(0)).status == "optimal"
