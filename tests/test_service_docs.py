"""docs/api.md and docs/farm.md say what is so."""

import os
import re
import shlex
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import typer

from testkit.harness.farm import Server
from testkit.harness.missing import missing_program
from testkit.inputs.small_modules import conflict, squares
from tilesat.clients import Client, NoAnswer
from tilesat.clients.cli import create_app
from tilesat.clients.cli.batch import SUFFIXES
from tilesat.clients.transport import remote
from tilesat.service.metrics import Metrics
from tilesat.service.schemas import Options, Result
from tilesat.service.settings import Settings

ROOT = Path(__file__).parents[1]
API, FARM = ((ROOT / "docs" / name).read_text() for name in ("api.md", "farm.md"))


def test_the_examples_run(server_url, tmp_path):
    (tmp_path / "kernels").mkdir()
    for name in ("kernel.mlir", "kernels/a.mlir"):
        (tmp_path / name).write_text(squares())
    (tmp_path / "conflict.mlir").write_text(conflict())
    (tmp_path / "train.py").touch()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"TILESAT_URL": server_url, "PATH": path, "no_proxy": "127.0.0.1"}
    runners = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}
    examples = re.findall(r"```(sh|python)\n(.*?)```", API, re.S)
    assert len(examples) == API.count("```") / 2
    for language, code in examples:
        subprocess.run([*runners[language], code], cwd=tmp_path, env=env, check=True)
    assert (tmp_path / "solved" / "a.mlir").exists()


def test_the_commands_of_the_farm_guide_and_of_the_containers_parse(tmp_path, monkeypatch):
    import yaml

    monkeypatch.chdir(tmp_path)
    for name in ("server.pem", "server.key"):
        Path(name).touch()
    lines = re.findall(r"^\$ tilesat (.*)", FARM.replace("\\\n", ""), re.M)
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    commands = [*map(shlex.split, lines), *(services[n]["command"] for n in ("server", "worker"))]
    assert len(commands) == 5
    for name, *arguments in commands:
        command = typer.main.get_command(create_app()).commands[name]
        assert not command.make_context(name, arguments).args


def test_every_option_setting_and_metric_is_documented():
    assert [name for name in Options.model_fields if f"`{name}`" not in API] == []
    assert [name for name in Settings.model_fields if f"`TILESAT_{name.upper()}`" not in FARM] == []
    metrics = [metric.name for metric in Metrics().registry.collect()]
    assert [name for name in metrics if name.startswith("tilesat") and name not in FARM] == []


def test_every_command_suffix_and_field_of_a_result_is_documented():
    commands = typer.main.get_command(create_app()).commands
    names = [*commands, *SUFFIXES, *Result.model_fields]
    assert [name for name in names if f"`{name}`" not in API] == []


def test_tls_works_with_a_private_authority_and_only_with_it(tmp_path, monkeypatch):
    if not shutil.which("openssl"):
        missing_program("openssl is missing")
    certificate, key = tmp_path / "server.pem", tmp_path / "server.key"
    request = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=a -addext"
    names = "subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), names, "-out", certificate, "-keyout", key], check=True)
    server = Server(tmp_path, "--tls-cert", certificate, "--tls-key", key)
    url, trust = server.url.replace("http", "https"), ssl.create_default_context(cafile=certificate)
    server.http = httpx.Client(base_url=url, verify=trust, trust_env=False)
    monkeypatch.setattr(remote, "RETRIES", 0)
    with server:
        with pytest.raises(NoAnswer, match="self-signed certificate"):
            Client(url).solve(squares())
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert Client(url).solve(squares()).status == "optimal"
