"""Where libtpu is: in an environment of its own, which .ci/setup/libtpu.sh makes."""

import os
from pathlib import Path

import pytest

from tilesat.clients.mosaic_tpu.libtpu.compiler import PYTHON_VARIABLE, libtpu_version

PYTHON = os.environ.get(PYTHON_VARIABLE) or str(Path(__file__).parents[3] / ".venv-tpu/bin/python")


def require_libtpu():
    if libtpu_version(PYTHON) is None:
        pytest.skip("libtpu is missing: run .ci/setup/libtpu.sh")
