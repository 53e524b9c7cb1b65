"""Programs written for a release keep working, and what it stored keeps opening.

The files here are of a3bb27e: what `testkit.harness.surface` printed, and dumps of the stores of a
server that was killed with four jobs unfinished, beside the answers that it had given.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from testkit.harness.farm import Node, Redis, Server
from testkit.harness.surface import surface

HERE = Path(__file__).parent
FOR_EVER = {"history_days": 30_000, "job_days": 30_000, "job_deadline_s": 1e9}
NEVER_SHOWN = ("solver.layouts.linear.lane_swaps", "service.engine.DEFAULT_TIMEOUT_S")
"""Gone since, and in none of the release's README, manual and examples."""


def test_every_public_name_argument_flag_route_and_metric_is_still_there(server_url):
    released = (HERE / "a3bb27e-surface.txt").read_text().splitlines()
    promised = {line for line in released if not line.startswith(NEVER_SHOWN)}
    assert len(promised) > 1000 and promised - surface(server_url) == set()


def within(old, new):
    """`new`, without the fields that have been added since."""
    if isinstance(old, dict):
        return {name: within(old[name], new[name]) for name in old}
    if isinstance(old, list):
        return [within(*pair) for pair in zip(old, new, strict=True)]
    return new


def opens_whole(server, stored):
    for path, answer in stored["answers"].items():
        assert within(answer, server.http.get(path).json()) == answer
    listed = {f"/v1/solves/{row['id']}" for row in server.http.get("/v1/solves").json()["solves"]}
    assert listed >= {path for path in stored["answers"] if "solves" in path}
    assert [server.finished(job)["state"] for job in stored["unfinished"]] == ["done"] * 4


def test_a_data_folder_opens_whole_and_its_jobs_finish(tmp_path):
    stored = json.loads((HERE / "a3bb27e-sqlite.json").read_text())
    (tmp_path / "data").mkdir()
    for name, statements in stored["files"].items():
        with closing(sqlite3.connect(tmp_path / "data" / name)) as database:
            database.executescript("\n".join(statements))
    with Server(tmp_path, **FOR_EVER) as server:
        opens_whole(server, stored)


def test_a_redis_opens_whole_and_its_jobs_finish(tmp_path):
    stored = json.loads((HERE / "a3bb27e-redis.json").read_text())
    with Redis(tmp_path / "redis") as redis:
        for command in stored["commands"]:
            redis.client().execute_command(*(part.encode("latin-1") for part in command))
        with (
            Server(tmp_path / "server", "--broker", redis.url, **FOR_EVER) as server,
            Node(tmp_path / "node", redis.url, **FOR_EVER),
        ):
            opens_whole(server, stored)
