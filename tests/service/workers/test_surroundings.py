"""Signals, forks, temporary folders and limits, as a build machine has them."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from testkit.harness.farm import Server, solving, until
from testkit.inputs.small_modules import slow, squares
from tilesat.clients import Client, InputError
from tilesat.clients import client as client_module
from tilesat.service.schemas import TimeLimits

ROOT = Path(__file__).parents[3]
TTIR = """tt.func public @k(%p: !tt.ptr<f32>) {{
  %a = tt.splat %p : !tt.ptr<f32> -> tensor<128x!tt.ptr<f32>>
  %v = tt.load %a : tensor<128x!tt.ptr<f32>>
  {}
  tt.store %a, %v : tensor<128x!tt.ptr<f32>>
  tt.return
}}"""


def run_python(script):
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout.split()


def test_ctrl_c_inside_z3_is_raised_and_nothing_is_cached():
    script = """
import os, signal, threading, z3
from testkit.inputs.small_modules import tangled
from tilesat.clients import Client
checks, check = [], z3.Optimize.check
def interrupted(*arguments):
    checks.append(threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start())
    return check(*arguments)
z3.Optimize.check = interrupted
for _ in range(2):
    try:
        Client().solve(tangled("interrupted", 300), presolve=False)
    except KeyboardInterrupt:
        print(len(checks))
"""
    assert run_python(script) == ["1", "2"]


def test_a_fork_has_workers_of_its_own_and_its_writes_outlive_its_parents_connection():
    script = """
import gc, os
from testkit.inputs.small_modules import squares
from tilesat.clients import Client
pooled, plain = Client(workers=1), Client()
pooled.solve(squares("pooled")), plain.solve(squares("plain"))
(closed, closing), (opened, opening) = os.pipe(), os.pipe()
if not (child := os.fork()):
    pooled.solve(squares("in_the_child"), cache=False), pooled.close()
    plain.solve(squares("plain")), os.write(opening, b"."), os.read(closed, 1)
    plain.solve(squares("written_late"))
    os._exit(0)
os.read(opened, 1), pooled.close()
del pooled, plain
gc.collect(), os.write(closing, b".")
print(os.waitpid(child, 0)[1], Client().solve(squares("written_late")).cached)
"""
    assert run_python(script) == ["0", "True"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("surroundings")
    (temporary := folder / ("t" * 120)).mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(temporary))
        server = Server(folder, timeout_s=120, max_module_bytes=1 << 20, max_batch_bytes=3 << 20)
    with server:
        server.temporary = temporary
        yield server


def test_a_triton_file_that_runs_out_of_time_leaves_nothing_behind(server):
    def converters():
        commands = {pid: Path(f"/proc/{pid}/cmdline") for pid in server.family()}
        return [pid for pid, path in commands.items() if b".convert" in path.read_bytes()]

    with ThreadPoolExecutor() as threads:
        answer = threads.submit(server.solve, TTIR.format(""), target="sm_90a", timeout_s=3)
        (converter,) = until(converters)
        until(lambda: "libtriton" in Path(f"/proc/{converter}/maps").read_text())
        os.kill(converter, signal.SIGSTOP)
    assert answer.result()["status"] == "unknown"
    until(lambda: converter not in server.family())
    assert not list(server.temporary.iterdir())


def test_workers_need_no_temporary_folder_long_or_gone(server):
    shutil.rmtree(server.temporary)
    busy = solving(server)
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(server.solve, slow("replaced"))
        os.kill(busy()[1], signal.SIGKILL)
    assert answer.result()["status"] == "optimal"
    assert server.solve(TTIR.format(""), target="sm_90a")["module"]


def test_ttir_that_triton_cannot_lower_is_no_parse_error():
    cast = '%s = "builtin.unrealized_conversion_cast"(%v) : (tensor<128xf32>) -> f32'
    with pytest.raises(InputError, match="cannot lower") as raised:
        Client().solve(TTIR.format(f"{cast}\ntt.store %p, %s : !tt.ptr<f32>"), "sm_90a")
    assert raised.value.code == "invalid_module"


def test_the_client_waits_as_long_as_the_server_allows(server, monkeypatch):
    monkeypatch.setattr(client_module, "PATIENCE_S", 0.2)
    client = Client(server.url)
    client._remote._limits = TimeLimits(timeout_s=0.01)
    assert client.solve(slow("outwaited")).status == "optimal"
    assert client.solve(slow("outwaited")).cached


def test_a_batch_has_a_limit_of_its_own_and_refuses_half_a_surrogate_pair(server):
    def post(body):
        headers = {"content-type": "application/json"}
        return server.http.post("/v1/batches", content=body, headers=headers)

    def batch(count):
        padded = json.dumps({"module": f"// {'x' * 500_000}\n{squares()}"})
        return f'{{"requests": [{", ".join([padded] * count)}]}}'

    assert post(batch(5)).status_code == 202
    assert post(batch(7)).json()["detail"].endswith(f"{3 << 20} bytes a batch")
    assert post(r'{"requests": [{"module": "\ud800"}]}').json()["code"] == "bad_request"
