"""What tensor memory and tcgen05 demand, held against Triton's verifier and its lowering."""

import re

import pytest
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell

from testkit.harness.gluon_lowering import verdict
from testkit.kernels.triton.case import Case
from testkit.kernels.triton.hard_paths import tensor_memory
from testkit.kernels.triton.hard_paths.draft import RELEASE, Draft
from tilesat.clients import Client, LayoutConflict
from tilesat.clients.triton import install
from tilesat.encoders.ir.graph import parse_type
from tilesat.encoders.triton import tcgen05
from tilesat.encoders.triton.attributes import layout
from tilesat.encoders.triton.layouts import blocked
from tilesat.encoders.triton.releases import RELEASES
from tilesat.encoders.triton.tensor_memory import MATRIX, SCALES
from tilesat.encoders.triton.tensor_memory_access import Tile, instruction, register_layouts

AUTO, OLDEST, NEWEST = gl.AutoLayout(), RELEASES[0], RELEASES[-1]
COUNTS_BLOCKS = RELEASE in RELEASES[:2]
ROWS = gl.BlockedLayout([1, 32], [32, 1], [4, 1], [0, 1])
COALESCED = gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0])
TILE = gl.constexpr(blackwell.TensorMemoryLayout((128, 32), 1))


@pytest.fixture(autouse=True)
def empty_triton_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))


@gluon.jit
def indices(LAYOUT: gl.constexpr):
    at = gl.arange(0, 128)[:, None] * 32 + gl.arange(0, 32)[None, :]
    if LAYOUT is not None:
        at = gl.set_auto_layout(at, LAYOUT)
    return at


@gluon.jit
def through(x, y, STORED: gl.constexpr, LOADED: gl.constexpr, WRITTEN: gl.constexpr):
    value = gl.convert_layout(gl.load(x + indices(None)), STORED)
    tile = blackwell.allocate_tensor_memory(gl.float32, [128, 32], TILE, value)
    gl.store(y + indices(WRITTEN), tile.load(LOADED))


@gluon.jit
def idle():
    pass


@gluon.jit
def worker(x, y):
    stages = blackwell.allocate_tensor_memory(gl.float32, [2, 128, 32], TILE)
    stages.index(1).store(gl.load(x + indices(None)))
    half = stages.index(1).slice(16, 16).load(gl.AutoLayout())
    gl.store(y + gl.arange(0, 128), gl.sum(half, 1))


@gluon.jit
def specialized(x, y):
    gl.warp_specialize([(idle, ()), (worker, (x, y))], [8], [120])


@gluon.jit
def extremes(x, y):
    tile = blackwell.allocate_tensor_memory(gl.float32, [128, 32], TILE, gl.load(x + indices(None)))
    gl.store(y + gl.arange(0, 128), tile.load_max(gl.AutoLayout())[1])


@gluon.jit
def product(x, y, KIND: gl.constexpr, A: gl.constexpr, B: gl.constexpr):
    a = gl.allocate_shared_memory(KIND, [128, 32], A)
    b = gl.allocate_shared_memory(KIND, [32, 32], B)
    total = blackwell.allocate_tensor_memory(gl.float32, [128, 32], TILE)
    blackwell.tcgen05_mma(a, b, total)
    gl.store(y + indices(None), total.load(gl.AutoLayout()))


@gluon.jit
def copied(x, y, SHARED: gl.constexpr):
    scales = blackwell.allocate_tensor_memory(
        gl.uint8, [128, 4], blackwell.TensorMemoryScalesLayout()
    )
    blackwell.tcgen05_copy(gl.allocate_shared_memory(gl.uint8, [128, 4], SHARED), scales)


def build(kernel, *constants, warps=4, chip=100):
    case = Case(kernel, "*fp32 *fp32", dict(zip(kernel.arg_names[2:], constants, strict=True)))
    with install(on_error="raise", cache=False):
        target = GPUTarget("cuda", chip, 32)
        return triton.compile(case.source(), target=target, options={"num_warps": warps})


def conflict(kernel, *constants, **launch):
    with pytest.raises(LayoutConflict) as raised:
        build(kernel, *constants, **launch)
    return str(raised.value)


def refusal(kernel, *constants, **launch):
    with pytest.raises(triton.CompilationError) as raised:
        build(kernel, *constants, **launch)
    return str(raised.value.__cause__)


def typed(text):
    """The first layout that a message gives as code."""
    return eval(re.search(r"gl\.(?!Auto)\w+Layout\([^()]*\)", text.split("fix:", 1)[-1])[0])


