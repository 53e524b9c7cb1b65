import os
from pathlib import Path

import pytest
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from tilesat.clients import triton as tilesat

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.device_count(), reason="no GPU")]


@triton.jit
def split_product(a, b, c, K, BM: tl.constexpr, BK: tl.constexpr, PARTS: tl.constexpr):
    row, total = tl.program_id(0) * BM, tl.zeros((BM, 128), tl.float32)
    for start in range(tl.program_id(1) * BK, K, PARTS * BK):
        total = tl.dot(a.load([row, start]), b.load([start, 0]), total)
    tl.atomic_add(c + (row + tl.arange(0, BM))[:, None] * 128 + tl.arange(0, 128)[None, :], total)


def set_blocks(named):
    named["a"].block_shape = [named["BM"], named["BK"]]
    named["b"].block_shape = [named["BK"], 128]


def open_files(process):
    return [os.path.realpath(file) for file in Path(f"/proc/{process}/fd").iterdir()]


def test_descriptors_and_resets_work_and_no_worker_opens_the_gpu(cold_cache):
    configs = [
        triton.Config({"BM": rows, "BK": depth, "PARTS": parts}, pre_hook=set_blocks)
        for rows in (64, 128)
        for depth in (32, 64, 256)
        for parts in (1, 8)
    ]
    a, b = (torch.randint(-2, 3, s, device="cuda").half() for s in ((2048, 8192), (8192, 128)))
    c = torch.ones(2048, 128, device="cuda")
    with tilesat.install(on_error="raise", tune=True, cache=False) as hook:
        kernel = triton.autotune(configs, ["K"], reset_to_zero=["c"])(split_product)
        descriptors = [TensorDescriptor.from_tensor(each, [16, 16]) for each in (a, b)]
        kernel[lambda named: (2048 // named["BM"], named["PARTS"])](*descriptors, c, 8192)
        workers = [
            child
            for thread in Path("/proc/self/task").iterdir()
            for child in (thread / "children").read_text().split()
        ]
        assert workers and not any("nvidia" in file for w in workers for file in open_files(w))
    assert torch.equal(c.double(), a.double() @ b.double())
    [report] = hook.report().kernels
    fates = {config.fate for config in report.configs}
    assert fates >= {"chosen", "does_not_fit", "predicted_slower"}
    assert kernel.best_config.kwargs["PARTS"] == 8
