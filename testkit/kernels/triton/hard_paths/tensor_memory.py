"""Blackwell's tensor memory: tiles that pass through it, and the dots and copies that fill it."""

from inspect import signature
from typing import NamedTuple

from triton.experimental.gluon.language.nvidia import blackwell

from .draft import BITS, dtype
from .products import operand_buffer

_COUNTS_BLOCKS = "cta_split_num" in signature(blackwell.TensorMemoryLayout).parameters
_VARIANTS = ("32x32b", "32x32b", "16x64b", "16x128b", "16x256b")


class Tile(NamedTuple):
    kind: str
    shape: tuple
    layout: str
    blocks: list
    """The bases of the cluster's blocks."""


def _launch(draft):
    draft.launch(*["sm_100"] * 40, "sm_90", warps=(*[4] * 12, *[8] * 6, 16, 2), blocks=(1, 1, 1, 2))
    draft.imports.append("from triton.experimental.gluon.language.nvidia import blackwell")


def _cluster(blocks):
    return f", cga_layout={blocks}" * bool(blocks)


def _split(blocks):
    return [1 + sum(basis[axis] for basis in blocks) for axis in (0, 1)]


def _spelled(blocks):
    if _COUNTS_BLOCKS and blocks:
        return f"cta_split_num={tuple(_split(blocks))}"
    return _cluster(blocks)[2:]


def _matrix(kind, shape, block, stride, blocks, paired=False):
    fields = filter(None, [f"{block}, {stride}", _spelled(blocks), "two_ctas=True" * paired])
    return Tile(kind, shape, f"blackwell.TensorMemoryLayout({', '.join(fields)})", blocks)


