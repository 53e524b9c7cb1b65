import os
import sys
from pathlib import Path

import httpx

from testkit.harness.servers import run_tilesat

ROOT = Path(__file__).parents[3]

# It knows nothing of tilesat, and sets a JAX flag before it imports JAX.
PROGRAM = """
import os, sys
assert not {"jax", "triton", "tilesat", "numpy"} & set(sys.modules)
os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
import jax
assert jax.config.jax_default_matmul_precision == "highest"
from testkit.kernels.mosaic_gpu import CASES
from testkit.kernels.mosaic_gpu.lowering import lower_case
lower_case(CASES[sys.argv[1]])
assert not {"triton", "z3", "fastapi"} & set(sys.modules)
"""


def run(*arguments, **env):
    return run_tilesat("run", *map(str, arguments), env=os.environ | env)


def test_an_unedited_programs_kernels_are_solved(server_url, tmp_path):
    (tmp_path / "train.py").write_text(PROGRAM)
    flags = ("--server", server_url, "--on-error", "raise")
    done = run(*flags, "--", sys.executable, tmp_path / "train.py", "axpy", PYTHONPATH=str(ROOT))
    assert done.returncode == 0, done.stderr
    solves = httpx.get(f"{server_url}/v1/solves?q=axpy").json()["solves"]
    assert solves and {solve["status"] for solve in solves} == {"optimal"}


def test_the_program_keeps_its_arguments_its_status_and_its_own_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('theirs')")
    program = "import sys; print(sys.argv[1:]); sys.exit(7)"
    done = run(sys.executable, "-c", program, "--server", "a b", PYTHONPATH=str(tmp_path))
    assert (done.returncode, done.stdout.splitlines()[-2:]) == (
        7,
        ["theirs", "['--server', 'a b']"],
    )


def test_a_compiler_that_cannot_be_hooked_runs_as_it_is_and_says_so(tmp_path):
    (tmp_path / "triton.py").touch()
    done = run("--", sys.executable, "-c", "import triton", PYTHONPATH=str(tmp_path))
    assert done.returncode == 0 and "triton runs unhooked" in done.stderr


def test_a_missing_program_is_a_usage_error():
    done = run("--", "./no-such-program")
    assert done.returncode == 2 and "cannot run './no-such-program'" in done.stderr
