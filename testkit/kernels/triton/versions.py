"""Runs a script under another Triton that the hook supports, from `.ci/setup/triton.sh`."""

import os
import subprocess
import sys
from pathlib import Path

from testkit.harness.missing import missing

ROOT = Path(__file__).parents[3]


def environment_with_triton(version):
    packages = next(ROOT.glob(f".venv-triton{version.replace('.', '')}/lib/*/site-packages"), None)
    if packages is None:
        missing(f"Triton {version} is missing: run .ci/setup/triton.sh")
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [packages, ROOT]))}


def run_with_triton(version, script, *arguments):
    environment = environment_with_triton(version)
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout
