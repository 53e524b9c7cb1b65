from hypothesis import assume, given
from random_problems import brute_force, problems

from tilesat.solver.budget import Budget
from tilesat.solver.conflict import minimal_core


@given(problems())
def test_a_core_conflicts_and_no_part_of_it_does(problem):
    assume(brute_force(problem) is None)
    core, minimal = minimal_core(problem, Budget())
    assert minimal
    assert brute_force(problem.with_constraints(core)) is None
    for dropped in range(len(core)):
        rest = core[:dropped] + core[dropped + 1 :]
        assert brute_force(problem.with_constraints(rest)) is not None
