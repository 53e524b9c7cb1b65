import itertools

import pytest
from hypothesis import assume, given, settings

from testkit.inputs.random_problems import brute_force, problems
from tilesat.solver.budget import Budget
from tilesat.solver.explain.conflict import minimal_core
from tilesat.solver.problem import Origin, Problem, domain, relation
from tilesat.solver.search import optimize
from tilesat.solver.verify import WrongAnswerError


def _is(value, wanted):
    return value == wanted


def _differ(left, right):
    return left != right


def pin(problem, variable, wanted, annotation=False):
    origin = Origin("pin", f"must be {wanted}", variable, annotation)
    problem.require((variable,), relation(_is, wanted), origin)


def equal_run(problem, variables):
    for left, right in itertools.pairwise(variables):
        problem.equal(left, right, Origin("same", "must agree", right))


def pigeons(count, bystanders=0):
    """More variables that must differ than there are values: propagation sees nothing."""
    problem = Problem()
    variables = [problem.variable(domain(tuple(range(count - 1)))) for _ in range(count)]
    for pair in itertools.combinations(variables, 2):
        problem.require(pair, relation(_differ), Origin("differ", "must differ", pair[1]))
    equal_run(problem, [0, *(problem.variable(problem.domains[0]) for _ in range(bystanders))])
    return problem


class Metered(Budget):
    """Runs out once it has been asked a given number of times."""

    def __init__(self, questions):
        super().__init__()
        self.questions = questions

    @property
    def exhausted(self):
        self.questions -= 1
        return self.questions < 0


@settings(max_examples=60)
@given(problems())
def test_a_core_conflicts_and_no_part_of_it_does(problem):
    assume(brute_force(problem) is None)
    core, minimal = minimal_core(problem, Budget(), confirm=False)
    assert minimal
    assert brute_force(problem.with_constraints(core)) is None
    for dropped in range(len(core)):
        rest = core[:dropped] + core[dropped + 1 :]
        assert brute_force(problem.with_constraints(rest)) is not None


def test_a_conflict_that_propagation_cannot_see_loses_its_bystanders():
    core, minimal = minimal_core(pigeons(4, bystanders=200), Budget())
    assert minimal
    assert [c.origin.rule for c in core] == ["differ"] * 6


def test_the_shorter_of_two_chains_is_told():
    problem = Problem()
    variables = [problem.variable(domain(("a", "b"))) for _ in range(30)]
    pin(problem, 0, "a")
    equal_run(problem, variables)
    problem.equal(0, 29, Origin("shortcut", "must agree", 30))
    pin(problem, 29, "b")
    core = minimal_core(problem, Budget()).constraints
    assert [c.origin.rule for c in core] == ["pin", "shortcut", "pin"]


def test_of_two_equal_cores_the_one_with_the_annotation_is_told():
    problem = Problem()
    x = problem.variable(domain(("a", "b")))
    pin(problem, x, "a")
    pin(problem, x, "b")
    pin(problem, x, "a", annotation=True)
    core = minimal_core(problem, Budget()).constraints
    assert [c.origin.annotation for c in core] == [False, True]


def test_a_long_run_of_equalities_takes_a_few_solves():
    problem = Problem()
    equal_run(problem, [problem.variable(domain(("a", "b"))) for _ in range(500)])
    pin(problem, 0, "a")
    pin(problem, 499, "b")
    core, minimal = minimal_core(problem, Metered(3), confirm=False)
    assert (len(core), minimal) == (501, True)


@pytest.mark.parametrize("questions", range(6))
def test_a_core_cut_short_still_conflicts_and_says_so(questions):
    problem = pigeons(3, bystanders=5)
    core, minimal = minimal_core(problem, Metered(questions))
    assert not minimal
    assert brute_force(problem.with_constraints(core)) is None


def test_z3_giving_up_is_not_read_as_unsat(monkeypatch):
    gave_up = optimize.Solution("unknown", None, None, 0, optimize.Statistics())
    monkeypatch.setattr(optimize, "solve", lambda *_, **__: gave_up)
    problem = pigeons(3, bystanders=5)
    assert minimal_core(problem, Budget()) == (problem.constraints, False)


def test_z3_refutes_a_core_that_does_not_conflict():
    problem = Problem()
    pin(problem, problem.variable(domain(("a", "b"))), "a")
    with pytest.raises(WrongAnswerError):
        minimal_core(problem, Budget())


def test_a_core_that_z3_had_no_time_to_prove_is_not_called_minimal(monkeypatch):
    solve, gave_up = (
        optimize.solve,
        optimize.Solution("unknown", None, None, 0, optimize.Statistics()),
    )
    problem = pigeons(3, bystanders=0)
    assert minimal_core(problem, Budget()).minimal
    monkeypatch.setattr(optimize, "solve", lambda *a, presolve: solve(*a) if presolve else gave_up)
    assert not minimal_core(problem, Budget()).minimal
