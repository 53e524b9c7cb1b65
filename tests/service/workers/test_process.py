"""Workers inside someone else's program and folder."""

import os
import subprocess
import sys
from pathlib import Path

from testkit.inputs.small_modules import squares

PROGRAM = """
import multiprocessing, os, sys
from tilesat.clients import Client

def solve():
    before = dict(os.environ)
    with Client(workers=1) as client:
        print(client.solve(sys.argv[1], cache=False).status, os.environ == before, flush=True)

daemon = multiprocessing.get_context("fork").Process(target=solve, daemon=True)
daemon.start(), daemon.join()
"""


def test_a_daemon_with_no_guard_on_its_script_solves_and_keeps_its_environment(tmp_path):
    (script := tmp_path / "program.py").write_text(PROGRAM)
    env = {name: value for name, value in os.environ.items() if name != "OPENBLAS_NUM_THREADS"}
    done = subprocess.run([sys.executable, script, squares()], env=env, capture_output=True)
    assert done.stdout == b"optimal True\n", done.stderr


def test_python_files_beside_the_kernels_are_never_run(tmp_path):
    for name in (*sys.stdlib_module_names, "numpy", "z3", "jaxlib", "tilesat", "sitecustomize"):
        (tmp_path / f"{name}.py").write_text("open('was_run', 'w')")
    (tmp_path / "k.mlir").write_text(squares())
    command = Path(sys.executable).with_name("tilesat"), "solve", "k.mlir", "--no-cache"
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert (done.returncode, (tmp_path / "was_run").exists()) == (0, False), done.stderr


def test_a_worker_leaves_out_the_working_folder_that_its_parent_has(tmp_path):
    (tmp_path / "z3.py").write_text("open('was_run', 'w')")
    program = (
        "import sys, tilesat.clients as c; c.Client(workers=1).solve(sys.argv[1], cache=False)"
    )
    subprocess.run([sys.executable, "-c", program, squares()], cwd=tmp_path, check=True)
    assert not (tmp_path / "was_run").exists()
