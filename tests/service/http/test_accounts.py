"""With no tokens, a server is for the account that started it."""

import asyncio
import os
import socket
import subprocess
import sys
from contextlib import nullcontext

import httpx
import pytest

from testkit.harness.farm import Server
from testkit.inputs.small_modules import squares
from tilesat.clients import Client, Unauthorized
from tilesat.service.http.access import AccessPolicy
from tilesat.service.http.peers import account_of
from tilesat.service.settings import Settings

STRANGER = 4321
# Stands in for a second account: the server is told that its peers belong to whoever a file names.
AMONG_STRANGERS = """
import os, pathlib
from tilesat.clients.cli import main
from tilesat.service.http import peers

real, told = peers.account_of, pathlib.Path(os.environ["TILESAT_DATA_DIR"]).with_name("account")
peers.account_of = lambda *ends: int(told.read_text()) if told.exists() else real(*ends)
main()
"""


@pytest.mark.parametrize(
    ("listening", "dialled"),
    [("127.0.0.1", "127.0.0.1"), ("::1", "::1"), ("127.0.0.1", "::ffff:127.0.0.1")],
)
def test_a_socket_has_an_account_only_while_it_is_open(listening, dialled):
    family = socket.AF_INET6 if ":" in listening else socket.AF_INET
    with socket.create_server((listening, 0), family=family) as listener:
        client = socket.create_connection((dialled, listener.getsockname()[1]))
        with listener.accept()[0] as accepted:
            ends = accepted.getpeername(), accepted.getsockname()
            assert account_of(*ends) == os.geteuid()
            client.close()
            assert account_of(*ends) is None


def test_another_account_gets_the_probes_and_no_module(tmp_path, monkeypatch):
    monkeypatch.setattr("testkit.harness.farm.TILESAT", [sys.executable, "-c", AMONG_STRANGERS])
    with Server(tmp_path) as server:
        path = f"/v1/solves/{server.solve(squares('mine'))['id']}"
        curl = ["curl", "--noproxy", "*", "--fail", "--silent", server.url + path]
        assert b"mine" in subprocess.check_output(curl)
        (tmp_path / "account").write_text(str(STRANGER))
        with httpx.Client(base_url=server.url, trust_env=False) as other:
            asked = [("GET", path), ("DELETE", path), ("GET", "/v1/runs"), ("POST", "/v1/solve")]
            assert {other.request(*each).json()["code"] for each in asked} == {"other_account"}
            assert other.head(path).status_code == 403
            for route in ("/healthz", "/readyz", "/metrics", "/openapi.json", "/"):
                assert other.get(route).status_code == 200
        with pytest.raises(Unauthorized, match="only the account that started it"):
            Client(server.url).solve(squares("mine"))
        # The owner's connection is still open. Its header is that of a tunnel or an editor's proxy.
        assert server.http.get(path, headers={"x-forwarded-for": "192.0.2.7"}).status_code == 200


class Caller:
    def __init__(self, account):
        self._account = account

    async def account(self):
        return self._account


@pytest.mark.parametrize(
    ("account", "settings", "let_in"),
    [
        (1000, {}, True),
        (0, {}, True),
        (None, {}, False),
        (STRANGER, {}, False),
        (STRANGER, {"allow_anonymous": True}, True),
        (STRANGER, {"token_file": "tokens"}, True),
    ],
)
def test_the_account_counts_unless_tokens_do_or_all_may_ask(
    tmp_path, monkeypatch, account, settings, let_in
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tokens").write_text("token")
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    access = AccessPolicy(Settings(**settings), "127.0.0.1")
    with nullcontext() if let_in else pytest.raises(Unauthorized):
        asyncio.run(access.check_account("/v1/solves", Caller(account)))