def tile(shape, bits=32, block=128, stride=1):
    return Tile(layout(MATRIX, blockM=block, blockN=shape[1], colStride=stride), shape, shape, bits)


@pytest.mark.parametrize("warps", [4, 8, 16])
def test_open_tensors_go_to_and_from_tensor_memory(warps):
    ptx = build(through, AUTO, AUTO, None, warps=warps).asm["ptx"]
    assert "tcgen05.st" in ptx and "tcgen05.ld" in ptx


def test_a_worker_with_its_own_warps_loads_a_slice_of_a_stage():
    assert "tcgen05.ld" in build(specialized).asm["ptx"]


def test_a_load_takes_the_shape_of_instruction_that_spares_a_conversion():
    lanes, warps = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], [[32, 0], [64, 0]]
    registers = [[0, 1], [8, 0], [0, 8], [0, 16], [16, 0]]
    written = gl.DistributedLinearLayout(registers, lanes, warps, [], [128, 32])
    assert "tcgen05.ld.sync.aligned.16x256b" in build(through, AUTO, AUTO, written).asm["ptx"]
    assert "tcgen05.ld.sync.aligned.32x32b" in build(through, AUTO, AUTO, ROWS).asm["ptx"]


def test_an_open_load_is_converted_for_a_layout_that_no_instruction_has():
    assert (
        "convert_layout" in build(through, ROWS, AUTO, COALESCED).asm["ttgir"].split("tmem_load")[1]
    )


def test_a_store_from_such_a_layout_is_a_conflict_whose_fix_compiles():
    said = conflict(through, COALESCED, AUTO, None)
    assert "its own 32 rows" in said and "blackwell.allocate_tensor_memory" in said
    build(through, typed(said), AUTO, None)


def test_a_load_in_such_a_layout_is_refused_with_one_that_compiles():
    build(through, AUTO, typed(refusal(through, AUTO, COALESCED, None)), None)


def test_check_rejects_such_a_layout_in_a_file():
    with install(on_error="raise", cache=False) as hook:
        Case(through, "*fp32 *fp32", {"STORED": ROWS, "LOADED": ROWS, "WRITTEN": None}).compile(
            "sm_100"
        )
    text = hook.results[0].module
    assert Client().check(text, cache=False).status == "valid"
    spoilt = text.replace("threadsPerWarp = [32, 1]", "threadsPerWarp = [8, 4]")
    assert "its own 32 rows" in Client().check(spoilt, cache=False).model_dump_json()


def test_tensor_memory_needs_four_warps_and_blackwell():
    assert "4 warps or more" in refusal(through, AUTO, AUTO, None, warps=2)
    if RELEASE is not NEWEST:  # Its verifier says so itself.
        assert "compile it for sm_100a" in conflict(through, AUTO, AUTO, None, chip=90)


@pytest.mark.skipif(RELEASE is OLDEST, reason="Triton 3.6 has no load that reduces")
def test_a_load_reduces_from_sm_103_on_with_a_row_for_each_thread():
    assert "tcgen05.ld.red" in build(extremes, chip=103).asm["ptx"]
    assert "only from sm_103a on" in conflict(extremes)
    assert "one whole row" in refusal(extremes, chip=103, warps=8)


def test_each_shape_of_instruction_is_a_candidate():
    found = {
        instruction(each, tile((128, 64)), NEWEST)
        for each in register_layouts(tile((128, 64)), 4, 1, NEWEST)
    }
    assert found == {"32x32b", "16x32bx2", "16x64b", "16x128b", "16x256b"}


def test_narrow_values_that_share_a_word_are_a_threads_first_registers():
    pairs, halves = (blocked((1, n), (16, 2), (4, 1), (0, 1)) for n in (2, 1))
    assert instruction(pairs, tile((64, 16), 16, 64), NEWEST) == "16x32bx2"
    assert instruction(halves, tile((64, 16), 16, 64), NEWEST) is None
    assert instruction(halves, tile((64, 16), 32, 64), NEWEST) == "16x32bx2"


def test_older_releases_give_the_halves_of_a_warp_different_elements():
    copies, column = blocked((1, 1), (16, 2), (4, 1), (0, 1)), tile((64, 1), block=64)
    assert instruction(copies, column, NEWEST) and not instruction(copies, column, OLDEST)


