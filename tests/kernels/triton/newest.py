"""Runs a script under the newest Triton that the hook supports, from `.ci/setup/triton.sh`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[2]


def run_with_newest_triton(script, *arguments):
    packages = next(TESTS.parent.glob(".venv-triton39/lib/*/site-packages"), None)
    if packages is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("run .ci/setup/triton.sh first")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [packages, TESTS]))}
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout
