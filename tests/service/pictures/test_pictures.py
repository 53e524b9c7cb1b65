"""Pictures agree with the layouts that they draw, and with the wavefronts that are priced."""

import re
from itertools import product
from pathlib import Path

import httpx
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from testkit.inputs.dashboard_examples import bundled
from testkit.inputs.small_modules import conflict, squares
from testkit.kernels.triton import CASES
from testkit.kernels.triton.lowering import lowered
from tilesat.encoders.ir.graph import parse_type
from tilesat.encoders.mosaic_gpu import layouts as mosaic
from tilesat.encoders.mosaic_gpu.rules.memory import cheapest, wish_of
from tilesat.encoders.mosaic_tpu import layouts as tpu
from tilesat.encoders.pictures import painter
from tilesat.encoders.triton import buffers
from tilesat.encoders.triton.attributes import parse_layout
from tilesat.encoders.triton.layouts import linear
from tilesat.service.algebra import answers
from tilesat.service.algebra.schemas import SwizzleRequest
from tilesat.service.pictures import swizzles
from tilesat.service.pictures.banks import placement
from tilesat.service.schemas import Request
from tilesat.service.solving.run import Run
from tilesat.solver.layouts import distributed

BLOCKED = (
    "#ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1],"
    " order = [1, 0]}>"
)
MMA = (
    "#ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [2, 2],"
    " instrShape = [16, 8]}>"
)


def holders(dialect, layout, shape, element="f32"):
    """For each element, every one of its holders."""
    type = parse_type(f"vector<{'x'.join(map(str, shape))}x{element}>")
    held = painter(dialect).holders(layout, type, np.arange(type.size))
    every = np.array([level.values for level in held.levels]).T[:, None]
    for copy in held.copies:
        every = np.concatenate([every, every ^ np.array(copy)], axis=1)
    assert ((every >= 0) & (every < [level.size for level in held.levels])).all()
    assert len(np.unique(every.reshape(-1, len(held.levels)), axis=0)) == every[..., 0].size
    return [level.name for level in held.levels], every


def assert_inverts(form, names, every):
    assert every[..., 0].size == np.prod(list(form.inputs.values()))
    step = max(len(every) // 61, 1) | 1
    for element in range(0, len(every), step):
        for holder in every[element]:
            at = form(**dict(zip(names, map(int, holder), strict=True)))
            assert np.ravel_multi_index(at, form.shape) == element


def test_every_named_mosaic_gpu_layout_is_drawn_as_its_linear_form():
    painter("mosaic_gpu")
    assert len(mosaic.NAMES) > 10
    for layout in mosaic.NAMES:
        shape = (2, *layout.tile[:-1], 2 * layout.tile[-1])
        threads = [
            [distributed.Replicated(d) if d > 0 else d for d in dims]
            for dims in (layout.warps, layout.lanes)
        ]
        form = distributed.mosaic_tiled(shape, layout.tiles, *threads, layout.vector_dim)
        assert_inverts(form, *holders("mosaic_gpu", layout, shape))
    strided = holders("mosaic_gpu", mosaic.Strided(4), (8, 256))
    assert_inverts(distributed.mosaic_strided((8, 256), 4), *strided)


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        (BLOCKED, (32, 64)),
        (BLOCKED, (8, 2)),
        (f"#ttg.slice<{{dim = 1, parent = {BLOCKED}}}>", (64,)),
        (MMA, (64, 32)),
        (f"#ttg.dot_op<{{opIdx = 1, parent = {MMA}, kWidth = 2}}>", (32, 32)),
        (
            "#ttg.amd_mfma<{version = 3, warpsPerCTA = [2, 2], instrShape = [32, 32, 8],"
            " isTransposed = true}>",
            (64, 64),
        ),
        (
            "#ttg.linear<{register = [[1, 1]], lane = [[0, 1], [1, 0], [0, 2], [0, 0], [2, 2]],"
            " warp = [[2, 0]], block = []}>",
            (4, 4),
        ),
    ],
)
def test_every_holder_of_a_triton_element_is_listed_once(text, shape):
    import tilesat.encoders.triton.amd  # noqa: F401

    layout = parse_layout(text)
    names, every = holders("triton", layout, shape)
    assert_inverts(linear(layout, shape), names, every)