def test_every_warp_stores_all_the_scales():
    scales = Tile(layout(SCALES), (128, 4), (128, 4), 8)
    assert instruction(blocked((1, 4), (32, 1), (4, 1), (0, 1)), scales, NEWEST) is None
    assert register_layouts(scales, 4, 1, NEWEST)[0]["warp"] == ((0, 0), (0, 0))


@pytest.mark.parametrize(
    ("kind", "bits", "unreadable"),
    [
        (gl.float16, 16, gl.NVMMASharedLayout(0, 16, 2)),
        (gl.float32, 32, gl.NVMMASharedLayout(128, 32, 2)),
    ],
    ids=["rows of 64 bytes with no swizzle", "tf32 along N"],
)
def test_an_operand_that_no_descriptor_reads_is_a_conflict_whose_fix_compiles(
    kind, bits, unreadable
):
    a = gl.NVMMASharedLayout(64, bits, 2)
    said = conflict(product, kind, a, unreadable)
    assert "tcgen05_mma reads B" in said
    assert "tcgen05.mma" in build(product, kind, a, typed(said)).asm["ptx"]


def test_an_operand_of_another_kind_of_layout_is_refused_with_one_that_compiles():
    b = gl.NVMMASharedLayout(64, 16, 2)
    said = refusal(product, gl.float16, gl.SwizzledSharedLayout(1, 1, 1, [1, 0]), b)
    build(product, gl.float16, typed(said), b)


def test_scales_in_rows_are_not_copied_and_the_fix_compiles():
    said = conflict(copied, gl.NVMMASharedLayout(0, 8, 2))
    assert "tcgen05.cp" in build(copied, typed(said)).asm["ptx"]


def parted_scales(first, second):
    """Two of the offsets that a copy needs trade places."""
    offsets = [(0, 1), (0, 2), (32, 0), (64, 0), *((1 << n, 0) for n in (0, 1, 2, 3, 4, 7)), (0, 4)]
    offsets[first], offsets[second] = offsets[second], offsets[first]
    return offsets


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize(("first", "second"), [(3, 9), (3, 10), (2, 9), (3, 7), (3, 4)])
def test_rows_of_scales_that_part_after_8_bytes_are_miscopied_from_3_8_on(release, first, second):
    shared = layout(tcgen05.LINEAR, offset=parted_scales(first, second), block=(), alignment=16)
    facts = *(Tile(each, (256, 8), (256, 8), 8) for each in (shared, layout(SCALES))), release
    is_wrong = release in RELEASES[2:] and first == 3 and second > 8
    assert not tcgen05.copies(shared, *facts)
    assert tcgen05.source_flaw(*facts).miscompiles == is_wrong


@pytest.mark.skipif(not RELEASE.mistakes_padding, reason="Triton miscopies scales only from 3.8")
def test_stock_copies_such_rows_twice_and_others_never():
    shared = f"gl.SharedLinearLayout({[*map(list, parted_scales(3, 9))]}, [])"
    draft = on_cluster(
        1,
        f"source = gl.allocate_shared_memory(gl.uint8, [256, 8], {shared})",
        "SCALES: gl.constexpr = blackwell.TensorMemoryScalesLayout()",
        "scales = blackwell.allocate_tensor_memory(gl.uint8, [256, 8], SCALES)",
        "blackwell.tcgen05_copy(source, scales)",
    )
    descriptors = re.findall(r"tcgen05\.cp.*, (%rd\d+);", draft.case().compile().asm["ptx"])
    assert len(descriptors) == 4 and len(set(descriptors)) == 2
    with pytest.raises(LayoutConflict) as raised:
        hooked(draft)
    assert raised.value.result.conflict.miscompiles


def _buffer(sizes, encoding):
    return parse_type(f"!ttg.memdesc<{sizes}, {encoding}, #space, mutable>")


def _shared(sizes, blocks=""):
    fields = f"swizzlingByteWidth = 32, transposed = false, elementBitWidth = 16{blocks}"
    return _buffer(sizes, f"#ttg.nvmma_shared<{{{fields}}}>")


def _matrix(sizes, rows=128, columns=32, stride=1, more=""):
    return _buffer(
        sizes, f"#{MATRIX}<blockM = {rows}, blockN = {columns}, colStride = {stride}{more}>"
    )


_DOWN, _ACROSS = ", CGALayout = [[1, 0]]", ", CGALayout = [[0, 1]]"
_A, _B, _TOTAL = _shared("128x32xf16"), _shared("32x32xf16"), _matrix("128x32xf32")
_PAIRED = _matrix("256x32xf32", more=f"{_DOWN}, twoCTAs = true")
_HALVES = _shared("256x32xf16", _DOWN), _shared("32x32xf16", _ACROSS)


