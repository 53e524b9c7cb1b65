"""CI passes without an optional package and says so. Anything else that goes wrong fails it."""

import os
import shutil
import subprocess
import sys
import venv

import pytest

from testkit.harness.missing import ROOT, missing_program, packages_with
from testkit.kernels.mosaic_tpu import environment

OPTIONAL = ["jax-next", "libtpu", "open-passes", "pycute", "triton"]
REQUIRED = ["chromium", "service", "lowest"]


def run_ci(folder, failing):
    """`.ci/run`, with each setup script and `make` replaced by one that logs its step."""
    shutil.copytree(ROOT / ".ci", folder / ".ci")
    steps = {script: script.stem for script in (folder / ".ci/setup").iterdir()}
    for script, step in (steps | {folder / "make": "$1"}).items():
        script.write_text(f'#!/bin/sh\necho "{step}"\n[ "{step}" != "{failing}" ]\n')
        script.chmod(0o755)
    env = os.environ | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run(["bash", folder / ".ci/run"], env=env, capture_output=True, text=True)


@pytest.mark.parametrize("script", OPTIONAL)
def test_ci_takes_every_step_and_passes_when_an_optional_install_fails(tmp_path, script):
    done = run_ci(tmp_path, failing=script)
    assert done.returncode == 0
    assert f"{script}.sh failed" in done.stderr
    scripts = {script.stem for script in (ROOT / ".ci/setup").iterdir()}
    assert set(done.stdout.split()) >= scripts | {"lint", "test", "test-lowest"}


@pytest.mark.parametrize("step", [*REQUIRED, "install", "lint", "test", "test-lowest"])
def test_ci_fails_when_any_other_step_does(tmp_path, step):
    assert run_ci(tmp_path, failing=step).returncode != 0


@pytest.mark.parametrize(("ci", "outcome"), [("true", pytest.fail), ("", pytest.skip)])
def test_a_missing_program_fails_only_in_ci(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as raised:
        missing_program("redis-server is missing")
    assert raised.type is outcome.Exception


def skips(ask, *arguments):
    try:
        ask(*arguments)
    except pytest.skip.Exception:
        return True
    return False


@pytest.mark.parametrize("installed", [[], ["libtpu"], ["triton"]], ids=str)
def test_an_environment_counts_only_if_its_package_is_in_it(tmp_path, monkeypatch, installed):
    monkeypatch.setenv("CI", "true")
    monkeypatch.setattr(environment, "PYTHON", str(tmp_path / "bin/python"))
    venv.create(tmp_path, symlinks=True)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    for name in installed:
        (packages / f"{name}-1.dist-info").mkdir()
        (packages / f"{name}-1.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 1\n")
    assert skips(environment.require_libtpu) == ("libtpu" not in installed)
    assert skips(packages_with, "triton", tmp_path, "no Triton") == ("triton" not in installed)


def test_a_run_ends_by_naming_each_group_that_did_not_run(tmp_path):
    (tmp_path / "test_file.py").write_text(
        "import pytest\npytest.skip('no torch', allow_module_level=True)\n"
    )
    (tmp_path / "test_some.py").write_text(
        "import pytest\n"
        "def test_runs(): pass\n"
        "@pytest.mark.parametrize('chip', range(3))\n"
        "def test_compiles(chip): pytest.skip('no libtpu')\n"
    )
    command = [sys.executable, "-m", "pytest", "-n", "2", "-c", ROOT / "pyproject.toml", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    heading, *groups, _ = done.stdout.splitlines()[-4:]
    assert "did not run" in heading
    assert groups == ["3 tests: no libtpu", "1 file: no torch"]