def _registers(draft, tile, buffer):
    """Triton's own layout for an instruction, one as people write them, or any."""
    way, cluster, warps = draft.random.random(), _cluster(tile.blocks), draft.warps
    variant, groups = draft.pick(*_VARIANTS), max(warps // 4, 1)
    if (tile.shape[1] < 32 or "Scales" in tile.layout) and draft.chance(0.8):
        variant = "32x32b"
    if "Scales" in tile.layout and way < 0.97:
        way = 0
    if way < 0.7 and hasattr(blackwell, "get_tmem_reg_layout"):
        fields = f"{dtype(tile.kind)}, {tile.shape}, {buffer}.type.layout, {warps}, '{variant}'"
        return f"blackwell.get_tmem_reg_layout({fields}{cluster})"
    if way < 0.7:
        return f"{buffer}.get_reg_layout(instr_variant='{variant}')"
    across = draft.pick(1, groups, groups)
    width = max(tile.shape[1] // _split(tile.blocks)[1] // across // draft.pick(1, 1, 2), 1)
    if way < 0.88:
        lanes = draft.pick([32, 1], [32, 1], [16, 2])
        fields = f"[1, {width}], {lanes}, [{warps // across}, {across}], [0, 1]"
        return f"gl.BlockedLayout({fields}{cluster})"
    if way < 0.94:
        fields = f"[3, 0], [{warps // across}, {across}], [16, {max(width, 8)}, 16]"
        return f"gl.NVMMADistributedLayout({fields}{cluster})"
    return draft.blocked(tile.shape)


def _allocated(draft, tile, value=None, stages=()):
    fields = f"{dtype(tile.kind)}, {[*stages, *tile.shape]}, {tile.layout}"
    fields += f", {value}" * bool(value)
    return draft.define(f"blackwell.allocate_tensor_memory({fields})")


def _filled(draft, tile):
    stages = [2] * (draft.chance(0.2) and "Scales" not in tile.layout)
    buffer = _allocated(draft, tile, stages=stages)
    buffer = draft.define(f"{buffer}.index(1)") if stages else buffer
    layout = draft.maybe_open(_registers(draft, tile, buffer))
    if draft.chance(0.15):
        value = draft.define(f"gl.zeros({list(tile.shape)}, {dtype(tile.kind)}, {layout})")
    elif draft.chance(0.2):
        read = draft.maybe_open(draft.blocked(tile.shape, _cluster(tile.blocks)))
        value = draft.loaded(tile.kind, tile.shape, read)
        value = draft.define(f"gl.convert_layout({value}, {layout})")
    else:
        value = draft.loaded(tile.kind, tile.shape, layout)
    if draft.chance(0.3):
        return _allocated(draft, tile, value)
    draft.line(f"{buffer}.store({value})")
    return buffer


def _drain(draft, tile, buffer):
    if draft.chance(0.25):
        width = max(tile.shape[1] // draft.pick(2, 2, 4), 1)
        buffer = draft.define(f"{buffer}.slice({draft.pick(0, tile.shape[1] - width)}, {width})")
        tile = tile._replace(shape=(tile.shape[0], width))
    layout, reduces = draft.maybe_open(_registers(draft, tile, buffer)), draft.chance(0.2)
    if draft.chance(0.25) and reduces and hasattr(blackwell.tensor_memory_descriptor, "load_max"):
        both = draft.define(f"{buffer}.load_{draft.pick('max', 'min')}({layout})")
        value = draft.define(f"{both}[0] - {both}[1][:, None]")
    else:
        value = draft.define(f"{buffer}.load({layout})")
        if reduces and tile.kind in ("fp32", "i32"):
            value = draft.define(f"{value} - gl.max({value}, 1)[:, None]")
    draft.store(value, tile.kind, tile.shape)


def _any_tile(draft, kind, height):
    rows, columns = height * draft.pick(1, 1, 1, 2), draft.pick(1, 2, 4, 8, *[16, 32, 64] * 2)
    block = height, max(columns // draft.pick(1, 1, 1, 2, 4), 1)
    blocks = [draft.pick([1, 0], [1, 0], [0, 1])] * (draft.blocks - 1)
    shape = tuple(size * count for size, count in zip((rows, columns), _split(blocks), strict=True))
    stride = draft.pick(1, 1, 1, 32 // BITS[kind], 32 // BITS[kind], draft.pick(*[1] * 5, 2))
    return _matrix(kind, shape, block, stride, blocks, blocks == [[1, 0]] and draft.chance(0.4))


def _pass_through(draft):
    kind = draft.pick("fp32", "fp32", "fp32", "i32", "fp16", "bf16", "i8")
    tile = _any_tile(draft, kind, draft.pick(128, 128, 64))
    _drain(draft, tile, _filled(draft, tile))


def tensor_memory(draft):
    _launch(draft)
    if draft.chance(0.8) or draft.warps not in (4, 8):
        return _pass_through(draft)
    workers = draft.pick(4, 4, 4, 8, 8, 1)
    for number, warps in enumerate((draft.warps, workers)):
        with draft.function(f"part{number}", warps):
            _pass_through(draft)
    return draft.line(
        f"gl.warp_specialize([(part0, POINTERS), (part1, POINTERS)], [{workers}], [120])"
    )


def _shared(draft, kind, shape, blocks, transposed=False):
    """Mostly with the widest swizzle that fits, and otherwise in any layout."""
    if draft.chance(0.35):
        return operand_buffer(draft, kind, shape, _cluster(blocks))
    row = shape[not transposed] // _split(blocks)[not transposed] * BITS[kind] // 8
    fields = f"{min(row, 128) * (row >= 32)}, {BITS[kind]}, 2, {transposed}{_cluster(blocks)}"
    shared = f"gl.NVMMASharedLayout({fields})"
    return draft.define(f"gl.allocate_shared_memory({dtype(kind)}, {list(shape)}, {shared})")


def _dot(draft, kinds, result, depths, height):
    """Its operands as text, its accumulator's tile and name, and how blocks share out A."""
    n = draft.pick(8, 16, 32, 32, 64, 64)
    m, block = height * draft.pick(*[1] * 5, 2), (height, max(n // draft.pick(1, 1, 1, 2), 4))
    way = draft.pick("pair", "pair", "rows", "columns") if draft.blocks > 1 else None
    down, across = [[int(way != "columns"), 0]], [[0, int(way != "rows")]]
    blocks = across if way == "columns" else down
    down, across, blocks = (bases * bool(way) for bases in (down, across, blocks))
    m, n = m * _split(blocks)[0], n * _split(blocks)[1]
    if draft.chance(0.2):
        rows = draft.pick(*[height] * 5, 64)
        stride = draft.pick(*[1] * 9, 2)
        left = _matrix(kinds[0], (m, depths[0]), (rows, depths[0]), stride, down, way == "pair")
        a = _filled(draft, left)
    else:
        a = _shared(draft, kinds[0], (m, depths[0]), down)
    b = _shared(draft, kinds[1], (depths[1], n), across, transposed=True)
    stride = draft.pick(*[32 // BITS[result]] * 15, 1, 2)
    tile = _matrix(result, (m, n), block, stride, blocks, way == "pair")
    total = _filled(draft, tile) if draft.chance(0.3) else _allocated(draft, tile)
    return f"{a}, {b}, {total}", tile, total, down


def tcgen05(draft):
    _launch(draft)
    kind = draft.pick("fp16", "fp16", "fp16", "bf16", "bf16", "fp32", "fp8e4nv", "i8")
    result = draft.pick(*["i32" if kind == "i8" else "fp32"] * 7, "fp16")
    depth = 256 // BITS[kind] * draft.pick(1, 2, 2, 4, 4, 4) // draft.pick(*[1] * 11, 2)
    height = draft.pick(128, 128, 64)
    operands, tile, total, _ = _dot(draft, (kind, kind), result, (depth, depth), height)
    draft.line(f"blackwell.tcgen05_mma({operands})")
    _drain(draft, tile, total)


def tcgen05_scaled(draft):
    _launch(draft)
    formats = draft.pick(("e4m3", "e4m3"), ("e4m3", "e4m3"), ("e2m1", "e2m1"), ("e4m3", "e2m1"))
    depth = draft.pick(32, 64, 128, 128, 128, 256)
    kinds = ["u8" if name == "e2m1" else "fp8e4nv" for name in formats]
    depths = [depth // (1 + (name == "e2m1")) for name in formats]
    operands, tile, total, down = _dot(draft, kinds, "fp32", depths, draft.pick(*[128] * 9, 64))
    scales, across = [], [[basis[1], 0] for basis in tile.blocks]
    for rows, blocks in zip(tile.shape, (down, across), strict=True):
        layout = f"blackwell.TensorMemoryScalesLayout({_spelled(blocks)})"
        scales.append(_filled(draft, Tile("u8", (rows, depth // 32), layout, blocks)))
    draft.line(f"blackwell.tcgen05_mma_scaled({operands}, {', '.join(scales)}, *{formats})")
    _drain(draft, tile, total)


def _scales_buffer(draft, tile):
    """Blocks of 32 rows by 16 bytes, in which four scales of four rows lie side by side."""
    rows, columns = tile.shape[0] // _split(tile.blocks)[0], tile.shape[1]
    down, across = (
        [[1 << bit, 0] for bit in range(rows.bit_length() - 1)],
        [[0, 1 << bit] for bit in range(columns.bit_length() - 1)],
    )
    offsets = across[:2] + down[5:7] + down[:5] + across[2:] + down[7:]
    if draft.chance(0.3):
        first, second = (draft.random.randrange(len(offsets)) for _ in range(2))
        offsets[first], offsets[second] = offsets[second], offsets[first]
    blocks = [[basis[0] * rows, 0] for basis in tile.blocks]
    shared = f"gl.SharedLinearLayout({offsets}, {blocks})"
    if draft.chance(0.15):
        shared = f"gl.NVMMASharedLayout(0, 8, 2{_cluster(tile.blocks)})"
    return draft.define(f"gl.allocate_shared_memory(gl.uint8, {list(tile.shape)}, {shared})")


def tcgen05_copy(draft):
    _launch(draft)
    if draft.chance(0.3):
        blocks = [[1, 0]] * (draft.blocks - 1)
        shape = draft.pick(64, *[128] * 5, 256) * draft.blocks, draft.pick(2, *[4, 8, 16] * 2)
        tile = Tile("u8", shape, f"blackwell.TensorMemoryScalesLayout({_spelled(blocks)})", blocks)
        source = _scales_buffer(draft, tile)
        return draft.line(f"blackwell.tcgen05_copy({source}, {_allocated(draft, tile)})")
    tile = _any_tile(draft, draft.pick(*["fp32"] * 9, "i32", "fp16"), draft.pick(*[128] * 9, 64))
    source = _shared(draft, tile.kind, tile.shape, tile.blocks)
    draft.line(f"blackwell.tcgen05_copy({source}, {(buffer := _allocated(draft, tile))})")
    return _drain(draft, tile, buffer)


FAMILIES = (tensor_memory, tcgen05, tcgen05_scaled, tcgen05_copy)
