"""A server that hangs holds up a build once, and is used again as soon as it is back."""

import time

import pytest

from testkit.harness.scripted import HANG, TRICKLE, result, scripted
from tilesat.clients import Client, NoAnswer
from tilesat.clients.transport import outage

pytestmark = pytest.mark.usefixtures("impatient")

LIMITS = 200, {}, {}


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(outage, "monotonic", lambda: now[0])
    return (now := [1.0])


def fails(client):
    with pytest.raises(NoAnswer, match="timed out"):
        client.solve("module", timeout_s=0.1)


@pytest.mark.parametrize("fault", [HANG, TRICKLE])
def test_after_one_wait_it_gets_only_a_brief_question_now_and_then(fault, clock):
    with scripted(fault, limits=fault) as server:
        client = Client(server.url)
        for _ in range(3):
            fails(client)
        assert (len(server.bodies), server.probes) == (1, 1)
        clock[0] += outage.COOL_OFF_S
        for _ in range(3):
            fails(client)
        assert (len(server.bodies), server.probes) == (1, 2)
        server.replies, server.limits = [result], LIMITS
        clock[0] += outage.COOL_OFF_S
        for _ in range(2):
            assert client.solve("module").status == "optimal"
        assert server.probes == 3


def test_another_process_does_not_wait_again_and_the_next_good_run_solves():
    with scripted(HANG, limits=HANG) as server:
        for _ in range(2):
            fails(Client(server.url))
        assert len(server.bodies) == 1
        server.replies, server.limits, server.probes = [result], LIMITS, 0
        for _ in range(2):
            assert Client(server.url).solve("module").status == "optimal"
        assert server.probes == 1


def test_an_old_time_out_does_not_bar_a_server_that_is_slow_with_the_brief_question(monkeypatch):
    with scripted(HANG, result, limits=HANG) as server:
        fails(Client(server.url))
        monkeypatch.setattr(outage, "time", lambda: time.time() + 3600)
        assert Client(server.url).solve("module").status == "optimal"


def test_a_server_that_answers_everything_but_solves_is_left_alone_for_longer(clock):
    with scripted(HANG, result, limits=LIMITS) as server:
        fails(client := Client(server.url))
        clock[0] += outage.COOL_OFF_S
        fails(client)
        assert len(server.bodies) == 1
        clock[0] += outage.STALLED_S
        assert client.solve("module").status == "optimal"
