"""The newer JAX: its hook against this version's server and in process, and the other way round."""

import os
import subprocess
from pathlib import Path

import pytest
from kernels.mosaic_gpu import CASES
from kernels.mosaic_gpu.lowering import lower_case
from servers import serving

from tilesat.clients import mosaic_gpu

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def newer_python():
    python = ROOT / ".venv-jax-next/bin/python"
    if not python.exists():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("JAX 0.12.1 is not installed; run .ci/setup/jax-next.sh")
    return python


def test_the_hook_and_the_rules_pass_their_tests_on_the_newer_jax(newer_python, server_url):
    encoder = "tests/encoders/mosaic_gpu/test_encoder.py"
    tests = [
        "tests/clients/test_mosaic_gpu.py",
        "tests/encoders/mosaic_gpu/test_transfers.py",
        f"{encoder}::test_every_op_that_the_installed_jax_knows_has_a_rule",
        f"{encoder}::test_a_repair_is_lowerable_and_reported_with_its_line_and_bytes",
    ]
    command = [newer_python, "-m", "pytest", "-q", "-x", "-m", "not slow", *tests]
    env = os.environ | {"TILESAT_TEST_SERVER": server_url}
    run = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-5000:]


def test_a_server_on_the_newer_jax_answers_this_version(newer_python):
    with serving(python=newer_python) as url, mosaic_gpu.install(url, on_error="raise") as hook:
        for name in ("flash_attention_causal", "plain_softmax", "tcgen05_attention"):
            lower_case(CASES[name])
    assert [result.status for result in hook.results] == ["optimal"] * 3
