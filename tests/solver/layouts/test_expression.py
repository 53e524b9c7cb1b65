import contextlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testkit.inputs.random_layouts import cute_layout, seeded
from tilesat.encoders.errors import InputError
from tilesat.service.algebra import answers
from tilesat.service.algebra.schemas import LayoutRequest
from tilesat.solver.layouts import distributed, expression, spelling
from tilesat.solver.layouts.cute.notation import NotationError
from tilesat.solver.layouts.cute.tuples import show
from tilesat.solver.layouts.expression import read_access, read_shared
from tilesat.solver.layouts.shared import Tile

TILE = Tile.of((64, 64), 16)
BLOCKED = "blocked([1,2],[4,8],[1,1],[1,0],shape=[8,16])"
_, WORDS = answers.readable("")
FUNCTIONS = sorted({*expression._ALGEBRA, *WORDS.functions, *WORDS.of_the_tile, "linear"})


def evaluate(text):
    return expression.evaluate(text, WORDS)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("(10,2):(16,4) o (3,4):(1,5)", "(3,(2,2)):(16,(80,4))"),
        ("composition((12,(4,8)):(59,(13,1)), <3:4, 8:2>)", "(3,(2,4)):(236,(26,1))"),
        ("logical_divide((4,6):(6,1), (_, 3))", "(4,(3,2)):(6,(1,3))"),
        ("cute.cosize(cute.Layout((2,4), stride=(2,4)))", "15"),
        ("complement(4:2, 24)", "(2,3):(1,8)"),
        ("((4,8):(8,1))(2,3)", "19"),
        ("(4,8):(8,1)(_,3)", "(4):(8)"),
        ("make_layout(4:2, coalesce((2,3)))[1]", "6:1"),
        ("slice_and_offset((1,_), (4,8):(8,1))", "((8):(1),8)"),
        ("Sw<3,3,3>(64)", "72"),
        (f"to_cute({BLOCKED})", "((2,2),(8,4),1):((8,4),(16,1),0)"),
        (f"conversion({BLOCKED}, transpose(reshape({BLOCKED}, [16,8]), [1,0]))", "shuffles"),
        (f"widest_vector({BLOCKED})", "2"),
    ],
)
def test_expressions_have_their_values(text, value):
    assert show(evaluate(text)) == value


@pytest.mark.parametrize(
    ("text", "column", "reason"),
    [
        ("", 1, "found the end"),
        ("(2,3):(1,2", 11, r"expected ',' or '\)'"),
        ("4:1 4:1", 5, "expected the end"),
        ("size( (2,3):1 )", 7, "does not match"),
        ("coalesce()", 1, "missing a required argument"),
        ("open('x')", 1, "unknown name 'open'"),
        ("invert(4:1)", 1, "expected a linear layout"),
        ("size(blocked([1], [4,8], [4], [0]))", 6, "each of its axes in every list"),
        ("tiled([[32,4]], [4], [-2], -1)", 1, r"Replicated\(n\)"),
        ("TILED([], [], [-2], -1)", 1, "a shape has"),
        ("recast_layout(8:1, mode=4)", 1, "OldType, NewType"),
        ("(4,6,8):(2,3,5) o 6:3", 17, "no layout is"),
    ],
)
def test_a_mistake_is_located(text, column, reason):
    with pytest.raises(NotationError, match=f"column {column}: .*{reason}") as caught:
        evaluate(text)
    assert not caught.value.too_large


@pytest.mark.parametrize(
    "text",
    [
        "(" * 2000 + "1" + ")" * 2000,
        "1" * 5000,
        "9" * 4000,
        f"({'2,' * 200}):({'1,' * 200})",
        "Sw<1,0,1> o " * 300 + "4:1",
    ],
    ids=["deep", "long", "digits", "modes", "chain"],
)
def test_oversized_text_is_refused(text):
    with pytest.raises(NotationError, match="over the limit") as caught:
        evaluate(text)
    assert caught.value.too_large


def access(text):
    return read_access(text, TILE, False, 32, 4, WORDS)


ATOMS = ["0", "1", "2", "-1", "8", "_", "True", "()", "(2,4)", "[1,0]", "[[1,0]]", "4:2", "():()"]
ATOMS += [
    "(4,(2,3)):(1,(4,9))",
    "Sw<1,0,1>",
    "Sw<1,1,1> o 3 o (4,2):(2,1)",
    BLOCKED,
    "smem_ptr[8b]()",
]
ATOMS += ["linear(a=[[1]], shape=[2])", "Replicated(2)", "outputs(x=2)"]


