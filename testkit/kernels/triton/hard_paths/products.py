"""wgmma on buffers in any layout, and dots of types that may have no instruction."""

import re

from .draft import AUTO, BITS, dtype


def _result(kind):
    return {"i8": "i32", "fp64": "fp64"}.get(kind, "fp32")


def operand_buffer(draft, kind, shape, cluster=""):
    """A tile in shared memory for a matrix unit to read, at times through a transposed view."""
    is_turned, bits = draft.chance(0.25), BITS[kind]
    if is_turned:
        shape, cluster = shape[::-1], re.sub(r"\[(\d), (\d)\]", r"[\2, \1]", cluster)
    transposed, swizzle = draft.chance(0.35), draft.pick(0, 32, 64, 64, 128, 128)
    if draft.chance(0.85):
        swizzle = min(swizzle, max(shape[not transposed] * bits // 8, 32))
    shared = f"gl.NVMMASharedLayout({swizzle}, {bits}, 2, {transposed}{cluster})"
    if draft.chance(0.04):
        fields = (
            128 // bits,
            draft.pick(1, 2, 4),
            draft.pick(1, 2, 4, 8),
            draft.pick([1, 0], [0, 1]),
        )
        shared = f"gl.SwizzledSharedLayout({', '.join(map(str, fields))}{cluster})"
    tile = draft.loaded(kind, shape, draft.maybe_open(draft.blocked(shape, cluster)))
    buffer = f"gl.allocate_shared_memory({dtype(kind)}, {list(shape)}, {shared}, {tile})"
    return draft.define(buffer + ".permute((1, 0))" * is_turned)


def wgmma(draft):
    draft.launch(
        *["sm_90"] * 30, "sm_80", "sm_100", warps=(*[4, 8] * 12, 16, 2), blocks=(1, 1, 1, 2)
    )
    draft.imports.append("from triton.experimental.gluon.language.nvidia import hopper")
    kind = draft.pick("fp16", "fp16", "fp16", "bf16", "bf16", "fp32", "fp8e4nv", "i8")
    depth = 256 // BITS[kind]
    m, n, k = draft.pick(64, 64, 128), draft.pick(8, 16, 32, 64, 128), depth * draft.pick(1, 2, 4)
    along_m = min(draft.warps, draft.pick(4, 4, 4, 8, 8, 2))
    instruction = [16, draft.pick(n, n, n, 8, 16, 64), depth * draft.pick(*[1] * 15, 2)]
    warps = [along_m, draft.warps // along_m]
    split = draft.pick((0, 0), (1, 0), (1, 0), (0, 1))
    parts = [*split], [split[0], 0], [0, split[1]]
    clusters = [f", cga_layout={[part]}" * (draft.blocks > 1) for part in parts]
    clusters[2] = clusters[2] if draft.chance(0.85) else draft.cluster(2)
    mma = f"gl.NVMMADistributedLayout([3, 0], {warps}, {instruction}{clusters[0]})"
    if draft.chance(0.3):
        operand = f"gl.DotOperandLayout(0, {mma}, {32 // BITS[kind] * draft.pick(*[1] * 7, 2)})"
        a = draft.loaded(kind, (m, k), draft.maybe_open(operand))
    else:
        a = operand_buffer(draft, kind, (m, k), clusters[1])
    b, result = operand_buffer(draft, kind, (k, n), clusters[2]), _result(kind)
    total = draft.define(f"gl.zeros([{m}, {n}], {dtype(result)}, {draft.maybe_open(mma)})")
    draft.line("hopper.fence_async_shared()")
    waits = draft.chance(0.4)
    draft.line(f"{total} = hopper.warpgroup_mma({a}, {b}, {total}, is_async={waits})")
    if waits:
        draft.line(f"{total} = hopper.warpgroup_mma_wait(0, deps=[{total}])")
    draft.store(total, result, (m, n))


def dot(draft):
    draft.launch("sm_80", "sm_90", "sm_100", "gfx950", blocks=(1, 1, 1, 2))
    draft.imports.append("from tilesat.clients.gluon import dot")
    kind = draft.pick("fp16", "bf16", "fp32", "fp32", "fp64", "i8", "i32")
    m, n, k = (draft.pick(*sizes) for sizes in ((2, 16, 32), (4, 16, 32), (4, 16, 32, 32)))
    cluster = draft.cluster(2)
    fma = draft.blocked((m, n), cluster)
    if draft.chance(0.5):
        layouts = [draft.blocked(shape, cluster) for shape in ((m, k), (k, n))]
    else:
        layouts = [f"gl.DotOperandLayout({index}, {fma}, 0)" for index in (0, 1)]
    a, b = map(draft.loaded, (kind, kind), ((m, k), (k, n)), map(draft.maybe_open, layouts))
    result, layout = "i32" if kind[0] == "i" else _result(kind), draft.maybe_open(fma)
    start = "None" if layout == AUTO else f"gl.zeros([{m}, {n}], {dtype(result)}, {layout})"
    draft.store(draft.define(f"dot({a}, {b}, {start})"), result, (m, n))


FAMILIES = (wgmma, dot)
