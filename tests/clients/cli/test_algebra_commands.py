"""`tilesat layout` and `tilesat swizzle`, and every example of their page in the docs."""

import doctest
import io
import json
import re
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from tilesat.clients.cli import main

PAGE = Path(__file__).parents[3] / "docs" / "layout-algebra.md"
EXAMPLES = re.findall(r"^\$ tilesat (.*)\n((?:(?!\$ |```).*\n)*)", PAGE.read_text(), re.MULTILINE)


@pytest.fixture
def tilesat(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["tilesat", *arguments])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize(("command", "printed"), EXAMPLES, ids=[command for command, _ in EXAMPLES])
def test_the_commands_in_the_docs_print_what_is_shown(tilesat, command, printed):
    _, output, errors = tilesat(*shlex.split(command))
    assert output + errors == printed


def test_the_python_in_the_docs_and_docstrings_runs():
    page = doctest.DocTestParser().get_doctest(
        PAGE.read_text().replace("```", ""), {}, "page", "", 0
    )
    modules = [
        import_module(f"tilesat.solver.layouts.{n}") for n in ("cute", "linear", "banks", "swizzle")
    ]
    for outcome in [doctest.DocTestRunner().run(page), *map(doctest.testmod, modules)]:
        assert outcome.attempted
        assert not outcome.failed


def test_an_expression_saved_on_windows_is_read_from_standard_input(tilesat):
    saved = "\ufeffcoalesce(\r\n\r\n  (2,4):(1,2))\r\n".encode()
    assert tilesat("layout", "-", "--no-draw", stdin=saved) == (0, "8:1\n", "")
    status, _, errors = tilesat("layout", "-", stdin=b"size(\n  4:1,,)")
    assert (status, errors.startswith("error: expression:2:7: ")) == (2, True)


def test_the_picture_goes_to_a_file_or_alone_to_standard_output(tilesat):
    assert tilesat("layout", "(4,8):(8,1)", "--svg", "a.svg") == (0, "(4,8):(8,1)\n", "")
    assert tilesat("layout", "(4,8):(8,1)", "--svg", "-")[1] == Path("a.svg").read_text()
    assert tilesat("layout", "size(4:1)", "--svg", "a.svg")[0] == 2
    assert Path("a.svg").read_text().startswith("<svg")


def test_a_linear_layout_is_printed_so_that_it_can_be_read_again(tilesat):
    for text in ("wgmma(shape=[64,8])", "to_linear(Sw<1,0,1> o (2,2):(2,1))"):
        first = tilesat("layout", text)
        assert first[0] == 0
        assert tilesat("layout", first[1].splitlines()[0]) == first


def test_json_has_the_same_answer_for_every_spelling_of_the_input(tilesat):
    results = [
        json.loads(
            tilesat(
                "swizzle", tile, "--dtype", dtype, "--target", target, "-r", "columns", "--json"
            )[1]
        )
        for tile, dtype, target in [
            ("32x32", "f32", "sm_90a"),
            ("(32, 32)", "jnp.float32", "SM_90"),
        ]
    ]
    assert results[0] == results[1]
    assert (results[0]["wavefronts_before"], results[0]["wavefronts"]) == (1024, 32)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("swizzle 64x64", 2, "at least one access"),
        ("swizzle 64by64 -r rows", 2, "as in 128x64"),
        ("swizzle 64x64 -r rows --dtype f12", 2, "not 12"),
        ("swizzle 64x64 -r rows --family xor", 2, "family"),
        ("swizzle 64x64 -r rows -r rows(16)", 2, "over 16 bytes"),
        ("swizzle 64x64 -r rows -r diagonal", 2, "read 2:1:1: unknown name"),
        ("swizzle 65536x65536 -r rows", 2, "over the limit"),
        ("swizzle 64x64 -r rows(8) --order 0,1 --family tma", 1, "gives every access its vector"),
    ],
)
def test_a_refusal_names_its_cause(tilesat, arguments, status, cause):
    ended, output, errors = tilesat(*arguments.split())
    assert (ended, output) == (status, "")
    assert cause in errors


def test_commands_and_routes_load_without_z3_or_numpy():
    code = (
        "import sys, tilesat.clients.cli.algebra, tilesat.service.http.routes.algebra;"
        "sys.exit('z3' in sys.modules or 'numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
