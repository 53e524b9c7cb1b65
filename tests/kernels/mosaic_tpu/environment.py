"""Where libtpu is: in an environment of its own, which .ci/setup/libtpu.sh makes."""

import os
from pathlib import Path

import pytest

from tilesat.clients.libtpu.compiler import PYTHON_VARIABLE

PYTHON = os.environ.get(PYTHON_VARIABLE) or str(Path(__file__).parents[3] / ".venv-tpu/bin/python")


def require_libtpu():
    if not Path(PYTHON).exists():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("libtpu is missing: run .ci/setup/libtpu.sh")
