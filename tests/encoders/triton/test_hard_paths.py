"""Clusters, partitions, wgmma and open dots: a layout is chosen, or the line is named."""

import subprocess
import sys

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import ampere, hopper

from testkit.harness.missing import ROOT
from testkit.kernels.triton import Case
from testkit.kernels.triton.hard_paths.draft import Draft
from testkit.kernels.triton.versions import environment_with_triton
from testkit.oracles.ptx import launch
from tilesat.clients import Client, LayoutConflict, NoAnswer, TilesatWarning
from tilesat.clients import triton as hook
from tilesat.clients.gluon import dot
from tilesat.clients.triton.stages import TritonHook
from tilesat.encoders.triton.rules import clusters

AUTO = gl.AutoLayout()
MMA = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])


@pytest.fixture(autouse=True)
def cold_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))


def compiled(case, on_error="raise"):
    with hook.install(on_error=on_error, cache=False):
        return case.compile()


def conflict_of(case, on_error="raise"):
    with pytest.raises(LayoutConflict) as caught:
        compiled(case, on_error)
    return caught.value.result.conflict


def rules_of(conflict):
    return {step.rule for step in conflict.constraints}


def typed(conflict):
    """The layout that the first fix names."""
    return eval(conflict.fixes[0].code[0], {"gl": gl})


@gluon.jit
def squared(x, y, SHARED: gl.constexpr, TOTAL: gl.constexpr):
    at = gl.arange(0, 64)[:, None] * 64 + gl.arange(0, 64)[None, :]
    tile = gl.load(x + at)
    buffer = gl.allocate_shared_memory(gl.float16, [64, 64], SHARED, tile)
    hopper.fence_async_shared()
    total = hopper.warpgroup_mma_init(gl.zeros([64, 64], gl.float32, TOTAL))
    for _ in range(2):
        total = hopper.warpgroup_mma(tile, buffer, total, is_async=True)
    gl.store(y + at, hopper.warpgroup_mma_wait(0, deps=[total]))


def squared_case(swizzle=128, total=AUTO, shared=None):
    shared = shared or gl.NVMMASharedLayout(swizzle, 16, 2)
    return Case(squared, "*fp16 *fp32", {"SHARED": shared, "TOTAL": total})


def test_wgmma_gets_its_accumulator_and_its_operand_and_nothing_moves_in_flight():
    kernel = compiled(squared_case())
    x, y = np.random.default_rng(0).integers(-3, 4, (64, 64)).astype("f2"), np.zeros((64, 64), "f4")
    assert not launch(kernel.asm["ptx"], (x.ravel(), y.ravel()), (1,))
    assert np.array_equal(y, 2 * x.astype("f4") @ x)
    flight = kernel.asm["ttgir"].partition("warp_group_dot ")[2].partition("warp_group_dot_wait")[0]
    assert flight and "convert_layout" not in flight


@pytest.mark.parametrize("on_error", ["raise", "stock"])
def test_a_buffer_that_wgmma_cannot_read_is_a_conflict_whose_fix_compiles(on_error):
    conflict = conflict_of(squared_case(swizzle=0, total=MMA), on_error)
    assert "wgmma.readable" in rules_of(conflict)
    assert "wgmma" in compiled(squared_case(total=MMA, shared=typed(conflict))).asm["ptx"]


@gluon.jit
def shared_product(y, M: gl.constexpr, A: gl.constexpr, B: gl.constexpr):
    a = gl.allocate_shared_memory(gl.float16, [M, 64], A)
    b = gl.allocate_shared_memory(gl.float16, [64, 128], B)
    total = hopper.warpgroup_mma(a, b, gl.zeros([M, 128], gl.float32))
    gl.store(y + gl.arange(0, M)[:, None] * 128 + gl.arange(0, 128)[None, :], total)


def split_product(rows, *splits):
    a, b = (gl.NVMMASharedLayout(64, 16, 2, cga_layout=[split]) for split in splits)
    return Case(shared_product, "*fp32", {"M": rows, "A": a, "B": b}, num_ctas=2)


