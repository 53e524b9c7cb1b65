"""What a kernel prints, asserts or assembles, and where its file lies, may look like MLIR."""

import pytest
import triton
import triton.language as tl

from testkit.kernels.triton import Case
from testkit.kernels.triton.lowering import context, lowered
from tilesat.clients import Client, InputError
from tilesat.encoders import dialects
from tilesat.encoders.triton import bridge

TEXT = (
    '#blocked #mma #gluon.x #ttg.y ttg.target // \\" triton_gpu.z "tt.func"( loc("a":1:2) '
    "#ttg.amd_wmma<{ctaLayout = {}}> tt.dot %a, %b, %c : a * b -> tensor<c> loc(d) \\"
)
PRINTED = TEXT.replace("\\", "\\\\").replace('"', "\\22")


@triton.jit
def talkative(x, y, TEXT: tl.constexpr, CODE: tl.constexpr):
    r, c = tl.arange(0, 4), tl.arange(0, 256)
    tl.device_print(TEXT, tl.program_id(0))
    tl.device_assert(tl.program_id(0) < 9, TEXT)
    tile = tl.load(x + r[:, None] * 256 + c[None, :]).to(tl.float32)
    tile = tl.inline_asm_elementwise(CODE, "=r,r", [tile], tl.float32, True, 1)
    tl.store(y + c, tl.sum(tile, 0))


class Debugged(Case):
    @property
    def options(self):
        return super().options | {"debug": True, "sanitize_overflow": False}


CASE = Debugged(talkative, "*fp16 *fp32", {"TEXT": TEXT, "CODE": f"mov.b32 $0, $1; // {TEXT}"})


@pytest.mark.parametrize("stage", ["hook", "ttgir", "ttir"])
def test_every_string_comes_back_as_it_was(stage):
    module = lowered(CASE) if stage == "hook" else CASE.compile().asm[stage]
    module = module.replace("test_strings.py", f"{PRINTED}/kernel.py")
    result = Client().solve(module, "sm_90a", cache=False)
    assert result.cost < result.baseline_cost, "a Triton kernel's layouts are free"
    lines = [line for line in result.module.splitlines() if PRINTED in line]
    for holder in ('"tt.print"', '"tt.assert"', '"tt.elementwise_inline_asm"', "/kernel.py"):
        assert any(holder in line for line in lines), holder
    assert result.module.count("#mma") == result.module.count(PRINTED)


def test_triton_reads_text_under_a_python_that_has_no_memfd_create(monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)
    assert PRINTED in str(bridge.load(lowered(CASE), context()))


def test_wmma_is_completed_only_in_the_code():
    layout = "#ttg.amd_wmma<{version = 2, ctaLayout = {}}>"
    code, string = bridge.readable(f'#mma = {layout}\n"{layout}"').split("\n")
    assert ("warp = []" in code, string) == (True, f'"{layout}"')


def test_a_string_does_not_name_the_compiler():
    module = '"tpu.log"() {tag = "tt.func llvm.func ttg.num-warps"} : () -> () // tt.func'
    assert dialects.detect(module) == "mosaic_tpu"
    dialects.refuse_if_lowered(module)
    with pytest.raises(InputError, match="already lowered"):
        dialects.refuse_if_lowered('module attributes {"ttg.num-warps" = 4} { llvm.func @f() }')