@pytest.mark.parametrize(
    ("rule", "operands"),
    [
        (None, (_A, _B, _TOTAL)),
        (None, (*_HALVES, _PAIRED)),
        ("types", (_A, _B, _matrix("128x32xi32"))),
        ("stride", (_A, _B, _matrix("128x32xf16"))),
        ("packed", (_matrix("128x32xf16", stride=2), _B, _TOTAL)),
        ("blocks", (_HALVES[0], _shared("32x32xf16", _DOWN), _PAIRED)),
        ("width", (_A, _shared("32x512xf16"), _matrix("128x512xf32", columns=512))),
        ("pair", (*_HALVES, _matrix("256x32xf32", columns=16, more=f"{_DOWN}, twoCTAs = true"))),
        ("rows", (_matrix("128x32xf16", rows=64), _B, _matrix("128x32xf32", rows=64))),
    ],
)
def test_a_dot_breaks_just_its_rule(rule, operands):
    dot = tcgen05.Dot(*operands, NEWEST)
    broken = [flaw.rule for flaw in (*tcgen05.malformations(dot), *tcgen05.dot_flaws(dot))]
    assert broken == [f"tcgen05.{rule}"] * bool(rule)


@pytest.mark.parametrize(
    ("rule", "target"),
    [("tile", tile((64, 8), block=64)), ("tile", tile((128, 8), 16)), ("width", tile((128, 2)))],
)
def test_a_copy_writes_128_rows_of_four_words(rule, target):
    assert [flaw.rule for flaw in tcgen05.copy_flaws(target, target, NEWEST)] == [
        f"tcgen05.copy_{rule}"
    ]


@pytest.mark.parametrize("release", [OLDEST, NEWEST])
def test_each_block_of_a_dot_holds_the_rows_of_its_own_sums(release):
    total = _matrix("256x32xf32", more=_DOWN)
    for a, is_wrong in ((_HALVES[0], False), (_shared("256x32xf16"), True)):
        dot = tcgen05.Dot(a, _B, total, release)
        flaws = [*tcgen05.malformations(dot), *tcgen05.dot_flaws(dot)]
        found = [(flaw.rule, flaw.miscompiles) for flaw in flaws]
        assert found == [("tcgen05.blocks", release is OLDEST)] * is_wrong


def test_a_slice_starts_at_a_word():
    halves = tile((128, 8), 16)
    assert any(tcgen05.slice_flaws(halves, 1)) and not any(tcgen05.slice_flaws(halves, 2))


def test_a_slice_stays_inside_each_blocks_part():
    for blocks, is_cut in (([(0, 1)], True), ([(1, 0)], False)):
        split = layout(MATRIX, blockM=128, blockN=16, colStride=1, CGALayout=blocks)
        assert any(tcgen05.slice_flaws(Tile(split, (256, 16), (256, 32), 32))) == is_cut


def test_blocks_share_out_a_scaled_dot_only_in_later_releases():
    old, new = (tcgen05.Dot(*_HALVES, _PAIRED, r, ("e4m3", "e4m3")) for r in (OLDEST, NEWEST))
    assert any(tcgen05.dot_flaws(old)) and not any(tcgen05.dot_flaws(new))


@pytest.mark.skipif(not hasattr(blackwell, "get_tmem_reg_layout"), reason="it is a method")
def test_asking_triton_for_a_layout_that_there_is_not_does_not_abort():
    @gluon.jit
    def asks(x, y):
        blackwell.get_tmem_reg_layout(
            gl.int8, (128, 32), blackwell.TensorMemoryLayout((128, 32), 2), 4
        )

    assert "col_stride=1" in refusal(asks)


def on_cluster(blocks, *lines):
    draft = Draft(0, "tensor_memory", written=True)
    draft.launch("sm_100", warps=(4,), blocks=(blocks,))
    draft.imports.append("from triton.experimental.gluon.language.nvidia import blackwell")
    for line in lines:
        draft.line(line)
    return draft


def hooked(draft):
    with install(on_error="raise", cache=False):
        return draft.case().compile()


@pytest.mark.parametrize("shape", [[128, 1], [2, 128, 1]])
@pytest.mark.parametrize("width", [1, 2])
def test_a_pair_of_blocks_with_one_column_to_fold_does_not_abort(shape, width):
    split = "cta_split_num=(2, 1)" if COUNTS_BLOCKS else "cga_layout=[[1, 0]]"
    paired = f"blackwell.TensorMemoryLayout((64, {width}), 1, {split}, two_ctas=True)"
    with pytest.raises(triton.CompilationError, match="2 columns or more"):
        hooked(on_cluster(2, f"blackwell.allocate_tensor_memory(gl.float32, {shape}, {paired})"))


