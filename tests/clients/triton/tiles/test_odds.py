from hypothesis import given
from hypothesis import strategies as st

from tilesat.clients.triton.tiles.odds import Odds

SETTINGS = [{"BLOCK": block, "num_warps": warps} for warps in (1, 16) for block in (64, 128)]


def test_a_close_prediction_is_compiled_and_a_distant_one_is_not():
    predicted = {0: 1.0, 1: 5.0, 2: 1.1, 3: 1.05}
    assert Odds(SETTINGS).promising(predicted, {}) == [0, 3, 2]
    assert set(Odds(SETTINGS).promising(predicted, {0: 1.0})) == {2, 3}


def test_a_surprise_changes_the_odds_of_the_configs_like_it():
    predicted = {0: 1.0, 1: 1.2, 2: 1.5, 3: 1.6}
    assert Odds(SETTINGS).promising(predicted, {0: 1.0, 2: 1.5}) == [1]
    assert Odds(SETTINGS).promising(predicted, {0: 2.0, 2: 1.0}) == [3]


times = st.lists(st.floats(1e-3, 1e3), min_size=4, max_size=4)


@given(times, times, st.sets(st.integers(0, 3)))
def test_only_untimed_configs_are_proposed_and_some_until_one_is_timed(predicted, real, timed):
    odds = Odds([*SETTINGS[:2], {"BLOCK": None, "MODE": "a"}, {"BLOCK": 0, "MODE": (1, 2)}])
    proposed = odds.promising(dict(enumerate(predicted)), {n: real[n] for n in timed})
    assert len(set(proposed) - timed) == len(proposed) and (proposed or timed)
