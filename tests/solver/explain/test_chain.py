from collections import Counter

from hypothesis import assume, given, settings

from testkit.inputs.random_problems import brute_force, problems
from tilesat.solver.budget import Budget
from tilesat.solver.explain.chain import chain
from tilesat.solver.explain.conflict import minimal_core


@settings(max_examples=30)
@given(problems())
def test_a_chain_holds_each_constraint_once_and_each_link_touches_an_earlier_one(problem):
    assume(brute_force(problem) is None)
    core = minimal_core(problem, Budget(), confirm=False).constraints
    links = chain(problem, core, Budget()).links
    assert Counter(c for link in links for c in link.constraints) == Counter(core)
    assert links[0].constraints[0].origin.annotation == any(c.origin.annotation for c in core)
    for position, link in enumerate(links[1:], 1):
        assert any(set(link.variables) & set(earlier.variables) for earlier in links[:position])
    carried = [variable for link in links if link.is_run for variable in link.variables]
    assert len(carried) == len(set(carried)), "two runs that meet are one run"
