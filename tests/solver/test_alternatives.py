from hypothesis import assume, given, settings

from testkit.inputs.random_problems import assignments, dense_problem, problems
from tilesat.solver.alternatives import MOST_HARD_TRIALS, Neighbourhood, distinct
from tilesat.solver.budget import Budget
from tilesat.solver.search import smt
from tilesat.solver.verify import is_legal, total_cost


def cheapest_by_candidate(problem, variable):
    costs = {}
    for answer in assignments(problem):
        if is_legal(problem, answer):
            costs.setdefault(answer[variable], []).append(total_cost(problem, answer))
    return {candidate: min(found) for candidate, found in costs.items()}


@settings(max_examples=50)
@given(problems())
def test_rivals_are_the_cheapest_answers_for_each_candidate(problem):
    assume(expected := cheapest_by_candidate(problem, 0))
    around = Neighbourhood(problem, Budget())
    prices, rivals = zip(*around.rivals([0], []), strict=True)
    assert all(is_legal(problem, answer) for answer in rivals)
    assert {answer[0]: total_cost(problem, answer) for answer in rivals} == expected
    costs = sorted(expected.values())
    assert [total_cost(problem, answer) for answer in rivals] == costs == list(prices)
    assert [total_cost(problem, answer) for answer in around.runners_up(0, rivals[0])] == costs[1:]


def test_z3_is_asked_no_more_once_a_few_trials_were_too_hard_for_it(monkeypatch):
    asked, minimise = [], smt.minimise
    monkeypatch.setattr(smt, "minimise", lambda *given: asked.append(given) or minimise(*given))
    Neighbourhood(dense_problem(9, 8), Budget(rlimit=1000)).rivals(range(9), [])
    assert len(asked) == MOST_HARD_TRIALS


def test_no_trial_starts_after_the_deadline():
    problem = dense_problem(3, 3)
    in_time, late = (Neighbourhood(problem, Budget(seconds)) for seconds in (30, 0))
    [(_, best), *_] = in_time.rivals([0], [])
    assert list(in_time.runners_up(0, best))
    assert late.rivals([0], []) == list(late.runners_up(0, best)) == []


def test_answers_that_mean_the_same_count_once():
    assert distinct(["ab", "ac", "bc", "cd"], lambda answer: answer[0], 2) == ["ab", "bc"]