@given(
    st.sampled_from([(32, 8), (32, 2), (32, 1), (16, 16), (16, 4), (16, 1), (8, 32), (8, 8)]),
    st.integers(0, 31),
    st.integers(0, 300),
    st.tuples(st.integers(1, 2), st.integers(1, 20), st.integers(1, 300)),
)
def test_no_two_tpu_elements_share_a_place_and_every_vreg_is_counted(tiling, row, lane, shape):
    bits, rows = tiling
    layout = tpu.Layout(bits, row % rows, lane, rows, 128 * 32 // bits if rows == 1 else 128)
    assume(layout.fits(tpu.Form(shape, bits)))
    _, every = holders("mosaic_tpu", layout, shape, f"i{bits}")
    assert len(np.unique(every[..., 0])) == layout.vregs(shape)


@pytest.mark.parametrize(
    ("text", "shape", "element", "at", "expected"),
    [
        ("32,{0,0},(8,128)", (16, 256), "f32", (9, 130), [[3, 1, 2]]),
        ("16,{0,0},(16,128)", (16, 128), "bf16", (5, 7), [[0, 2, 7, 1]]),
        ("32,{0,0},(1,128)", (1, 1024), "f32", (0, 300), [[0, 2, 44]]),
        ("32,{*,0},(8,128)", (1, 128), "f32", (0, 5), [[0, s, 5] for s in range(8)]),
        ("32,{0,*},(8,128),-1", (16,), "f32", (10,), [[1, 2, n] for n in range(128)]),
    ],
)
def test_tpu_elements_lie_where_the_layout_says(text, shape, element, at, expected):
    _, every = holders("mosaic_tpu", tpu.Layout.parse(text), shape, element)
    assert sorted(every[np.ravel_multi_index(at, shape)].tolist()) == expected


def drawn_transfers(example, change=lambda module: module):
    """Each load and store of an example, under each pair of its candidates that can be drawn."""
    request = bundled(example)["request"]
    run = Run(Request(**request | {"module": change(request["module"])}))
    encoding, paints = run.encode(), painter(run.dialect)
    for made in paints.transfers(encoding):
        domains = (encoding.problem.domains[v].values for v in (made.registers, made.memory))
        pairs = list(product(*domains))
        for registers, kept in pairs[:: max(len(pairs) // 30, 1) | 1]:
            memory = paints.memory(encoding, kept, made.buffer)
            if memory and (moves := paints.moves(encoding, made, registers, kept)):
                elements = np.arange(made.buffer.type.size)
                for place in (memory.plain, memory.placed):
                    assert len(np.unique(place(elements))) == len(elements)
                drawn = placement(memory, memory.placed(elements), moves, made.store)
                for each in drawn.instructions:
                    assert bool(each.conflicting) == (each.wavefronts > each.ideal)
                yield encoding, made, registers, kept, moves, drawn


def as_mma_halves(module):
    """The same transposition in f16, read back in a layout that ldmatrix can fill."""
    return re.sub(r"#ttg.blocked<\{sizePerThread = \[4, 1\].*?>", MMA, module).replace("f32", "f16")


@pytest.mark.parametrize("change", [str, as_mma_halves])
def test_a_triton_access_is_drawn_with_the_wavefronts_that_are_priced(change):
    kinds = set()
    for encoding, made, registers, kept, moves, drawn in drawn_transfers(
        "staged_transpose", change
    ):
        site = buffers.transfer_of(made.buffer, made.store)
        priced = buffers.traffic(registers, kept, site, encoding.model.target)
        assert drawn.count * drawn.instructions[0].wavefronts == priced.wavefronts
        kinds.add((moves.matrix, priced.ways > 1))
    assert {(False, False), (False, True)} <= kinds
    assert change is str or any(matrix for matrix, _ in kinds)


@pytest.mark.parametrize("example", ["transposed_matmul", "strided_reduction"])
def test_a_mosaic_gpu_access_has_conflicts_where_they_are_priced(example):
    kinds = set()
    for encoding, made, registers, kept, moves, drawn in drawn_transfers(example):
        priced = cheapest(registers, kept, encoding.model.transfers[made.op][2], wish_of(made.op))
        conflicts = bool(drawn.instructions[0].conflicting)
        assert conflicts == bool(priced.excess) or moves.note, (registers, kept)
        kinds.add(conflicts)
    assert kinds == {False, True}


@pytest.mark.parametrize(
    "fields",
    [
        {"shape": [64, 64], "reads": ["ldmatrix", "wgmma"], "family": "tma"},
        {"shape": [32, 32], "dtype": "f32", "reads": ["columns"], "family": "padding"},
        {"shape": [64, 64], "reads": ["columns(8)"], "family": "triton", "target": "gfx950"},
    ],
)
def test_a_swizzle_is_drawn_with_the_wavefronts_that_it_reports(fields):
    request = SwizzleRequest(writes=["rows"], **fields)
    reports = answers.swizzle(request).accesses
    for report, overlay in zip(reports, swizzles.draw(request), strict=True):
        for traffic, drawn in ((report.before, overlay.before), (report.after, overlay.after)):
            assert traffic.wavefronts == 4 * drawn.count * drawn.instructions[0].wavefronts


@pytest.mark.parametrize(
    ("module", "asked", "code"),
    [
        (squares(), {"value": 10_000}, "unknown_value"),
        (squares(), {"value": 0}, "unknown_value"),
        (squares(), {"layout": "WGMMB"}, "unknown_layout"),
        (squares(), {"row": 64}, "bad_request"),
        (squares(), {"access": 1}, "bad_request"),
        (squares(), {"options": {"timeout_s": 80_000}}, "bad_request"),
        (conflict(), {}, "unknown_layout"),
    ],
)
def test_what_cannot_be_drawn_is_refused_by_name(server_url, module, asked, code):
    with httpx.Client(base_url=server_url, timeout=120) as api:
        view = api.post("/v1/solve?view=true", content=module).json()["view"]
        value = next(v["id"] for v in view["values"] if v["candidates"] is not None)
        solve = api.post("/v1/solve", content=module).json()["id"]
        response = api.post(f"/v1/solves/{solve}/picture", json={"value": value} | asked)
    assert (response.status_code, response.json()["code"]) == (422, code)


def test_the_chosen_answer_is_drawn_even_if_another_is_cheaper(server_url):
    module = lowered(CASES["mixed_elementwise"])
    with httpx.Client(base_url=server_url, timeout=120) as api:
        viewed = api.post("/v1/solve?view=true", content=module).json()
        assert viewed["choice"]["cheapest_cost"] < viewed["cost"]
        path = f"/v1/solves/{api.post('/v1/solve', content=module).json()['id']}/picture"
        chosen = {v["id"]: v["layout"] for v in viewed["view"]["values"] if v["layout"]}
        drawn = {value: api.post(path, json={"value": value}).json()["layout"] for value in chosen}
    assert chosen and drawn == chosen


def test_the_example_in_the_manual_runs(server_url, tmp_path, monkeypatch, capsys):
    manual = (Path(__file__).parents[3] / "docs" / "dashboard.md").read_text()
    (code,) = re.findall(r"```python\n(.*?)```", manual, re.S)
    (tmp_path / "kernel.mlir").write_text(squares())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TILESAT_URL", server_url)
    exec(code, {})
    assert capsys.readouterr().out == "{'warp': 0, 'lane': 0, 'register': 0}\n"