@pytest.mark.parametrize(("a", "b"), [([1, 0], [0, 0]), ([0, 0], [0, 1]), ([0, 0], [0, 0])])
def test_blocks_split_an_open_accumulator_as_they_do_its_operands(a, b):
    text = compiled(split_product(128, a, b)).asm["ttgir"]
    (accumulator,) = (line for line in text.splitlines() if "= #ttg.nvidia_mma" in line)
    assert f"CGALayout = [[{a[0]}, {b[1]}]]" in accumulator


@pytest.mark.parametrize(
    ("rows", "a", "b", "rule"),
    [
        (128, [1, 0], [0, 1], "wgmma.blocks"),
        (128, [0, 1], [0, 0], "wgmma.blocks"),
        (64, [1, 0], [0, 0], "wgmma.rows"),
    ],
)
def test_operands_that_leave_a_block_no_whole_product_are_a_conflict(rows, a, b, rule):
    conflict = conflict_of(split_product(rows, a, b))
    assert rule in rules_of(conflict) and conflict.fixes


def test_a_newer_triton_that_misreads_unswizzled_rows_is_not_given_them():
    with hook.install(on_error="raise", cache=False) as installed:
        squared_case(swizzle=32, total=MMA).compile()
    module = installed.results[0].module.replace("ByteWidth = 32", "ByteWidth = 0")
    for version, is_wrong in ("3.6.0", False), ("3.9.0", True):
        with pytest.raises(LayoutConflict) as caught:
            Client().solve(module.replace(f'"{triton.__version__}"', f'"{version}"'))
        assert bool(caught.value.result.conflict.miscompiles) == is_wrong


@gluon.jit
def turned(x, y, SHARED: gl.constexpr):
    PLAIN: gl.constexpr = gl.BlockedLayout([1, 1], [4, 8], [4, 1], [1, 0])
    rows, columns = (
        gl.arange(0, 16, gl.SliceLayout(1, PLAIN)),
        gl.arange(0, 16, gl.SliceLayout(0, PLAIN)),
    )
    at = rows[:, None] * 16 + columns[None, :]
    buffer = gl.allocate_shared_memory(gl.float16, [16, 16], SHARED, gl.load(x + at))
    gl.store(y + at, buffer.permute((1, 0)).load(PLAIN))


def test_an_unswizzled_buffer_that_stock_fails_to_transpose_is_a_conflict():
    def is_right(kernel):
        x, y = np.arange(256, dtype="f2"), np.zeros(256, "f2")
        launch(kernel.asm["ptx"], (x, y), (1,))
        return np.array_equal(y.reshape(16, 16), x.reshape(16, 16).T)

    plain, swizzled = (
        Case(turned, "*fp16 *fp16", {"SHARED": gl.NVMMASharedLayout(n, 16, 2)}) for n in (0, 32)
    )
    assert not is_right(plain.compile()) and is_right(compiled(swizzled))
    assert "shared.unswizzled" in rules_of(conflict_of(plain, on_error="stock"))


def test_a_buffer_on_which_the_front_end_would_abort_is_refused_at_its_line():
    with pytest.raises(triton.CompilationError, match=r"give it in gl\.NVMMASharedLayout"):
        compiled(squared_case(shared=gl.SwizzledSharedLayout(8, 1, 8, [1, 0])))


def test_stock_is_never_given_the_layouts_that_stood_in_for_open_ones(monkeypatch):
    monkeypatch.setattr(TritonHook, "ask", lambda *_: 1 / 0)
    with pytest.raises(NoAnswer, match="Triton alone cannot take AutoLayout"):
        compiled(squared_case(), on_error="stock")


@gluon.jit
def paired(x, y):
    at = gl.arange(0, 256)[:, None] * 2 + gl.arange(0, 2)[None, :]
    even, odd = gl.load(x + at).split()
    gl.store(y + gl.arange(0, 256), even * 3 + odd)


@gluon.jit
def nibbles(x, y):
    values = gl.fp4_to_fp(gl.load(x + gl.arange(0, 512)), gl.bfloat16, 0)
    gl.store(y + gl.arange(0, 1024), values.to(gl.float32))


def test_an_open_tensor_is_split():
    x, y = np.arange(512, dtype="i4"), np.zeros(256, "i4")
    launch(compiled(Case(paired, "*i32 *i32", {})).asm["ptx"], (x, y), (1,))
    assert np.array_equal(y, x[::2] * 3 + x[1::2])


