import builtins
import os
import pickle
import tokenize

import pytest

from testkit.inputs import toy_compiler
from testkit.inputs.toy_compiler import module, request
from tilesat.clients.errors import LayoutConflict
from tilesat.clients.render import render_check, render_conflict, render_why
from tilesat.encoders import dialects
from tilesat.service import engine

LINES = ("a = load", "b = cast.strided4 a", "c = reduce b")


@pytest.fixture(autouse=True)
def toy(monkeypatch):
    monkeypatch.setattr(dialects, "compiler", lambda dialect: toy_compiler)


def conflict_in(file, **fields):
    return engine.solve(request(module(*LINES, file=file), **fields))


@pytest.mark.parametrize(("mark", "end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_conflict_shows_its_source_lines(tmp_path, monkeypatch, mark, end):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kernel.py").write_bytes((mark + end.join(LINES)).encode())
    assert str(LayoutConflict(conflict_in(tmp_path / "kernel.py"))).split("\n")[1:9] == [
        "  kernel.py:2:4  cast asks for strided4",
        "    | b = cast.strided4 a",
        "    |     ^",
        "  kernel.py:3:4  reducing needs a tiled layout",
        "  kernel.py:3:4  no conversion leads from strided4 to a tiled layout",
        "    | c = reduce b",
        "    |     ^",
        "fix: remove the cast at kernel.py:2, or change it to rows",
    ]


def test_only_the_client_opens_a_path_that_a_module_names(tmp_path, monkeypatch):
    source, opened = tmp_path / "kernel.py", []
    source.write_text("secret\n" * 3)
    for owner, name in ((builtins, "open"), (tokenize, "open")):
        real = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda f, *a, real=real, **k: opened.append(str(f)) or real(f, *a, **k)
        )
    result = conflict_in(source, view=True)
    assert str(source) not in opened
    assert "secret" not in result.model_dump_json()
    assert "secret" in render_conflict(result)
    assert str(source) in opened


def test_a_module_without_locations_shows_its_own_lines():
    text = module(*LINES, file=None)
    result = engine.solve(request(text, name="<stdin>"))
    assert '| %b = "toy.cast"(%a)' in render_conflict(result, {"<stdin>": text.encode()})


@pytest.mark.parametrize("kind", ["missing", "pipe", "folder", "binary", "short"])
def test_a_source_that_cannot_be_read_is_left_out(tmp_path, kind):
    path = tmp_path / "kernel.py"
    make = {
        "pipe": lambda: os.mkfifo(path),
        "folder": path.mkdir,
        "binary": lambda: path.write_bytes(b"\xff\xfe\n" * 9),
        "short": lambda: path.write_text("one line"),
    }
    make.get(kind, lambda: None)()
    text = render_conflict(conflict_in(path))
    assert "cast asks for strided4" in text
    assert "|" not in text


def test_control_characters_never_reach_the_terminal():
    text = render_conflict(conflict_in("a\\1B[2J\\0Ab.py"))
    assert "a?[2J?b.py:2:4" in text
    assert "\x1b" not in text


def test_a_conflict_survives_pickling_with_its_link():
    conflict = LayoutConflict(conflict_in("kernel.py"), "http://127.0.0.1/#1")
    assert str(pickle.loads(pickle.dumps(conflict))) == str(conflict)
    assert str(conflict).endswith("\ndetails: http://127.0.0.1/#1")


def test_a_check_lists_each_cost_beside_the_best():
    slow = engine.solve(request(module("a = load", "store a"), force="0=rows")).module
    assert render_check(engine.check(request(slow))).split("\n")[:2] == [
        "valid: the layouts cost 6 on toy, where the optimum is 0",
        "  kernel.py:1:4  cost 3, best 0: the access is not coalesced (rows); "
        "the best has strided2",
    ]


def test_why_shows_the_reasons_and_the_what_if():
    text = module("a = matmul", "b = exp a")
    assert render_why(engine.why(request(text, value=1, layout="columns"))).split("\n")[2:] == [
        "why not strided2, strided4:",
        "  kernel.py:1:4  a matmul leaves its result in rows",
        "  kernel.py:2:4  no conversion leads from rows to strided2 or strided4",
        "what if columns: the kernel costs 10 (+10)",
        "  kernel.py:2:4  cost 10, best 0: converts a 64x128 f32 value from rows to columns",
    ]
