"""One Gluon matmul, with no layout spelled out, compiled for five AMD chips. Needs no GPU.

    python examples/amd_matmul.py

`matmul` leaves every layout to the Triton hook. `staged_matmul` manages LDS itself, with layouts
from `matmul_layouts`. Both expect sizes that are multiples of the block's.
"""

import re

import triton
from triton.backends.compiler import GPUTarget
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon._runtime import GluonASTSource

import tilesat.clients.triton
from tilesat.clients.gluon import dot, matmul_layouts

LANES = {"gfx942": 64, "gfx950": 64, "gfx1100": 32, "gfx1200": 32, "gfx1250": 32}
BLOCK = {"BM": 128, "BN": 128, "BK": 64}


@gluon.jit
def tile(base, row, column, stride, ROWS: gl.constexpr, COLUMNS: gl.constexpr):
    rows, columns = row + gl.arange(0, ROWS), column + gl.arange(0, COLUMNS)
    return base + rows[:, None] * stride + columns[None, :]


@gluon.jit
def matmul(a, b, c, n, k, BM: gl.constexpr, BN: gl.constexpr, BK: gl.constexpr):
    row, column = gl.program_id(0) * BM, gl.program_id(1) * BN
    acc = gl.zeros([BM, BN], gl.float32)
    for step in range(0, k, BK):
        x = gl.load(tile(a, row, step, k, BM, BK))
        w = gl.load(tile(b, step, column, n, BK, BN))
        acc = dot(x, w, acc)
    gl.store(tile(c, row, column, n, BM, BN), acc)


@gluon.jit
def staged_matmul(
    a, b, c, n, k, BM: gl.constexpr, BN: gl.constexpr, BK: gl.constexpr, L: gl.constexpr
):
    row, column = gl.program_id(0) * BM, gl.program_id(1) * BN
    xs = gl.allocate_shared_memory(gl.float16, [BM, BK], L.a_shared)
    ws = gl.allocate_shared_memory(gl.float16, [BK, BN], L.b_shared)
    acc = gl.full([BM, BN], 0, gl.float32, L.acc)
    for step in range(0, k, BK):
        xs.store(gl.load(gl.set_auto_layout(tile(a, row, step, k, BM, BK), L.a_load)))
        ws.store(gl.load(gl.set_auto_layout(tile(b, step, column, n, BK, BN), L.b_load)))
        acc = dot(xs.load(L.a), ws.load(L.b), acc)
    gl.store(gl.set_auto_layout(tile(c, row, column, n, BM, BN), L.acc), acc)


def compile_for(chip, kernel, **constexprs):
    signature = {"a": "*fp16", "b": "*fp16", "c": "*fp32", "n": "i32", "k": "i32"}
    aligned = {(position,): [["tt.divisibility", 16]] for position in range(len(signature))}
    signature |= dict.fromkeys(constexprs, "constexpr")
    source = GluonASTSource(kernel, signature, constexprs, aligned)
    return triton.compile(source, target=GPUTarget("hip", chip, LANES[chip]))


def report(chip, compiled):
    assembly = compiled.asm["amdgcn"]
    instruction = re.search(r"v_(mfma|wmma)\w+", assembly)[0]
    lds = len(re.findall(r"\bds_\w+", assembly))
    size = len(compiled.asm["hsaco"])
    print(f"{chip:8}{compiled.name:15}{instruction:28}{lds:3} LDS instructions {size:7,} bytes")


if __name__ == "__main__":
    for chip in LANES:
        with tilesat.clients.triton.install(on_error="raise"):
            report(chip, compile_for(chip, matmul, **BLOCK))
        layouts = matmul_layouts(chip, tuple(BLOCK.values()), gl.float16)
        report(chip, compile_for(chip, staged_matmul, **BLOCK, L=layouts))
