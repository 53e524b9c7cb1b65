"""Asynchronous copies: NVIDIA's cp.async, and AMD's straight to LDS."""

from math import prod

from .draft import AUTO, BITS, RELEASE, dtype

_KINDS = ("i8", "fp8e4nv", "fp16", "fp16", "fp16", "bf16", "fp32", "fp32", "i32", "fp64")
_SIZES = {1: (2, 64, 256, 512, 2048), 2: (1, 4, 16, 32, 32, 64, 64, 128), 3: (2, 4, 16, 32)}
_MOST_ELEMENTS = 4096


def _tile(draft):
    """Its type, its shape, and its axes in global memory from the fastest on."""
    rank = draft.pick(1, 2, 2, 2, 2, 3)
    shape = [draft.pick(*_SIZES[rank]) for _ in range(rank)]
    # A wave cannot copy a tile that it does not fill.
    while draft.lanes > 32 and prod(shape) < 512 and draft.chance(0.85):
        shape[draft.random.randrange(rank)] *= 2
    while prod(shape) > _MOST_ELEMENTS:
        shape[draft.pick(*[axis for axis in range(rank) if shape[axis] > 2])] //= 2
    kind = draft.pick(*_KINDS)
    # No lane of gfx942 can copy 8 bytes.
    kind = "fp32" if (kind, draft.target) == ("fp64", "gfx942") and draft.chance(0.7) else kind
    return kind, shape, _mostly(draft, list(reversed(range(rank))))


def _mostly(draft, order):
    return draft.random.sample(order, len(order)) if draft.chance(0.15) else order


def _steps(shape, order):
    """The bases that count through a tile, along the axes in `order`."""
    bits = [(axis, bit) for axis in order for bit in range(shape[axis].bit_length() - 1)]
    return [[(a == axis) << bit for a in range(len(shape))] for axis, bit in bits]


def _shuffled(draft, bases):
    kept = draft.pick(0, 1, 2, 3, 3, 5, 7, 9, 9)
    return bases[:kept] + draft.random.sample(bases[kept:], len(bases[kept:]))


def _shared(draft, kind, shape, order, ways):
    """A layout, and the bases of its offsets before any swizzle."""
    way, bases, bits = draft.pick(*ways), _steps(shape, order), BITS[kind]
    if way == "nvmma" and len(shape) > 1 and order[0] in (0, len(shape) - 1):
        row = shape[order[0]] * bits // 8 * (prod(shape) // shape[order[0]] >= 8)
        swizzle = draft.pick(*[n for n in (0, 32, 64, 128, 128) if n <= row])
        return f"gl.NVMMASharedLayout({swizzle}, {bits}, {len(shape)}, {order[0] == 0})", bases
    if way == "padded" and bases:
        bases = _shuffled(draft, bases) if draft.chance(0.4) else bases
        interval = draft.pick(2, 32, 128, 256, 512, 512, 1024, 1024)
        pairs = [[interval, draft.pick(1, 2, 4, 8, 16, 16)]]
        pairs += [[2048, 16]] * draft.chance(0.2)
        return f"gl.PaddedSharedLayout({pairs}, {bases}, [], {shape})", bases
    if way == "linear" and len(bases) > 1:
        mixed = [*(bases := _shuffled(draft, bases))]
        if draft.chance(0.5):
            low, high = sorted(draft.random.sample(range(len(bases)), 2))
            mixed[high] = [a ^ b for a, b in zip(bases[low], bases[high], strict=True)]
        return f"gl.SharedLinearLayout({mixed})", bases
    fields = draft.pick(1, 2, 4, 8, 8, 16), draft.pick(1, 1, 2, 4), draft.pick(2, 4, 8, 16)
    vector, per_phase, phases = fields if way == "swizzled" else (1, 1, 1)
    return f"gl.SwizzledSharedLayout({vector}, {per_phase}, {phases}, {order})", bases


def _buffer(draft, kind, shape, order, ways):
    """A whole buffer or a view of one, and the bases of its offsets."""
    view, whole, suffix = draft.pick(*["whole"] * 6, "index", "index", "slice", "turn"), shape, ""
    order, axis = _mostly(draft, order), draft.random.randrange(len(shape))
    if view == "slice":
        whole = [size * (1 + (a == axis)) for a, size in enumerate(shape)]
        suffix = f".slice({draft.pick(0, shape[axis])}, {shape[axis]}, {axis})"
    elif view == "turn":
        whole, order = shape[::-1], [len(shape) - 1 - a for a in order]
        suffix = f".permute({list(reversed(range(len(shape))))})"
    shared, bases = _shared(draft, kind, whole, order, ways)
    if view == "index":
        whole, suffix = [draft.pick(2, 3), *whole], f".index({draft.pick(0, 1)})"
    bases = [basis[::-1] if view == "turn" else basis for basis in bases]
    bases = [basis for basis in bases if basis[axis] < shape[axis]]
    return draft.define(
        f"gl.allocate_shared_memory({dtype(kind)}, {whole}, {shared}){suffix}"
    ), bases