def unpacks(kernel, shape, axis):
    x = np.random.default_rng(0).integers(0, 256, shape).astype("u1")
    launch(kernel.asm["ptx"], (x.ravel(), y := np.zeros(2 * x.size, "f4")), (1,))
    codes = np.stack([x & 15, x >> 4], axis + 1).ravel()
    sizes = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes & 7]
    return np.array_equal(y, np.where(codes > 7, -sizes, sizes))


def test_open_bytes_are_unpacked():
    assert unpacks(compiled(Case(nibbles, "*u8 *fp32", {})), (512,), 0)


def unpacking(shape, axis, layout):
    draft = Draft(0, "pairs", written=True)
    draft.launch("sm_90", warps=(1,))
    unpacked = f"gl.fp4_to_fp({draft.loaded('u8', shape, layout)}, gl.bfloat16, {axis})"
    draft.store(unpacked, "fp32", [size << (a == axis) for a, size in enumerate(shape)])
    return draft.case()


@pytest.mark.parametrize(
    ("shape", "axis", "fields"),
    [
        ((64, 1), 0, ([1, 16], [32, 1], [1, 1], [1, 0])),
        ((128, 1), 0, ([4, 2], [32, 1], [1, 1], [1, 0])),
        ((8, 8, 8), 2, ([2, 2, 2], [2, 4, 4], [1, 1, 1], [1, 2, 0])),
    ],
)
def test_a_layout_that_parts_the_halves_of_a_byte_is_a_conflict(shape, axis, fields):
    case = unpacking(shape, axis, f"gl.BlockedLayout{fields}")
    assert not unpacks(case.compile(), shape, axis)
    conflict = conflict_of(case, on_error="stock")
    assert conflict.miscompiles
    assert unpacks(compiled(unpacking(shape, axis, conflict.fixes[0].code[0])), shape, axis)


def test_copies_in_later_registers_do_not_part_the_halves_of_a_byte():
    layout = "gl.BlockedLayout([2, 2], [32, 1], [1, 1], [0, 1])"
    assert unpacks(compiled(unpacking((64, 1), 0, layout)), (64, 1), 0)


@gluon.jit
def product(a, b, c, K: gl.constexpr, HOW: gl.constexpr):
    m, k = gl.arange(0, 32), gl.arange(0, K)
    left, right = (
        gl.load(a + m[:, None] * K + k[None, :]),
        gl.load(b + k[:, None] * 32 + m[None, :]),
    )
    if HOW == "mma_v2":
        total = ampere.mma_v2(left, right, gl.zeros([32, 32], gl.float32))
    elif HOW == "dot_fma":
        total = gl.dot_fma(left, right, gl.zeros([32, 32], gl.float32))
    else:
        total = dot(left, right)
    gl.store(c + m[:, None] * 32 + m[None, :], total)


@pytest.mark.filterwarnings("ignore::tilesat.clients.TilesatWarning")
@pytest.mark.parametrize(
    ("kind", "depth", "how", "on_matrix_units"),
    [
        ("fp16", 32, "dot", True),
        ("fp16", 32, "mma_v2", True),
        ("fp16", 4, "dot", False),
        ("fp32", 16, "dot", False),
        ("fp32", 16, "dot_fma", False),
        ("i32", 16, "dot", False),
    ],
)
def test_an_open_dot_takes_the_vector_units_only_where_it_has_no_instruction(
    kind, depth, how, on_matrix_units
):
    result, types = "i32" if kind == "i32" else "fp32", {"fp16": "f2", "fp32": "f4", "i32": "i4"}
    case = Case(product, f"*{kind} *{kind} *{result}", {"K": depth, "HOW": how})
    ptx, random = compiled(case).asm["ptx"], np.random.default_rng(0)
    a, b = (random.integers(-4, 5, s).astype(types[kind]) for s in ((32, depth), (depth, 32)))
    launch(ptx, (a.ravel(), b.ravel(), c := np.zeros(32 * 32, types[result])), (1,))
    assert (
        np.array_equal(c, (a.astype("f4") @ b).ravel()) and ("mma.sync" in ptx) == on_matrix_units
    )


