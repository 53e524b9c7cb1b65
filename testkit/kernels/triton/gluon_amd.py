"""Gluon kernels for AMD's matrix instructions."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from .case import Case

CASES = {}


def wmma_layout(version, instr_shape):
    """A transposed WMMA layout over 2x2 warps, for either constructor signature."""
    if "warp_bases" in gl.amd.AMDWMMALayout.__dataclass_fields__:
        return gl.amd.AMDWMMALayout(version, True, [[0, 1], [1, 0]], instr_shape=instr_shape)
    return gl.amd.AMDWMMALayout(version, True, [2, 2], instr_shape)


@gluon.jit
def _offsets(ROWS: gl.constexpr, COLS: gl.constexpr):
    return gl.arange(0, ROWS)[:, None] * COLS + gl.arange(0, COLS)[None, :]


@gluon.jit
def _load_tile(ptr, ROWS: gl.constexpr, COLS: gl.constexpr, LAYOUT: gl.constexpr):
    return gl.set_auto_layout(gl.load(ptr + _offsets(ROWS, COLS)), LAYOUT)


@gluon.jit
def gluon_wmma(a, b, c, TILE: gl.constexpr, MMA: gl.constexpr, K_WIDTH: gl.constexpr):
    rows: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0])
    x = gl.convert_layout(_load_tile(a, TILE, TILE, rows), gl.DotOperandLayout(0, MMA, K_WIDTH))
    w = gl.convert_layout(_load_tile(b, TILE, TILE, rows), gl.DotOperandLayout(1, MMA, K_WIDTH))
    acc = gl.zeros([TILE, TILE], gl.float32, MMA)
    if MMA.version == 1:
        acc = gl.amd.rdna3.wmma(x, w, acc)
    elif MMA.version == 2:
        acc = gl.amd.rdna4.wmma(x, w, acc)
    else:
        acc = gl.amd.gfx1250.wmma(x, w, acc)
    gl.store(c + gl.set_auto_layout(_offsets(TILE, TILE), MMA), acc)


for _version, _target, _k, _width in [
    (1, "gfx1100", 16, 16),
    (2, "gfx1200", 16, 8),
    (3, "gfx1250", 32, 8),
]:
    CASES[f"gluon_wmma_v{_version}"] = Case(
        gluon_wmma,
        "*fp16 *fp16 *fp32",
        {"TILE": 64, "MMA": wmma_layout(_version, [16, 16, _k]), "K_WIDTH": _width},
        target=_target,
    )


@gluon.jit
def gluon_wmma_scaled(
    a, sa, b, sb, c, TILE: gl.constexpr, K: gl.constexpr, MMA: gl.constexpr, PACKED: gl.constexpr
):
    lhs: gl.constexpr = gl.DotOperandLayout(0, MMA, 16)
    rhs: gl.constexpr = gl.DotOperandLayout(1, PACKED, 16)
    xs = _load_tile(sa, TILE, K // 32, gl.amd.gfx1250.get_wmma_scale_layout(lhs, [TILE, K // 32]))
    ws = _load_tile(sb, TILE, K // 32, gl.amd.gfx1250.get_wmma_scale_layout(rhs, [TILE, K // 32]))
    x, w = _load_tile(a, TILE, K, lhs), _load_tile(b, K // 2, TILE, rhs)
    acc = gl.amd.gfx1250.wmma_scaled(
        x, xs, "e4m3", w, ws, "e2m1", gl.zeros([TILE, TILE], gl.float32, MMA)
    )
    gl.store(c + gl.set_auto_layout(_offsets(TILE, TILE), MMA), acc)


CASES["gluon_wmma_scaled"] = Case(
    gluon_wmma_scaled,
    "*fp8e4nv *u8 *u8 *u8 *fp32",
    {
        "TILE": 64,
        "K": 128,
        "MMA": wmma_layout(3, [16, 16, 128]),
        "PACKED": wmma_layout(3, [16, 16, 64]),
    },
    target="gfx1250",
)


@gluon.jit
def gluon_mfma_scaled(a, sa, b, sb, c, TILE: gl.constexpr, K: gl.constexpr):
    mma: gl.constexpr = gl.amd.AMDMFMALayout(4, [16, 16, 128], True, [2, 2])
    lhs: gl.constexpr = gl.DotOperandLayout(0, mma, 16)
    rhs: gl.constexpr = gl.DotOperandLayout(1, mma, 16)
    xs = _load_tile(sa, TILE, K // 32, gl.amd.cdna4.get_mfma_scale_layout(lhs, [TILE, K // 32]))
    ws = _load_tile(sb, TILE, K // 32, gl.amd.cdna4.get_mfma_scale_layout(rhs, [TILE, K // 32]))
    x, w = _load_tile(a, TILE, K, lhs), _load_tile(b, K // 2, TILE, rhs)
    acc = gl.amd.cdna4.mfma_scaled(
        x, xs, "e5m2", w, ws, "e2m1", gl.zeros([TILE, TILE], gl.float32, mma)
    )
    gl.store(c + gl.set_auto_layout(_offsets(TILE, TILE), mma), acc)


CASES["gluon_mfma_scaled"] = Case(
    gluon_mfma_scaled, "*fp8e5 *u8 *u8 *u8 *fp32", {"TILE": 64, "K": 128}, target="gfx950"
)
