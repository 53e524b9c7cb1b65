"""Runs a script under another Triton that the hook supports, from `.ci/setup/triton.sh`."""

import os
import subprocess
import sys

from testkit.harness.missing import ROOT, packages_with


def environment_with_triton(version):
    venv = f".venv-triton{version.replace('.', '')}"
    packages = packages_with(
        "triton", venv, f"Triton {version} is missing: run .ci/setup/triton.sh"
    )
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [packages, ROOT]))}


def run_with_triton(version, script, *arguments):
    environment = environment_with_triton(version)
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout
