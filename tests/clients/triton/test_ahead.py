"""What the hook learns by assembling an answer, beside what the assembler itself says."""

import re
import subprocess
from unittest import mock

import pytest
import triton
import triton.language as tl
from triton import knobs
from triton.backends.nvidia.compiler import CUDABackend
from triton.language.extra import libdevice

from testkit.kernels.triton import CASES, Case
from testkit.kernels.triton.case import TARGETS
from tilesat.clients import triton as tilesat
from tilesat.clients.triton.ahead import Build

pytestmark = pytest.mark.usefixtures("cold_cache")


@triton.jit
def summed_sines(x, y, WIDTH: tl.constexpr):
    rows, columns = tl.arange(0, 4), tl.arange(0, WIDTH)
    tile = tl.load(x + rows[:, None] * WIDTH + columns[None, :]).to(tl.float32)
    tl.store(y + columns, libdevice.sin(tl.sum(tile, 0)))


@pytest.mark.parametrize(("width", "spills"), [(256, False), (8192, True)])
def test_spills_are_told_from_a_sines_scratch(width, spills, tmp_path):
    source = Case(summed_sines, "*fp16 *fp32", {"WIDTH": width}).source()
    kernel = triton.compile(source, target=TARGETS["sm_90"], options={"maxnreg": 32})
    (ptx := tmp_path / "kernel.ptx").write_text(kernel.asm["ptx"])
    command = [knobs.nvidia.ptxas.path, "-v", "--gpu-name=sm_90a", ptx, "-o", tmp_path / "cubin"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    frame, stored = map(int, re.search(r"(\d+) bytes stack frame, (\d+) bytes", log).groups())
    assert frame > 0 and (stored > 0) == spills
    build = Build(kernel.asm["ptx"], {"cubin": lambda *_: kernel.asm["cubin"]}, {"shared": 0})
    assert (build.finished().spilled > 0) == spills


def test_an_answer_that_does_not_spill_is_assembled_once(monkeypatch):
    built, build = [], Build.__init__
    monkeypatch.setattr(Build, "__init__", lambda *given: built.append(build(*given)))
    with tilesat.install(on_error="raise") as hook:
        Case(summed_sines, "*fp16 *fp32", {"WIDTH": 256}).compile()
    assert [kernel.outcome for kernel in hook.report().kernels] == ["changed"]
    assert len(built) == 1


def test_stock_is_not_assembled_where_ours_takes_no_more_shared_memory():
    def spy(owner, name):
        return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))

    with (
        spy(CUDABackend, "make_llir") as lowered,
        spy(CUDABackend, "make_cubin") as assembled,
        tilesat.install(on_error="raise") as hook,
    ):
        CASES["dot_scaled"].compile()
    assert [kernel.outcome for kernel in hook.report().kernels] == ["changed"]
    assert (lowered.call_count, assembled.call_count) == (2, 1)