@triton.jit
def matmul(a, b, c, K):
    m, k = tl.arange(0, 128), tl.arange(0, 64)
    total = tl.zeros((128, 128), tl.float32)
    for at in range(0, K, 64):
        left = tl.load(a + m[:, None] * K + k[None, :] + at)
        total = tl.dot(left, tl.load(b + (k[:, None] + at) * 128 + m[None, :]), total)
    tl.store(c + m[:, None] * 128 + m[None, :], total)


@pytest.mark.filterwarnings("ignore::tilesat.clients.TilesatWarning")
def test_a_triton_matmul_on_four_blocks_is_no_conflict():
    with install(on_error="raise", cache=False):
        kernel = Case(matmul, "*fp16 *fp16 *fp32 i32", {}, num_ctas=4).compile("sm_100")
    assert "tcgen05.mma" in kernel.asm["ptx"]


ROWS_FIRST, COLUMNS_FIRST = [[1, 0], [0, 1]], [[0, 1], [1, 0]]
counted = pytest.mark.skipif(not COUNTS_BLOCKS, reason="its tensor memory names the order")


def quartered(*lines):
    """`total` is a stage of a buffer of which four blocks have a quarter each."""
    layout = "blackwell.TensorMemoryLayout((128, 32), 1, cta_split_num=(2, 2))"
    stages = f"stages = blackwell.allocate_tensor_memory(gl.float32, [2, 256, 64], {layout})"
    return on_cluster(4, stages, "total = stages.index(0)", *lines)


def by_rows(order):
    return f"gl.BlockedLayout([1, 32], [32, 1], [4, 1], [0, 1], {order})"


def operand(shape, blocks):
    shared = f"gl.NVMMASharedLayout(64, 16, 2, cga_layout={blocks})"
    return f"gl.allocate_shared_memory(gl.float16, {shape}, {shared})"


def drained(draft, layout):
    draft.store(draft.define(f"stages.index(0).load({layout})"), "fp32", (256, 64))
    return draft


def loaded_order(kernel):
    text = kernel.asm["ttgir"]
    alias = re.search(r"tmem_load.*tensor<256x64xf32, (#\w+)>", text)[1]
    bases = eval(re.search(rf"{alias} = .*(?:block|CGALayout) = (.*)}}>", text)[1])
    return [[min(step, 1) for step in basis] for basis in bases]


@counted
@pytest.mark.parametrize("order", [ROWS_FIRST, COLUMNS_FIRST])
@pytest.mark.parametrize("filling", ["store", "dot", "dot of tensor memory"])
def test_blocks_that_are_only_counted_load_in_the_order_that_filled_them(order, filling):
    a = operand([256, 32], [[row, 0] for row, _ in order])
    b = operand([32, 64], [[0, column] for _, column in order])
    if filling == "dot of tensor memory":
        layout = "blackwell.TensorMemoryLayout((128, 32), 1, cta_split_num=(2, 1))"
        zeros = "gl.zeros([256, 32], gl.float16)"
        a = f"blackwell.allocate_tensor_memory(gl.float16, [256, 32], {layout}, {zeros})"
    line = f"blackwell.tcgen05_mma({a}, {b}, total)"
    if filling == "store":
        line = f"total.store(gl.zeros([256, 64], gl.float32, {by_rows(order)}))"
    assert loaded_order(hooked(drained(quartered(line), "gl.AutoLayout()"))) == order
    assert loaded_order(hooked(drained(quartered(line), by_rows(order)))) == order
    swapped = drained(quartered(line), by_rows(order[::-1]))
    if filling != "dot of tensor memory":  # Stock cannot fill that from an open tensor.
        assert swapped.case().compile().asm["cubin"]
    with pytest.raises(LayoutConflict, match="give a block the same") as raised:
        hooked(swapped)
    conflict = raised.value.result.conflict
    assert conflict.miscompiles
    assert any("in the same order" in fix.message for fix in conflict.fixes)


@pytest.mark.parametrize("family", [family.__name__ for family in tensor_memory.FAMILIES])
def test_verdicts_on_generated_kernels_are_the_lowerings(family):
    outcomes = [verdict(seed, family) for seed in range(5)]
    assert not [found for found in outcomes if found.outcome.isupper()]
