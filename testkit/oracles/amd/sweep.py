"""Compares our AMD layouts with Triton's own, over a seeded sweep.

Run as `python -m amd_oracle.sweep SEED COUNT`, in its own process: a bad question aborts Triton.
Prints, as JSON, how many of each kind it compared, and those that differ.
"""

import collections
import json
import math
import random
import re
import sys
import tempfile
from dataclasses import replace

import triton
from triton._C.libtriton import amd, gluon_ir, ir
from triton.experimental.gluon import language as gl

from tilesat.encoders.triton.amd.chips import SCALED, chip
from tilesat.encoders.triton.amd.layouts import Mfma, Wmma

COUNTED = "warps_per_cta" in gl.amd.AMDWMMALayout.__dataclass_fields__
CHIPS = [
    chip(name)
    for name in ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1200", "gfx1250", "gfx1250"]
]
K_WIDTHS = {"WMMA1": [8, 16], "WMMA2": [4, 8, 16], "WMMA3": [2, 8, 16]}
LEVELS = {"register": "reg", "lane": "lane", "warp": "warp", "block": "block"}


class Oracle:
    def __init__(self):
        self.context = ir.context()
        ir.load_dialects(self.context)
        amd.load_dialects(self.context)
        self.builder = gluon_ir.GluonOpBuilder(self.context)
        self.compared, self.differences = collections.Counter(), []

    def read(self, text, shape, parent):
        """The Gluon layout that Triton reads from our text, which it must print as we do."""
        kind = f"tensor<{'x'.join(map(str, shape))}xf32, {text}>"
        with tempfile.NamedTemporaryFile("w", suffix=".mlir") as file:
            file.write(
                f'module attributes {{"ttg.num-warps" = {math.prod(parent.warps)} : i32, '
                f'"ttg.threads-per-warp" = {parent.lanes} : i32, ttg.target = "hip:gfx1250", '
                f'"ttg.num-ctas" = {1 << len(parent.blocks)} : i32}} '
                f"{{ tt.func @f(%a: {kind}) {{ tt.return }} }}"
            )
            file.flush()
            self.module = ir.parse_mlir_module(file.name, self.context)
        blocks = []
        self.module.walk(lambda op: op.get_name() == "tt.return" and blocks.append(op.get_block()))
        self.builder.set_insertion_point_to_start(blocks[0])
        value = self.module.get_function("f").args(0)
        # Triton 3.9 leaves out two fields that it needs to read the layout back.
        if str(value.get_type()) != re.sub(r", rank = 3|(, )?warp = \[\]", "", kind):
            self.differences.append([kind, str(value.get_type())])
        return self.builder.get_gluon_layout_from_tensor(value)

    def linear(self, layout, shape):
        return self.builder.to_linear_layout(layout._to_ir(self.builder), list(shape))

    def compare(self, kind, about, ours, theirs):
        self.compared[kind] += 1
        mine = {level: [list(basis) for basis in ours.bases(level)] for level in LEVELS}
        tritons = {level: getattr(theirs, f"{name}_bases") for level, name in LEVELS.items()}
        if mine != tritons:
            self.differences.append([kind, repr(about), ours.shape, mine, tritons])


def accumulator(rng):
    target = rng.choice(CHIPS)
    instruction = rng.choice(target.instructions)
    if rng.random() < 0.4:
        instruction = rng.choice([i for i in target.instructions if i.a == SCALED] or [instruction])
    m, n, k = instruction.shape
    if COUNTED and target.core == "WMMA":
        m = 16
    rank = rng.choice([2, 2, 2, 3])
    warps = tuple(rng.choice([1, 2, 4]) for _ in range(rank))
    tiles = (1,) * (rank - 2) + tuple(rng.choice([1, 1, 2]) for _ in range(2))
    transposed = (m, n) == (64, 4) or rng.random() < 0.5
    if target.core == "MFMA":
        bits = 64 if instruction.accumulator == "f64" else 32
        return Mfma(target.version, (m, n, k), transposed, warps, tiles, bits), instruction
    blocks = rng.choice([(), (), ((0, 1),), ((1, 0), (0, 1))])
    blocks = blocks if (target.version, rank) == (3, 2) else ()
    layout = Wmma.of_grid(
        target.version, (m, n, k), transposed, warps, tiles, blocks, counted=COUNTED
    )
    if not COUNTED and rng.random() < 0.5:
        layout = replace(layout, warp_bases=layout.warp_bases[::-1])
    return layout, instruction


def sweep(seed, count):
    rng, oracle = random.Random(seed), Oracle()
    for _ in range(count):
        ours, instruction = accumulator(rng)
        kind = f"{ours.core}{ours.version}"
        batch = [rng.choice([1, 2, 8])] * (ours.rank - 2)
        m, n = (rng.choice([1, 16, 32, 64, 128, 256, 512]) for _ in range(2))
        k = rng.choice([8, 16, 32, 64, 128, 256, 512])
        shape = (*batch, m, n)
        theirs = oracle.read(ours.text(), shape, ours)
        oracle.compare(kind, ours, ours.linear(shape), oracle.linear(theirs, shape))
        widths = K_WIDTHS.get(kind, [1, 2, 4, 8, 16, 32])
        for index, shape in enumerate([(*batch, m, k), (*batch, k, n)]):
            k_width = rng.choice(widths)
            operand = gl.DotOperandLayout(index, theirs, k_width)
            about = ours, index, k_width
            mine = ours.operand(index, k_width, shape)
            oracle.compare(f"{kind} operand", about, mine, oracle.linear(operand, shape))
            if instruction.a != SCALED or (batch and (COUNTED or ours.core == "MFMA")):
                continue
            blocks = [32] if COUNTED or ours.core == "MFMA" else [32, 16]
            block, shape = rng.choice(blocks), (*batch, (m, n)[index], max(k // 32, 1))
            derive = gl.amd.cdna4.get_mfma_scale_layout
            if ours.core == "WMMA":
                derive = gl.amd.gfx1250.get_wmma_scale_layout
            scale = derive(operand, list(shape), *([] if block == 32 else [block]))
            oracle.compare(f"{kind} scale", (*about, block), ours.scale(index, shape, block), scale)
    return oracle


if __name__ == "__main__":
    done = sweep(*map(int, sys.argv[1:]))
    print(json.dumps([triton.__version__, done.compared, done.differences]))
