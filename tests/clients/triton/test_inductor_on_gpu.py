"""`torch.compile` under the hook, on a GPU."""

import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(
        not (find_spec("torch") and shutil.which("nvidia-smi")), reason="needs a GPU"
    ),
]

TORCH_COMPILE = """
import sys
from tilesat.clients import triton
hook = triton.install(on_error="raise") if sys.argv[1] != "stock" else None
import torch
from torch._inductor.async_compile import AsyncCompile

def f(x, w):
    y = torch.nn.functional.rms_norm(x, (256,), w)
    return y.softmax(1), y.t().contiguous()

if sys.argv[1] == "workers":
    AsyncCompile.warm_pool()
    AsyncCompile.wakeup()
    AsyncCompile.wait_pool_ready()
    assert AsyncCompile.use_process_pool()
x, w = torch.randn(512, 256, device="cuda"), torch.randn(256, device="cuda")
torch.testing.assert_close(torch.compile(f)(x, w), f(x, w), atol=1e-4, rtol=1e-4)
print(len(hook.results) if hook else 0)
"""


@pytest.mark.parametrize(("threads", "runs"), [(1, ["stock", "hooked"]), (2, ["workers"])])
def test_torch_compile_is_solved_in_workers_and_over_warm_caches(
    threads, runs, tmp_path, monkeypatch
):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    monkeypatch.setenv("TORCHINDUCTOR_COMPILE_THREADS", str(threads))
    for run in runs:
        done = subprocess.run(
            [sys.executable, "-c", TORCH_COMPILE, run], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr[-3000:]
    assert int(done.stdout.split()[-1]) > 0
