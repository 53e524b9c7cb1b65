import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilesat.encoders.ir.locator import unescaped
from tilesat.service.names import function_at, identify, written_name

SOURCE = '''\
def attention(
    q_ref,
    o_ref,
):
    def step(i):
        return i

    """A string."""
# A comment.
    for i in range(2):
        o_ref[...] = (
            q_ref[...]
        )

x = 1
'''


def printed(text):
    """As MLIR prints a string."""
    plain = set(range(32, 127)) - set(b'"\\')
    spelled = {byte: chr(byte) for byte in plain} | {ord("\\"): "\\\\"}
    return "".join(spelled.get(byte, f"\\{byte:02X}") for byte in text.encode())


@given(st.text() | st.text('\\%41C3"ö'))
def test_any_name_is_read_as_it_was_written(name):
    assert unescaped(printed(name)) == name


@pytest.mark.parametrize(
    "module",
    [
        r'"builtin.module"() <{sym_name = "gr\C3\B6\C3\9Fe"}> ({',
        r'module @"gr\C3\B6\C3\9Fe" attributes {',
        '#loc = loc("/home/ann@work/a.py":1:0)\nmodule {\n tt.func public @"größe"(',
    ],
)
def test_a_kernel_is_named_in_either_form_of_module(module):
    assert identify(module).kernel == "größe"


def test_the_files_are_the_authors_and_not_the_compilers():
    module = r"""loc("/env/site-packages/jax/_src/core.py":3:1) loc("x"("/m\C3\B6del.py":12:4))
    loc(callsite("/env/site-packages/fla/ops.py":7:0 at "/m\C3\B6del.py":2:0))"""
    assert identify(module)[1:] == (12, ["/mödel.py", "/env/site-packages/fla/ops.py"])


@pytest.mark.parametrize(
    ("line", "name"), [(1, "attention"), (6, "step"), (12, "attention"), (15, None)]
)
def test_a_line_belongs_to_the_innermost_function_around_it(line, name):
    assert function_at(SOURCE, line) == name


def test_only_a_kernel_with_no_name_takes_its_functions():
    for symbol, name in (("anonymous", "attention"), ("given", "given")):
        identity = identify(f'module @{symbol} {{ }} loc("a.py":11:0)')
        assert written_name(identity, {"a.py": SOURCE}) == name
