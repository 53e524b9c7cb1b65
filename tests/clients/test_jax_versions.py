"""The newer JAX: its hook against this version's server and in process, and the other way round."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from jax._src.interpreters.mlir import upstream_dialects
from jaxlib.mlir import ir
from jaxlib.mosaic.python import tpu

from testkit.harness.missing import packages_with
from testkit.harness.servers import serving
from testkit.kernels.mosaic_gpu import CASES
from testkit.kernels.mosaic_gpu.dumps import dumps
from testkit.kernels.mosaic_gpu.lowering import lower_case
from testkit.kernels.mosaic_tpu import KERNELS
from tilesat.clients import Client, mosaic_gpu
from tilesat.clients.mosaic_tpu.libtpu.compiler import PYTHON_VARIABLE
from tilesat.encoders.mosaic_tpu.parsing import parse

ROOT = Path(__file__).parents[2]
DEFAULTS = re.compile("packing = 1 : i32|(strict|commit_a_read_only) = false")


@pytest.fixture(scope="module")
def newer_python():
    packages_with("jax", ".venv-jax-next", "JAX 0.12.2 is missing: run .ci/setup/jax-next.sh")
    return ROOT / ".venv-jax-next/bin/python"


def assert_pass(python, server_url, tests, selection=""):
    command = [python, "-m", "pytest", "-q", "-x", *tests, "-k", selection]
    # libtpu's environment is of the older JAX, so its tests skip.
    env = os.environ | {"TILESAT_TEST_SERVER": server_url, PYTHON_VARIABLE: str(python)}
    run = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-5000:]


@pytest.mark.slow
def test_the_tpu_hook_and_its_rules_pass_their_tests_on_the_newer_jax(newer_python, server_url):
    folder = "tests/encoders/mosaic_tpu"
    tests = ["tests/clients/mosaic_tpu", f"{folder}/test_on_mosaic.py", f"{folder}/test_rescue.py"]
    assert_pass(newer_python, server_url, tests)


@pytest.mark.slow
def test_the_hook_and_the_rules_pass_their_tests_on_the_newer_jax(newer_python, server_url):
    encoder = "tests/encoders/mosaic_gpu/test_encoder.py"
    tests = [
        "tests/clients/cli/test_farm_files.py::test_each_tpu_kernel_of_a_program_is_solved",
        "tests/clients/test_mosaic_gpu.py",
        "tests/encoders/mosaic_gpu/test_blackwell.py",
        "tests/encoders/mosaic_gpu/test_emulated.py",
        "tests/encoders/mosaic_gpu/test_releases.py",
        "tests/encoders/mosaic_gpu/test_transfers.py",
        "tests/service/explain/test_typed_into_source.py",
        f"{encoder}::test_every_op_that_the_installed_jax_knows_has_a_rule",
        f"{encoder}::test_a_repair_is_lowerable_and_reported_with_its_line_and_bytes",
    ]
    selection = "not long_unrolled_kernel and not generated_kernels_lower"
    assert_pass(newer_python, server_url, tests, selection)


def test_a_server_on_the_newer_jax_answers_this_version(newer_python):
    with serving(python=newer_python) as url, mosaic_gpu.install(url, on_error="raise") as hook:
        for name in ("flash_attention_causal", "plain_softmax", "tcgen05_attention"):
            lower_case(CASES[name])
    assert [result.status for result in hook.results] == ["optimal"] * 3


def assert_dumps_solve_as_their_generic_forms_do(client, pairs):
    def kept(result):
        """Properties may stand among the attributes, and custom form omits a default."""
        ops = re.findall(r'"mosaic_gpu\..*?(?= loc\(|$)', result.module, re.M)
        words = [sorted(re.findall(r"[\w-]+", DEFAULTS.sub("", op))) for op in ops]
        return result.cost, result.baseline_cost, words

    for custom, generic in pairs.values():
        assert kept(client.solve(custom)) == kept(client.solve(generic))


def test_the_newer_jaxs_dumps_are_read_here(newer_python):
    command = [newer_python, "-m", "testkit.kernels.mosaic_gpu.dumps"]
    pairs = json.loads(subprocess.check_output(command, cwd=ROOT))
    assert "<collective = true>" in pairs["collective"][0]
    assert_dumps_solve_as_their_generic_forms_do(Client(), pairs)


def test_this_jaxs_dumps_are_read_beside_the_newer_one(newer_python):
    with serving(python=newer_python) as url:
        client = Client(url)
        assert_dumps_solve_as_their_generic_forms_do(client, dumps())
        for name in ("attention", "rotary", "matmul"):
            [kernel] = KERNELS[name].kernels("v5e")
            generic = parse(kernel.bytecode, name, None).text()
            with ir.Context() as context:
                context.append_dialect_registry(upstream_dialects)
                tpu.register_dialect(context)
                custom = str(ir.Module.parse(generic))
            assert "{strides = array<i32>}" in custom
            assert client.solve(custom).cost == Client().solve(generic).cost
