import os
import subprocess
import sys
from pathlib import Path

import httpx

from testkit.harness.farm import until
from testkit.harness.servers import run_tilesat
from tilesat.clients import startup
from tilesat.clients.cli.unhooked import watching
from tilesat.clients.summary import summary
from tilesat.service.reports import RunReport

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


def test_a_sitecustomize_that_hands_over_runs_once_and_so_does_the_one_behind_it(tmp_path):
    agent = """
import importlib.machinery, importlib.util, os, sys
print("agent")
rest = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", rest)
hidden.loader.exec_module(importlib.util.module_from_spec(hidden))
"""
    for name, text in (("agent", agent), ("site", "print('site')")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "sitecustomize.py").write_text(text)
    script = f'PYTHONPATH=$PYTHONPATH:{tmp_path}/agent:{tmp_path}/site "$0" -c ""'
    assert run("sh", "-c", script, sys.executable).stdout.split() == ["agent", "site"]


def test_a_python_that_has_a_compiler_and_no_hook_is_named(tmp_path):
    (tmp_path / "train.py").write_text("import sys, triton; print(flush=True); sys.stdin.read()")
    paths = {"hooked": startup.__path__[0], "passed": "."}
    children = [
        subprocess.Popen(
            [sys.executable, "train.py", name, "--token", "s3cret"],
            env=os.environ | {"PYTHONPATH": path, "TILESAT_RUN": '{"on_error": "raise"}'},
            cwd=tmp_path,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        for name, path in paths.items()
    ]
    with children[0], children[1]:
        for child in children:
            child.stdout.readline()
        with watching() as found:
            until(lambda: any("train.py" in line for line in list(found)))
    (line,) = [line for line in found if "train.py" in line]
    assert line.endswith("passed --token ***")
    assert f"ran unhooked: {line}" in summary(RunReport(), [line])
