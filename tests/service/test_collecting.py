import gc
from unittest import mock

import pytest

from testkit.inputs.small_modules import squares
from tilesat.clients import Client, InputError
from tilesat.solver.search import optimize


def test_full_collections_are_put_off_only_while_a_request_runs():
    before, during, solve = gc.get_threshold(), [], optimize.solve

    def watched(*arguments, **named):
        during.append(gc.get_threshold())
        return solve(*arguments, **named)

    with mock.patch.object(optimize, "solve", watched):
        Client().solve(squares(), cache=False)
    with pytest.raises(InputError, match="lacks the layouts"):
        Client().check(squares(), cache=False)
    assert during[0][:2] == before[:2] and during[0][2] > before[2]
    assert gc.get_threshold() == before