@pytest.mark.filterwarnings("ignore::tilesat.clients.TilesatWarning")
@pytest.mark.parametrize("depth", [8, 16])
def test_an_open_dot_of_f64_is_on_matrix_units_if_it_is_as_deep_as_the_instruction(depth):
    ptx = compiled(Case(product, "*fp64 *fp64 *fp64", {"K": depth, "HOW": "dot"})).asm["ptx"]
    assert ("mma.sync" in ptx) == (depth == 16)


@gluon.jit
def along_rows(x, y, LAYOUT: gl.constexpr, HOW: gl.constexpr):
    at = gl.set_auto_layout(gl.arange(0, 64)[:, None] * 64 + gl.arange(0, 64)[None, :], LAYOUT)
    tile = gl.load(x + at)
    if HOW == "reduce":
        gl.store(y + gl.arange(0, 64), gl.reduce(tile, 1, tl.standard._sum_combine))
    elif HOW == "scan":
        gl.store(y + at, gl.associative_scan(tile, 1, tl.standard._sum_combine))
    else:
        gl.store(y + at, gl.gather(tile, tile & 63, 1))


def on_cluster(how, layout):
    return Case(along_rows, "*i32 *i32", {"LAYOUT": layout, "HOW": how}, num_ctas=2)


@pytest.mark.parametrize(("how", "split"), [("reduce", 1), ("scan", 0), ("gather", 1)])
def test_the_blocks_of_a_cluster_share_an_open_tensor_as_its_ops_allow(how, split):
    assert f"CGALayout = [[{split}, 0]]" in compiled(on_cluster(how, AUTO)).asm["ttgir"]


@pytest.mark.parametrize("how", ["reduce", "scan", "gather"])
def test_an_axis_that_blocks_split_is_a_conflict_whose_fix_compiles(how):
    written = gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0], [[0, 1]])
    conflict = conflict_of(on_cluster(how, written), on_error="stock")
    assert f"cluster.{how}" in rules_of(conflict) and conflict.fixes[0].code[0].startswith("gl.Bl")
    assert compiled(on_cluster(how, typed(conflict))).asm["cubin"]


@gluon.jit
def flattened(x, y, LAYOUT: gl.constexpr):
    at = gl.set_auto_layout(gl.arange(0, 16)[:, None] * 64 + gl.arange(0, 64)[None, :], LAYOUT)
    to = gl.arange(0, 256)[:, None] * 4 + gl.arange(0, 4)[None, :]
    gl.store(y + to, gl.load(x + at).reshape([256, 4]))


def test_indices_for_a_tile_whose_blocks_a_reshape_interleaved_are_a_conflict():
    outer, inner = (
        Case(flattened, "*i32 *i32", {"LAYOUT": layout}, num_ctas=2)
        for split in ([1, 0], [0, 1])
        for layout in [gl.BlockedLayout([1, 1], [4, 8], [2, 2], [1, 0], [split])]
    )
    assert compiled(outer).asm["cubin"]
    assert "cluster.runs" in rules_of(conflict_of(inner))


def conversion_on_cluster(shape, source, result):
    draft = Draft(0, "cluster", written=True)
    draft.launch("sm_90", warps=(1,), blocks=(2,))
    converted = f"gl.convert_layout({draft.loaded('fp32', shape, source)}, {result})"
    draft.store(converted, "fp32", shape)
    return draft.case()


def column(registers, lanes, split):
    return f"gl.BlockedLayout([{registers}, 1], [{lanes}, {32 // lanes}], [1, 1], [0, 1], {split})"


@pytest.mark.parametrize(
    ("shape", "source", "result"),
    [
        ((32, 1), column(1, 32, [[0, 1]]), column(2, 16, [[0, 0]])),
        ((32,), f"gl.SliceLayout(1, {column(1, 32, [[0, 1]])})", None),
        ((32,), f"gl.SliceLayout(0, {column(1, 1, [[0, 0]])})", None),
    ],
)
def test_shuffles_that_triton_takes_to_cross_blocks_are_a_conflict(shape, source, result):
    result = result or "gl.BlockedLayout([2], [32], [1], [0], [[0]])"
    case = conversion_on_cluster(shape, source, result)
    with pytest.raises(RuntimeError):
        case.compile()
    conflict = conflict_of(case)
    assert "cluster.convert" in rules_of(conflict) and conflict.fixes
    assert compiled(conversion_on_cluster(shape, source, "gl.AutoLayout()")).asm["cubin"]