def any_text(rng, functions, depth=2):
    if depth == 0 or rng.random() < 0.3 * (2 - depth):
        return rng.choice(ATOMS)
    parts = [any_text(rng, functions, depth - 1) for _ in range(rng.choice([1, 1, 2, 2, 3, 4]))]
    if rng.random() < 0.2:
        parts[-1] = f"{rng.choice(['shape', 'vector', 'lane', 'weight', 'profile'])}={parts[-1]}"
    items, first = ",".join(parts), any_text(rng, functions, depth - 1)
    call = f"{rng.choice(functions)}({items})"
    others = [
        f"({items})",
        " o ".join(parts),
        ":".join(parts),
        f"{first}({items})",
        f"{first}[{items}]",
    ]
    return rng.choice([call] * 8 + others)


@settings(max_examples=15)
@given(seeded)
def test_any_expression_has_a_value_or_a_reason(rng):
    patterns = ["rows", "columns", "ldmatrix", "access", *WORDS.of_the_tile]
    for _ in range(40):
        with contextlib.suppress(InputError):
            assert answers.layout(LayoutRequest(expression=any_text(rng, FUNCTIONS))).text
        with contextlib.suppress(ValueError):
            assert access(any_text(rng, patterns)).weight >= 1


@given(st.text("(),:<>[]=_o-0123 Sw\n\x00é", max_size=20))
def test_any_text_has_a_value_or_a_reason(text):
    with contextlib.suppress(NotationError):
        assert show(evaluate(text))


@given(seeded)
def test_every_notation_gives_one_layout_and_a_stray_mark_in_any_is_located(rng):
    layout = cute_layout(rng, 4)
    python = f"cute.make_layout({layout.shape}, stride={layout.stride})"
    for text in (str(layout), python, f"{spelling._cpp_type(layout)}{{}}"):
        words = [word + rng.choice(["", " ", "\t"]) for word in re.findall(r"[\w.]+|{}|\S", text)]
        assert evaluate("".join(words)) == layout
        before = "".join(words[: rng.choice([i for i, w in enumerate(words) if w[0] in "(<:"]) + 1])
        with pytest.raises(NotationError, match=r"found '\$'") as caught:
            evaluate(f"{before}${''.join(words).removeprefix(before)}")
        assert caught.value.position == len(before)


def test_an_access_can_be_written_as_each_compiler_writes_it():
    texts = [
        "wgmma",
        "tiled([[64,8],[16,8],[8,8],[2]], [-7], [-3,-2], -1)",
        "((4,8,4),(2,2,8)):((128,1,16),(64,8,512))",
    ]
    assert {access(text).layout.canonical() for text in texts} == {
        distributed.wgmma(TILE.shape).canonical()
    }
    gluon = "gl.BlockedLayout([1, 8], threads_per_warp=[4, 8], warps_per_cta=[4, 1], order=[1, 0])"
    assert access(gluon) == access("rows")
    weighted = access("access(ldmatrix, weight=3)")
    assert (weighted.layout, weighted.vector, weighted.weight) == (
        access("columns(8)").layout,
        8,
        3,
    )


@pytest.mark.parametrize(
    ("short", "compilers"),
    [
        ("blocked([1,2], [4,8], [2,2], [1,0])", "gl.BlockedLayout([1,2], [4,8], [2,2], [1,0])"),
        (
            "tiled([[32,4]], [Replicated(4)], [-2], -1)",
            "TILED([[32,4]], [Replicated(4)], [-2], -1)",
        ),
        ("strided(4)", "WG_STRIDED(vec_size=4)"),
        ("wgmma", "plgpu.Layout.WGMMA"),
    ],
)
def test_a_short_word_means_the_compilers_own_on_any_shape(short, compilers):
    assert evaluate(short) == evaluate(compilers)
    assert access(short) == access(compilers)
    turned = evaluate(f"transpose(on_shape({compilers}, [64,64]), [1,0])")
    assert access(f"transpose({short}, [1,0])").layout == turned


def test_a_buffers_present_layout_is_read():
    assert read_shared("Sw<3,3,3> o (64,64):(64,1)", TILE)(1, 0) == 72
    assert read_shared("(64,64):(67,1)", TILE)(2, 5) == 139
    with pytest.raises(ValueError, match="one offset"):
        read_shared("(64,64):(0,1)", TILE)
