import random
from itertools import combinations
from math import inf
from unittest import mock

import pytest

from testkit.inputs.large_modules import mosaic_gpu
from testkit.inputs.random_problems import brute_force
from tilesat.clients import Client
from tilesat.solver.problem import Origin, Problem, domain, is_one_of, relation
from tilesat.solver.search import optimize
from tilesat.solver.search.cuts import by_cut
from tilesat.solver.search.presolve import Network
from tilesat.solver.verify import is_legal, total_cost

ORIGIN = Origin("test", "a test term", 0)


def _by_letter(letter, prices):
    return prices["abc".index(letter)]


def _price(source, target, prices):
    """`c` converts to nothing."""
    return None if "c" in (source, target) else _by_letter(source, prices)


def _if_same(left, right):
    return int(left == right)


def convertible_pairs(seed, domains=("ab", "ba", "ab", "ba", "a", "b")):
    choose, problem = random.Random(seed), Problem()
    variables = [problem.variable(domain(tuple(choose.choice(domains)))) for _ in range(7)]
    for variable in variables:
        prices = tuple(choose.randrange(12) for _ in "abc")
        problem.charge((variable,), relation(_by_letter, prices), 1, ORIGIN)
        price = relation(_price, tuple(choose.choice([None, 0, 1, 2, 3, 5]) for _ in "ab"))
        for use in choose.sample([v for v in variables if v != variable], choose.randrange(4)):
            problem.convert(variable, use, price, choose.randint(1, 3), ORIGIN)
    return problem


def test_a_cut_agrees_with_brute_force():
    costs = []
    for problem in map(convertible_pairs, range(200)):
        (cost, values), wanted = by_cut(Network.of(problem)), brute_force(problem)
        costs.append(cost)
        assert cost == (inf if wanted is None else wanted)
        if wanted is not None:
            answer = list(values.values())
            assert is_legal(problem, answer) and total_cost(problem, answer) == cost
    assert 0 < costs.count(inf) < 100


def test_cuts_finish_what_elimination_cannot_once_a_family_is_chosen():
    for seed in range(40):
        problem = convertible_pairs(seed, ("abc", "cba"))
        for other in range(1, 7):
            problem.convert(0, other, relation(_price, (1, 2)), 1, ORIGIN)
        with mock.patch.object(optimize, "LARGEST_TABLE", 4):
            solution = optimize.solve(problem)
        assert (solution.status, solution.cost) == ("optimal", brute_force(problem))
        assert solution.statistics.z3_calls == 0


@pytest.mark.parametrize(("size", "has_cut"), [(2, True), (3, False)])
def test_no_cut_is_claimed_where_three_would_all_differ(size, has_cut):
    problem = Problem([domain(("a", "b"))] * size)
    problem.require((0,), relation(is_one_of, ("b",)), ORIGIN)
    for pair in combinations(range(size), 2):
        problem.charge(pair, relation(_if_same), 1, ORIGIN)
    assert by_cut(Network.of(problem)) == ((0, {0: "b", 1: "a"}) if has_cut else None)


def test_many_live_values_need_no_z3_and_reach_its_optimum():
    module = mosaic_gpu("wide", 100)
    cut = Client().solve(module, cache=False)
    with mock.patch.object(optimize, "_by_cuts", return_value=None):
        proved = Client().solve(module, cache=False)
    assert (cut.status, cut.stats["z3_variables"]) == ("optimal", 0)
    assert (proved.status, proved.cost) == ("optimal", cut.cost) and proved.stats["z3_variables"]
