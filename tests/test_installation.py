"""tilesat as a user gets it: installed somewhere else, with no checkout in sight."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from testkit.inputs.small_modules import squares

ROOT = Path(__file__).parents[1]
UV = shutil.which("uv") or ROOT / ".tools/uv/bin/uv"
FLOORS = ("solver", "encoders", "service", "clients")


def run(*command, cwd, **arguments):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, **arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_tilesat_solve_works_outside_the_checkout(tmp_path, origin):
    source, venv = tmp_path / "a-copy", tmp_path / "venv"
    for floor in FLOORS:
        shutil.copytree(ROOT / floor, source / floor, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "__init__.py"):
        shutil.copy(ROOT / file, source)
    files = {file.relative_to(source) for file in source.glob("*/**/*") if file.is_file()}
    if origin == "wheel":
        run(UV, "build", "--wheel", "--python", sys.executable, "-o", tmp_path, cwd=source)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        identity = ("-c", "user.name=tilesat", "-c", "user.email=tilesat@localhost")
        for step in (("init",), ("add", "."), ("commit", "--no-gpg-sign", "-m", "A copy")):
            run("git", *identity, *step, cwd=source)
        requirement = f"git+{source.as_uri()}"
    run(UV, "venv", "--python", sys.executable, venv, cwd=tmp_path)
    run(UV, "pip", "install", "--no-deps", "--python", venv, requirement, cwd=tmp_path)
    shutil.rmtree(source)
    # The dependencies are borrowed. Python reads no .pth file there, so not the checkout's either.
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert {file for file in files if not (packages / "tilesat" / file).exists()} == set()
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = (venv / "bin/tilesat", "solve", "-", "--json", "--no-cache")
    assert json.loads(run(*command, cwd=tmp_path, env=env, input=squares()))["status"] == "optimal"
