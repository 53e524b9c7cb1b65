import pytest
from hypothesis import given
from hypothesis import strategies as st

from testkit.inputs.small_modules import doubling_aliases, nested, squares
from tilesat.encoders.errors import InputError
from tilesat.encoders.ir.source import Limits, read_source

CLEAN = squares()


def refusal(module, **limits):
    with pytest.raises(InputError) as caught:
        read_source(module, Limits(**limits))
    return caught.value


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_a_byte_order_mark_and_line_endings_leave_no_trace(mark, newline):
    saved = mark + CLEAN.replace("\n", newline)
    assert read_source(saved, Limits()) == read_source(saved.encode(), Limits()) == CLEAN


@pytest.mark.parametrize("codec", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_wide_encodings_are_named(codec):
    assert "UTF-16" in refusal(CLEAN.encode(codec)).detail


def test_a_byte_that_is_not_utf8_is_given_its_line():
    assert "line 3" in refusal(b"\n\n// caf\xe9\n" + CLEAN.encode()).detail


@pytest.mark.parametrize(("stray", "name"), [("\xa0", "NO-BREAK SPACE"), ("\x1b[0m", "colour")])
def test_an_invisible_character_is_named_unless_it_is_in_a_string_or_comment(stray, name):
    assert read_source(f'"{stray}" // {stray}', Limits())
    detail = refusal(f"module {{\n{stray}}}").detail
    assert name in detail and "line 2" in detail


@pytest.mark.parametrize("between", ["", "// -----\n", "// -----// IR Dump After cse //----- //\n"])
@pytest.mark.parametrize("module", [CLEAN, '#a = 1\n"builtin.module"() ({\n}) : () -> ()\n'])
def test_several_modules_are_refused_as_such(module, between):
    error = refusal(module + between + module)
    assert error.code == "several_modules"
    assert ("put a line" in error.detail) == (not between)


def test_a_module_inside_another_is_not_a_second_one():
    text = f'module {{\n// }}\n"a.b"() {{s = "}}"}} : () -> ()\n{CLEAN}{CLEAN}}}'
    assert read_source(text, Limits()) == text


def test_the_size_limit_counts_bytes():
    assert read_source("e" * 10, Limits(module_bytes=10))
    assert "limit of 10 bytes" in refusal("é" * 6, module_bytes=10).detail


def test_nesting_is_refused_just_past_the_limit():
    assert read_source(nested(199), Limits())
    assert "limit of 200" in refusal(nested(200)).detail
    assert refusal("loc(" + "callsite(" * 5000).code == "too_deep"


def test_brackets_in_strings_comments_and_arrows_do_not_nest():
    text = 'module { "{{{{\\"{{{{" // [[[[\n () -> (), d0 >= 0 }'
    assert read_source(text, Limits(nesting=1)) == text


def test_aliases_that_double_are_refused_but_long_call_stacks_are_not():
    assert refusal(doubling_aliases()).code == "too_complex"
    frames = [f"#loc{n + 1} = loc(callsite(#loc0 at #loc{n}))" for n in range(500)]
    assert read_source("\n".join([CLEAN, '#loc0 = loc("a.py":1:1)', *frames]), Limits())


@given(st.binary() | st.lists(st.sampled_from('{}<>()[]"\\/#!=a \r\n')).map("".join))
def test_anything_is_read_or_refused(module):
    try:
        source = read_source(module, Limits(nesting=3))
    except InputError as error:
        assert error.code in ("bad_encoding", "too_deep")
    else:
        assert "\r" not in source
