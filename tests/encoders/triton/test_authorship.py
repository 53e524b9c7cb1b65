"""A Gluon kernel's cached TTGIR keeps its author's layouts, and a Triton kernel's is solved."""

import re
from pathlib import Path

import pytest
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from testkit.harness.servers import run_tilesat
from testkit.kernels.triton import CASES, Case
from testkit.kernels.triton.lowering import context
from tilesat.clients import Client
from tilesat.clients import triton as tilesat
from tilesat.encoders.triton import bridge
from tilesat.encoders.triton.authorship import has_authors_marks, with_origin

UNUSUAL = gl.BlockedLayout([1, 2], [2, 16], [2, 2], [1, 0])
AS_TRITON = gl.BlockedLayout([1, 8], [1, 32], [4, 1], [1, 0])


@gluon.jit
def written(x, y, TILE: gl.constexpr, CONVERTS: gl.constexpr):
    r, c = gl.arange(0, 4, gl.SliceLayout(1, TILE)), gl.arange(0, 256, gl.SliceLayout(0, TILE))
    at = r[:, None] * 256 + c[None, :]
    tile = gl.load(x + at)
    if CONVERTS:
        sums = gl.sum(tile.to(gl.float32), 0)
        row: gl.constexpr = gl.BlockedLayout([2], [32], [4], [0])
        gl.store(y + gl.arange(0, 256, row), gl.convert_layout(sums, row))
    else:
        gl.store(y + at, tile - gl.sum(tile.to(gl.float32), 0)[None, :])


@triton.jit
def inferred(x, y):
    r, c = tl.arange(0, 4), tl.arange(0, 256)
    tl.store(y + c, tl.sum(tl.load(x + r[:, None] * 256 + c[None, :]).to(tl.float32), 0))


def cached(case):
    return next(Path(f) for f in case.compile().metadata_group.values() if f.endswith(".ttgir"))


def gluon_file(tile, converts=False):
    types = "*fp16 *fp32" if converts else "*fp16 *fp16"
    return cached(Case(written, types, {"TILE": tile, "CONVERTS": converts}))


def triton_file():
    return cached(Case(inferred, "*fp16 *fp32", {}))


def is_marked(file, without=None):
    text = file.read_text().replace(without, "other.") if without else file.read_text()
    return has_authors_marks(bridge.load(text, context()), text)


def load_layout(module):
    return re.search(r"sizePerThread = [^}]*", re.search(r'"tt.load".*', module)[0])[0]


def test_an_access_a_conversion_or_a_buffer_that_triton_would_not_make_is_a_mark():
    assert is_marked(gluon_file(UNUSUAL))
    assert is_marked(gluon_file(AS_TRITON, converts=True))
    assert is_marked(cached(CASES["gluon_staged"]))
    assert not is_marked(gluon_file(AS_TRITON))


def test_tritons_own_layouts_and_ours_are_no_mark():
    assert not is_marked(stock := triton_file())
    with tilesat.install(on_error="raise"):
        ours = triton_file()
    assert "convert_layout" in stock.read_text() and not is_marked(ours)
    assert is_marked(ours, without="tilesat."), "only the hook's attribute tells"


def test_a_server_tells_the_two_apart_by_the_text_alone(server_url):
    client, text = Client(server_url), gluon_file(UNUSUAL).read_text()
    assert "[1, 2], threadsPerWarp = [2, 16]" in load_layout(client.solve(text).module)
    checked = client.check(text)
    assert (checked.status, checked.cost) == ("valid", checked.optimum)
    result = client.solve(triton_file().read_text())
    assert result.cost < result.baseline_cost


def test_the_user_may_say_that_the_layouts_are_free():
    text = gluon_file(UNUSUAL).read_text()
    result = Client().solve(
        text.replace("attributes {", 'attributes {tilesat.language = "triton", ', 1)
    )
    assert result.cost < result.baseline_cost


def test_the_files_beside_it_decide_where_the_text_cannot():
    file = gluon_file(AS_TRITON)
    assert load_layout(Client().solve(file.read_text()).module) != load_layout(
        kept := run_tilesat("solve", file).stdout
    )
    assert "[1, 8], threadsPerWarp = [1, 32], warpsPerCTA = [4, 1]" in load_layout(kept)


@pytest.mark.parametrize(
    ("neighbours", "said", "language"),
    [
        ([".source"], "", "gluon"),
        ([".glir"], "", "gluon"),
        ([".source", ".ttir"], "", "triton"),
        ([".source"], 'tilesat.language = "triton", ', "triton"),
        ([], "", None),
    ],
)
def test_a_file_is_marked_once_by_its_neighbours(neighbours, said, language, tmp_path):
    for suffix in neighbours:
        (tmp_path / f"k{suffix}").touch()
    text = f'#a = 1\nmodule attributes {{{said}ttg.target = "cuda:90"}} {{\n}}'
    marked = with_origin(text.encode(), tmp_path / "k.ttgir").decode()
    assert re.findall(r'tilesat.language = "(\w+)"', marked) == [language] * bool(language)


def test_check_reads_the_files_beside_it_too():
    assert run_tilesat("check", gluon_file(AS_TRITON), "--max-ratio", "1").returncode == 0


def test_the_metadata_beside_a_file_names_its_release(tmp_path):
    (tmp_path / "k.source").touch()
    (tmp_path / "k.json").write_text('{"name": "k", "triton_version": "3.8.0+git1a2b"}')
    marked = with_origin(b'module attributes {ttg.target = "cuda:90"} {\n}', tmp_path / "k.ttgir")
    assert b'tilesat.triton = "3.8.0+git1a2b", ' in marked
