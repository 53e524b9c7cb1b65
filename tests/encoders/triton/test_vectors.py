"""The loads and stores that the model counts, beside those that Triton and ptxas make."""

import re
import subprocess

import pytest
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from testkit.kernels.triton import CASES, Case, served
from testkit.kernels.triton.lowering import context, lowered
from testkit.oracles.vectors import compared
from tilesat.clients import Client
from tilesat.encoders.encoding import Wishes
from tilesat.encoders.ir.source import Limits
from tilesat.encoders.triton import bridge, encoder
from tilesat.encoders.triton.costs import total_work


@triton.jit
def recast(cache, out):
    at = tl.program_id(0) * 2048 + tl.arange(0, 2048)
    tl.store(out + at, tl.load(cache.to(tl.pointer_type(tl.float16)) + at))


@triton.jit
def shifted(x, out):
    at = (tl.program_id(0) * 4096 >> 1) + tl.arange(0, 2048)
    tl.store(out + at, tl.load(x + at))


@gluon.jit
def copy(x, y, START: gl.constexpr):
    at = START + gl.arange(0, 2048, gl.BlockedLayout([8], [32], [4], [0]))
    gl.store(y + at, gl.load(x + at))


@gluon.jit
def in_partitions(x, y):
    gl.warp_specialize([(copy, (x, y, 0)), (copy, (x, y, 2048))], [4], [80])


WIDE = {
    "recast": Case(recast, "*u8 *fp16", {}),
    "shifted": Case(shifted, "*fp16 *fp16", {}),
    "in_partitions": Case(in_partitions, "*fp16 *fp16", {}),
}
KERNELS = WIDE | {name: CASES[name] for name in ("matmul_gelu", "rope", "layernorm_bwd", "gather")}
KERNELS |= {"int4": served.int4_case(), "scores": served.scores_case(), "latent": served.LATENT}


@pytest.mark.parametrize("name", KERNELS)
def test_each_access_has_the_width_that_triton_emits(name):
    compiled = KERNELS[name].compile()
    module = bridge.generic_form(bridge.load(compiled.asm["ttgir"], context()))
    widths = compared(module, compiled.asm["ptx"]).values()
    assert len(widths) >= 2 and all(ours == theirs for ours, theirs in widths)
    assert name not in WIDE or all(ours == {16} for ours, _ in widths)


@gluon.jit
def in_fours(x, y, n, MASKED: gl.constexpr, RUN: gl.constexpr):
    at = gl.arange(0, 1024, gl.BlockedLayout([RUN], [32], [4], [0]))
    found = gl.load(x + at // 4 * 3, at < n) if MASKED else gl.load(x + at // 4 * 3)
    gl.store(y + at, found * at)


@pytest.mark.parametrize(("masked", "run"), [(False, 1), (False, 2), (False, 8), (True, 8)])
def test_a_thread_pays_once_for_one_address_just_where_ptxas_merges_its_loads(
    masked, run, tmp_path
):
    case = Case(in_fours, "*fp32 *fp32 i32", {"MASKED": masked, "RUN": run})
    (cubin := tmp_path / "cubin").write_bytes(case.compile().asm["cubin"])
    command = [triton.knobs.nvidia.cuobjdump.path, "-sass", cubin]
    code = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    graph = encoder.parse(lowered(case), "m", None).graph(Limits())
    encoding = encoder.encode(graph, Wishes(checking=True))
    loads = total_work(encoding.problem, encoding.stated()).loads
    assert loads == len(re.findall(r"\bLDG\.", code)) == (8 if masked else 8 // min(run, 4))


def test_the_answer_for_packed_weights_keeps_equal_addresses_in_one_thread():
    def loads(module):
        return sum(c.cost for c in Client().check(module).charges if c.rule == "load")

    stock = lowered(served.int4_case())
    assert loads(Client().solve(stock).module) < 0.75 * loads(stock)
