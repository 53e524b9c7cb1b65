"""The compilers that the TPU tests run on, where they are installed. Each lasts as the process."""

from functools import cache

import pytest

from testkit.harness.missing import packages_with
from testkit.kernels.mosaic_tpu.dumps import STAGES
from testkit.kernels.mosaic_tpu.environment import PYTHON, require_libtpu
from tilesat.clients.mosaic_tpu.libtpu.compiler import Compiler

from .open_passes import VENV, OpenPasses


@cache
def _started(kind, python):
    """Compiles each call once, stages and all."""
    compiler, known = kind(python, STAGES), {}
    compile_call = compiler.compile

    def cached(call, chip):
        if (call.config, chip) not in known:
            known[call.config, chip] = compile_call(call, chip)
        return known[call.config, chip]

    compiler.compile = cached
    return compiler


@pytest.fixture
def libtpu():
    """For what only libtpu can say: how long a schedule is, and what it refuses today."""
    require_libtpu()
    return _started(Compiler, PYTHON)


@pytest.fixture
def open_passes():
    packages_with("jaxlib", VENV, "jaxlib 0.8.1 is missing: run .ci/setup/open-passes.sh")
    return _started(OpenPasses, None)


@pytest.fixture(params=["open_passes", "libtpu"])
def mosaic(request):
    return request.getfixturevalue(request.param)
