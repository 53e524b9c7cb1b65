"""A password or a token goes to the server, and nowhere else."""

import base64
import logging
import os
import sys
import traceback

import pytest

from testkit.harness.scripted import DROP, SIGN_IN, problem, result, scripted
from testkit.harness.servers import run_tilesat
from tilesat.clients import Client, InputError, NoAnswer
from tilesat.clients.hook import Hook
from tilesat.clients.redaction import redacted
from tilesat.clients.transport import remote

SECRET = "s3cret"


def test_a_urls_password_signs_in_and_is_neither_logged_nor_linked(caplog):
    with scripted(result) as server, caplog.at_level(logging.DEBUG):
        client = Client(server.url.replace("//", f"//ci:{SECRET}%2F@"))
        link = client.link(client.solve("module"))
    ((_, headers),) = server.heads
    assert base64.b64decode(headers["authorization"].split()[1]).decode() == f"ci:{SECRET}/"
    assert link.startswith(server.url) and SECRET not in caplog.text


@pytest.mark.parametrize(
    "url",
    [
        "http://ci:{}@{}x",
        "ci:{}@{}",
        "htp://ci:{}@{}",
        "http://ci:{}/a@{}",
        "http://localhost:1/{}@{}",
        "http://localhost:1#{}@{}",
        "http://ci:[{}@{}",
        "http://{1}?token={0}",
        "http://ci:{}@{}",
    ],
)
@pytest.mark.parametrize("reply", [DROP, SIGN_IN, problem(401, "unauthorized")])
def test_no_error_quotes_a_password(url, reply, monkeypatch):
    monkeypatch.setattr(remote, "RETRIES", 0)
    with scripted(reply) as server, pytest.raises((InputError, NoAnswer)) as raised:
        Client(url.format(SECRET, server.url.removeprefix("http://")), SECRET).solve("module")
    assert SECRET not in "".join(traceback.format_exception(raised.value))
    assert raised.value.__context__ is None


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("a|--server=http://ci:p@ss/w@host/x|b", "a|--server=http://***@host/x|b"),
        ("env|HF_TOKEN=abc|python", "env|HF_TOKEN=***|python"),
        ("--api-key|x|--password=y|--steps|3", "--api-key|***|--password=***|--steps|3"),
        ("sh|-c|A_SECRET='a b' run --token c d", "sh|-c|A_SECRET=*** run --token *** d"),
        ("-H|Authorization: Bearer abc", "-H|Authorization: Bearer ***"),
        ("--auth|ours|hours", "--auth|***|hours"),
        ("--tokenizer|gpt2|--max-tokens=9", "--tokenizer|gpt2|--max-tokens=9"),
    ],
)
def test_a_command_line_loses_its_secrets_and_nothing_else(command, shown, monkeypatch):
    monkeypatch.setenv("TILESAT_TOKEN", "ours")
    assert redacted(command.split("|")) == shown.split("|")


def test_a_hooks_report_has_none(monkeypatch):
    monkeypatch.setattr(sys, "orig_argv", ["python", "--url", f"http://ci:{SECRET}@localhost"])
    assert Hook("triton", None, "stock").report().command[2] == "http://***@localhost"


def test_a_runs_report_has_none(tmp_path):
    flags = "--report", tmp_path / "run.json", "--server", f"http://ci:{SECRET}@localhost:1"
    done = run_tilesat("run", *flags, "true", SECRET, env=os.environ | {"TILESAT_TOKEN": SECRET})
    report = (tmp_path / "run.json").read_text()
    assert '"true"' in report and SECRET not in report + done.stderr