def test_a_conversion_through_shared_memory_may_spell_the_same_blocks_in_two_ways():
    case = conversion_on_cluster((32, 1), column(1, 32, [[0, 1]]), column(4, 8, [[0, 0]]))
    assert compiled(case).asm["cubin"]


@triton.jit
def plain(x, y, HOW: tl.constexpr):
    rows, columns = tl.arange(0, 128)[:, None], tl.arange(0, 64)[None, :]
    tile = tl.load(x + rows * 64 + columns)
    if HOW == "scan":
        tile = tl.cumsum(tile, 0)
    elif HOW == "sum":
        tile -= tl.sum(tile, 1, keep_dims=True)
    else:
        tile = tl.dot(tile, tl.load(x + tl.arange(0, 64)[:, None] * 64 + columns)).to(tl.float16)
    tl.store(y + rows * 64 + columns, tile)


def test_a_triton_scan_that_blocks_split_is_told_to_take_one_block():
    conflict = conflict_of(Case(plain, "*fp16 *fp16", {"HOW": "scan"}, num_ctas=2), "stock")
    assert [fix.message for fix in conflict.fixes] == ["launch the kernel with num_ctas=1"]


@pytest.mark.filterwarnings("ignore::tilesat.clients.TilesatWarning")
@pytest.mark.parametrize("how", ["sum", "dot"])
def test_a_triton_kernel_that_stock_compiles_on_a_cluster_still_compiles(how):
    assert compiled(Case(plain, "*fp16 *fp16", {"HOW": how}, num_ctas=2)).asm["cubin"]


def test_a_rule_that_is_too_strict_breaks_no_build(monkeypatch):
    monkeypatch.setattr(clusters, "_spells_no_split", lambda *_: False)
    with pytest.warns(TilesatWarning, match="cannot reduce"):
        assert compiled(Case(plain, "*fp16 *fp16", {"HOW": "sum"}, num_ctas=2), "stock")


@gluon.jit
def third(x, y, START: gl.constexpr):
    at = START + gl.arange(0, 1024)
    gl.store(y + at, gl.load(x + at))


@gluon.jit
def thirds(x, y):
    parts: gl.constexpr = [1, 4]
    gl.warp_specialize(
        [(third, (x, y, 0)), (third, (x, y, 1024)), (third, (x, y, 2048))], parts, [80, 80]
    )


def test_partitions_of_different_sizes_write_one_array_each_in_its_own_layout():
    module = compiled(Case(thirds, "*fp32 *fp32", {})).asm["ttgir"]
    assert "warpsPerCTA = [1]" in module and "warpsPerCTA = [4]" in module


@triton.jit
def small_gather(pairs, out):
    rows, columns = tl.arange(0, 8)[:, None], tl.arange(0, 8)[None, :]
    table = tl.load(pairs + rows * 2 + tl.arange(0, 2)[None, :])
    tl.store(out + rows * 8 + columns, tl.gather(table, (rows + columns) & 1, 1))


def test_a_gather_that_tritons_own_pass_fails_on_is_rescued():
    case = Case(small_gather, "*i32 *i32", {}, num_warps=2)
    with pytest.raises(RuntimeError):
        case.compile()
    pairs, out = np.arange(16, dtype="i4"), np.zeros(64, "i4")
    assert not launch(compiled(case).asm["ptx"], (pairs, out), (1,))
    assert out.tolist() == [2 * row + (row + column) % 2 for row in range(8) for column in range(8)]


def test_an_alias_that_nothing_uses_does_not_make_ttir_ttgir():
    ttir = Case(plain, "*fp16 *fp16", {"HOW": "sum"}).compile().asm["ttir"]
    alias = "#unused = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>\n"
    answers = [Client().solve(text, "sm_90a") for text in (ttir, alias + ttir)]
    assert answers[0].cost == answers[1].cost and "ttg.num-warps" in answers[1].module


@pytest.mark.slow
@pytest.mark.parametrize("version", [None, "3.9"])
def test_verdicts_on_generated_kernels_agree_with_the_lowering(version):
    command = [sys.executable, "-m", "benchmarks.gluon_sweep", "--count", "60", "--jobs", "1"]
    environment = version and environment_with_triton(version)
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert " lowers: " in done.stdout and " refused: " in done.stdout
