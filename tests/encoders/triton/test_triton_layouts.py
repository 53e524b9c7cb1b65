"""Our linear forms against Triton's own."""

from functools import cache

from hypothesis import given, settings
from hypothesis import strategies as st
from triton._C.libtriton import gluon_ir

from testkit.kernels.triton.lowering import context
from tilesat.encoders.triton import bridge, nvidia
from tilesat.encoders.triton.attributes import layout, parse_layout
from tilesat.encoders.triton.buffers import Transfer, traffic
from tilesat.encoders.triton.layouts import (
    blocked,
    dot_operand,
    flaw,
    linear,
    sliced,
    spell,
    swizzled,
)
from tilesat.encoders.triton.vendors import find_target

SIZES = st.sampled_from([1, 2, 4, 16, 64, 256])


@cache
def home():
    made = context()
    return made, gluon_ir.GluonOpBuilder(made)


def tritons(encoding, shape, kind="tensor<{}xf16, {}>"):
    """As one of Gluon's layout objects."""
    made, builder = home()
    text = kind.format("x".join(map(str, shape)), encoding.text)
    header = (
        '"ttg.num-warps" = 4 : i32, "ttg.threads-per-warp" = 32 : i32, "ttg.num-ctas" = 1 : i32'
    )
    module = bridge.load(
        f"module attributes {{{header}}} {{ tt.func @f(%a: {text}) {{ tt.return }} }}", made
    )
    read = (
        builder.get_gluon_layout_from_tensor
        if "tensor" in kind
        else builder.get_gluon_layout_from_memdesc
    )
    return read(module.get_function("f").args(0))._to_ir(builder)


def assert_same(encoding, shape):
    theirs, ours = (
        home()[1].to_linear_layout(tritons(encoding, shape), list(shape)),
        linear(encoding, shape),
    )
    for level, bases in [
        ("register", theirs.reg_bases),
        ("lane", theirs.lane_bases),
        ("warp", theirs.warp_bases),
    ]:
        assert ours.bases(level) == tuple(map(tuple, bases)), (encoding, shape, level)


@st.composite
def split(draw, bits, rank):
    axes = draw(st.lists(st.integers(0, rank - 1), min_size=bits, max_size=bits))
    return tuple(1 << axes.count(axis) for axis in range(rank))


@st.composite
def blocked_layouts(draw, rank):
    order = tuple(draw(st.permutations(range(rank))))
    registers = draw(split(draw(st.integers(0, 4)), rank))
    return blocked(registers, draw(split(5, rank)), draw(split(2, rank)), order)


@st.composite
def matrix_layouts(draw):
    if draw(st.booleans()):
        mma = layout(
            nvidia.MMA,
            versionMajor=2,
            versionMinor=0,
            warpsPerCTA=draw(split(2, 2)),
            instrShape=(16, 8),
        )
        index = draw(st.sampled_from([None, 0, 1]))
    else:
        instruction = (16, draw(st.sampled_from([8, 32, 128])), 16)
        mma = layout(
            nvidia.MMA, versionMajor=3, versionMinor=0, warpsPerCTA=(4, 1), instrShape=instruction
        )
        index = draw(st.sampled_from([None, 0]))
    return mma if index is None else dot_operand(mma, index, draw(st.sampled_from([1, 2, 4])))


@given(st.data(), st.integers(1, 3))
def test_blocked_layouts_and_their_slices_mean_what_triton_says(data, rank):
    encoding, shape = (
        data.draw(blocked_layouts(rank)),
        data.draw(st.tuples(*[SIZES] * rank).filter(lambda s: s.count(256) < 3)),
    )
    assert_same(encoding, shape)
    axis = data.draw(st.integers(0, rank - 1))
    if rank > 1:
        assert_same(sliced(encoding, axis), (*shape[:axis], *shape[axis + 1 :]))


@given(matrix_layouts(), SIZES, SIZES)
def test_matrix_layouts_mean_what_triton_says(encoding, rows, columns):
    assert_same(encoding, (rows, columns))
    assert_same(sliced(encoding, 1), (rows,))


@settings(max_examples=50)
@given(blocked_layouts(2), st.integers(0, 1), SIZES, SIZES)
def test_the_operands_of_a_plain_dot_mean_what_triton_says(parent, index, rows, columns):
    assert_same(dot_operand(parent, index), (rows, columns))


@given(blocked_layouts(2) | matrix_layouts(), st.tuples(SIZES, SIZES), st.tuples(SIZES, SIZES))
def test_a_spelled_form_means_the_same_and_fits_other_shapes_as_in_triton(encoding, shape, other):
    spelled = spell(linear(encoding, shape))
    assert linear(spelled, shape) == linear(encoding, shape)
    assert parse_layout(spelled.text) is spelled
    assert_same(spelled, other)


@given(st.sampled_from([1, 2, 4, 8]), st.sampled_from([(1, 0), (0, 1)]), st.data())
def test_bank_conflicts_are_those_that_triton_counts(vector, order, data):
    registers = (1, vector) if order[0] else (vector, 1)
    held = blocked(registers, data.draw(split(5, 2)), (2, 2), order)
    numbers = [data.draw(st.sampled_from([2, 4, 8])) for _ in range(3)]
    bulk = layout(
        "ttg.nvmma_shared",
        swizzlingByteWidth=16 * numbers[0],
        transposed=numbers[1] > 2,
        elementBitWidth=16,
    )
    shared, shape = data.draw(st.sampled_from([swizzled(*numbers, (1, 0)), bulk])), (512, 512)
    buffer = tritons(shared, shape, "!ttg.memdesc<{}xf16, {}, #ttg.shared_memory>")
    theirs = home()[1].get_shared_bank_conflicts(tritons(held, shape), buffer, list(shape), 16)
    # sm_70 has no ldmatrix, which Triton's counter leaves out too.
    assert (
        traffic(held, shared, Transfer(shape, shape, 16, True), find_target("sm_70")).conflicts
        == theirs
    )


@given(st.text("#<>{}[]=, 0123abtg.", max_size=40))
def test_no_text_crashes_the_parser_or_passes_for_a_blocked_layout(text):
    assert flaw(parse_layout(f"#ttg.blocked<{{{text}}}>"), (8, 8), 32, 4)
