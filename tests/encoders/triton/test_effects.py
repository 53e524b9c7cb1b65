import re

import pytest
import triton
import triton.language as tl

from testkit.kernels.triton.case import Case
from testkit.kernels.triton.lowering import lowered
from testkit.kernels.triton.races import NEIGHBOURS
from tilesat.clients import Client
from tilesat.encoders.triton import bridge


def layouts(case, op):
    """Those of the op's result, over stock's answer and every alternative."""
    answers = Client().solve(lowered(case), alternatives=4).alternatives
    assert len(answers) > 1
    return {
        re.search(rf'"tt.{op}".*?-> (tensor<4x256.*?>>)', module, re.DOTALL)[1]
        for module in [bridge.inline_aliases(lowered(case)), *[a.module for a in answers]]
    }


@triton.jit
def assembled(x, y, TEXT: tl.constexpr, PURE: tl.constexpr):
    r, c = tl.arange(0, 4), tl.arange(0, 256)
    tile = tl.load(x + r[:, None] * 256 + c[None, :]).to(tl.float32)
    tile = tl.inline_asm_elementwise(TEXT, "=r,r", [tile], tl.float32, PURE, 1)
    tl.store(y + c, tl.sum(tile, 0))


def moves(text, pure=True):
    case = Case(assembled, "*fp16 *fp32", {"TEXT": text, "PURE": pure})
    return len(layouts(case, "elementwise_inline_asm")) > 1


@pytest.mark.parametrize(
    "text",
    [
        "v_mov_b32_dpp $0, $1 row_shr:1",
        "v_add_f32 $0, $1, $1 row_shr:1",
        "ds_bpermute_b32 $0, $1, $1",
        "v_readfirstlane_b32 $0, $1",
        "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {$0}, [$1];",
        "movmatrix.sync.aligned.m8n8.trans.b16 $0, $1;",
        "add.f32 $0, $1, $1; shfl.sync.bfly.b32 $0, $0, 1, 31, -1;",
        "mov.u32 $0, %laneid;",
        "an_instruction_of_next_year $0, $1;",
    ],
)
def test_assembly_that_is_not_known_to_be_harmless_keeps_its_layout(text):
    assert not moves(text)


@pytest.mark.parametrize(
    "text",
    [
        "tanh.approx.f32 $0, $1;",
        "{\n\t.reg .f32 t; // a square\n\tmul.f32 t, $1, $1;\n\tex2.approx.ftz.f32 $0, t;\n}",
        "v_exp_f32 $0, $1",
    ],
)
def test_plain_arithmetic_may_move_unless_it_is_marked_impure(text):
    assert moves(text)
    assert not moves(text, pure=False)


def test_an_impure_function_keeps_its_layout():
    assert len(layouts(NEIGHBOURS, "extern_elementwise")) == 1


@triton.jit
def swap(a, b):
    return b, a


@triton.jit
def packed(x, y):
    r, c = tl.arange(0, 4), tl.arange(0, 256)
    tile = tl.load(x + r[:, None] * 256 + c[None, :]).to(tl.float32)
    (tile,) = tl.map_elementwise(swap, tile, pack=2)
    tl.store(y + c, tl.sum(tile, 0))


def test_a_packed_map_keeps_its_layout():
    assert len(layouts(Case(packed, "*fp16 *fp32", {}), "map_elementwise")) == 1