def _in_order(draft, shape, bases, vector):
    """Registers, lanes and warps take the buffer's offsets in turn, as a careful author has it."""
    rank, levels, rest = len(shape), [], [*bases]
    for count in (vector, draft.lanes, draft.warps):
        bits = count.bit_length() - 1
        levels.append((rest + [[0] * rank] * bits)[:bits])
        rest = rest[bits:]
    if draft.chance(0.15):
        registers = [basis for basis in levels[0] + rest if any(basis)]
        return f"gl.DistributedLinearLayout({registers}, {levels[1]}, {levels[2]}, [], {shape})"
    walked = [next(a for a in range(rank) if basis[a]) for basis in bases]
    order = list(dict.fromkeys([*walked, *range(rank)]))
    fields = [[1] * rank for _ in levels]
    for field, level in zip(fields, levels, strict=True):
        for basis in level:
            field[next((a for a in range(rank) if basis[a]), order[-1])] *= 2
    return f"gl.BlockedLayout({', '.join(map(str, fields))}, {order})"


def _ranges(draft, shape, layout):
    """Each axis's indices. Their layouts are slices of `layout`, or are left to follow from it."""
    rank, ranges = len(shape), []
    for axis, size in enumerate(shape):
        own = layout
        for other in reversed(range(rank)):
            own = own if other == axis or own == AUTO else f"gl.SliceLayout({other}, {own})"
        spread = ", ".join(":" if a == axis else "None" for a in range(rank))
        ranges.append(draft.define(f"gl.arange(0, {size}, {own})[{spread}]"))
    return ranges


def _source(draft, kind, shape, order, layout):
    """A pointer, offsets from it, and a mask's text if there is one."""
    is_sliced = draft.chance(0.3)
    ranges, terms = _ranges(draft, shape, layout if is_sliced else AUTO), []
    stride, slack = draft.pick(*[1] * 15, 2), draft.pick(*[0] * 8, 1, 2, 4, 16)
    for axis in order:
        terms.append(f"{ranges[axis]} * {stride}")
        stride = stride * shape[axis] + slack
    start = "gl.program_id(0) * {}".format
    terms += [start(draft.pick(1, 2, 4, 64, 64))] * draft.chance(0.15)
    pointer, at = draft.pointer(kind), " + ".join(terms)
    if draft.chance(0.15):
        pointer = draft.define(f"{pointer} + {start(draft.pick(1, 2, 4, 64, 64))}")
    at = draft.define(at if is_sliced or layout == AUTO else f"gl.set_auto_layout({at}, {layout})")
    bound = f"gl.num_programs(0) * {draft.pick(1, 2, 4, 16, 16, 16)}"
    mask = draft.pick(*[f"{each} < {bound}" for each in (*ranges, at)])
    return pointer, at, f", mask={mask}" * draft.chance(0.4)


def _copy(draft, ways, widths, call):
    kind, shape, order = _tile(draft)
    buffer, bases = _buffer(draft, kind, shape, order, ways)
    layout = draft.blocked(shape)
    if draft.chance(0.8):
        layout = _in_order(draft, shape, bases, max(8 * draft.pick(*widths) // BITS[kind], 1))
    pointer, at, mask = _source(draft, kind, shape, order, draft.maybe_open(layout))
    if draft.chance(0.2):
        draft.line("for _ in range(gl.num_programs(0)):")
        draft.line(f"    {call(buffer, pointer, at, mask)}")
        draft.line(f"    {draft.pick(pointer, at)} += {draft.pick(1, 2, 4, 64, 64, 64)}")
    else:
        draft.line(call(buffer, pointer, at, mask))
    draft.line("async_copy.commit_group()")
    draft.line("async_copy.wait_group(0)")
    read = draft.maybe_open(draft.blocked(shape))
    draft.store(draft.define(f"{buffer}.load({read})"), kind, shape)


def cp_async(draft):
    draft.launch("sm_80", "sm_90", "sm_100")
    draft.imports.append("from triton.experimental.gluon.language.nvidia.ampere import async_copy")
    name = "async_load" if RELEASE.name >= "3.8" else "async_copy_global_to_shared"
    policy = draft.pick(
        *[""] * 8,
        *(f", cache_modifier='.{modifier}'" for modifier in ("ca", "cg", "cv")),
        *(f", eviction_policy='evict_{when}'" for when in ("first", "last")),
        ", volatile=True",
    )

    def call(buffer, pointer, at, mask):
        return f"async_copy.{name}({buffer}, {pointer} + {at}{mask}{policy})"

    ways = ("plain", "swizzled", "swizzled", "swizzled", "nvmma", "nvmma", "padded", "linear")
    _copy(draft, ways, (2, 4, 8, 16, 16, 32), call)


def lds(draft):
    draft.launch("gfx950", "gfx950", "gfx950", "gfx942")
    draft.imports.append("from triton.experimental.gluon.language.amd.cdna4 import async_copy")
    policy = draft.pick(*[""] * 7, *(f", cache_modifier='.{m}'" for m in ("ca", "cg", "cv")))
    other, is_buffer = draft.pick("", "", ", other=0.0", ", other=1.0"), draft.chance(0.5)

    def call(buffer, pointer, at, mask):
        name, between = ("buffer", ",") if is_buffer else ("global", " +")
        rest = f"{mask}{mask and other}{policy}"
        return f"async_copy.{name}_load_to_shared({buffer}, {pointer}{between} {at}{rest})"

    ways = (*["plain", "swizzled", "padded"] * 4, "linear", "linear", "nvmma")
    _copy(draft, ways, (2, 8, 32, *[4] * 5, *[16 if draft.target == "gfx950" else 4] * 7), call)


FAMILIES = (cp_async, lds)
