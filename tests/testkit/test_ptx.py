"""The emulator of PTX, on instructions whose results the PTX manual gives."""

import numpy as np
import pytest

from testkit.oracles.ptx import Fault, launch

FUNCTION = """
.func (.param .align 16 .b8 result[8]) halves(.param .b32 given)
{
    .reg .b32 %r<9>;
    ld.param.b32 %r1, [given];
    shr.s32 %r2, %r1, 1;
    neg.s32 %r1, %r1;
    st.param.b32 [result], %r2;
    st.param.b8 [result+4], %r1;
    ret;
$L__func_end1:
}
"""


def kernel(body):
    """A lane starts with its number in %r1 and its word at %rd2, where %r2 is then stored."""
    return f"""
    .visible .entry kernel(.param .u64 out) .reqntid 32
    {{
        .reg .b32 %r<9>; .reg .b64 %rd<3>; .reg .b16 %rs<2>; .reg .pred %p<2>;
        ld.param.b64 %rd1, [out];
        mov.u32 %r1, %tid.x;
        mad.wide.u32 %rd2, %r1, 4, %rd1;
        {body}
        st.global.b32 [%rd2], %r2;
        ret;
    $L__func_end0:
    }}
    {FUNCTION}"""


def results(body, words=32):
    launch(kernel(body), [out := np.zeros(words, np.int32)], (1,))
    return out.tolist()


CALL = """
{ .param .b32 param0; .param .align 16 .b8 retval0[8];
st.param.b32 [param0], %r3;
call.uni (retval0), halves, (param0);
ld.param.b32 %r4, [retval0];
ld.param.s8 %r5, [retval0+4]; }
mad.lo.s32 %r2, %r4, 1000, %r5;
"""


def test_a_call_passes_each_lanes_own_numbers_and_spares_the_callers_registers():
    found = results(f"sub.s32 %r3, %r1, 16; {CALL} add.s32 %r2, %r2, %r1;")
    assert found == [(lane - 16 >> 1) * 1000 + 16 for lane in range(32)]


def test_lanes_that_branch_around_a_call_keep_their_values():
    body = f"mov.b32 %r2, 7; mov.b32 %r3, 4; setp.lt.s32 %p1, %r1, 8; @%p1 bra past; {CALL} past: "
    assert results(body) == [7] * 8 + [1996] * 24


def test_each_lane_takes_its_own_entry_of_a_jump_table():
    body = """and.b32 %r3, %r1, 1; mov.b32 %r2, 1;
    table: .branchtargets
        past,
        more;
    brx.idx %r3, table; more: add.s32 %r2, %r2, 4; past: """
    assert results(body) == [1, 5] * 16


def test_relu_makes_each_negative_half_zero():
    one_and_minus_one, twos = 0x3C00BC00, 0x40004000
    body = f"fma.rn.relu.f16x2 %r2, {one_and_minus_one}, {twos}, 0;"
    assert results(body) == [0x40000000] * 32


def test_a_table_of_three_bits_gives_the_function_that_it_was_made_with():
    table = (0xF0 & 0xCC | ~0xAA) & 0xFF
    assert results(f"lop3.b32 %r2, %r1, 12, -256, {table};") == [255] * 32
    assert results(f"lop3.b32 %r2, %r1, 12, -1, {table};") == [lane & 12 for lane in range(32)]


def test_the_lanes_of_a_lone_warp_race_unless_they_wait_for_each_other():
    def races(wait):
        body = f"ld.global.b32 %r2, [%rd1]; {wait}"
        return launch(kernel(body), [np.zeros(32, np.int32)], (1,))

    assert races("") and not races("bar.warp.sync -1;")


def test_a_half_may_be_dropped():
    body = "shl.b32 %r3, %r1, 16; setp.lt.s32 %p1, %r1, 4; mov.b16 %rs1, 9;"
    found = results(f"{body} @%p1 mov.b32 {{_, %rs1}}, %r3; cvt.u32.u16 %r2, %rs1;")
    assert found == [0, 1, 2, 3] + [9] * 28


@pytest.mark.parametrize("zeros", ["0f00000000, 0f80000000", "0f80000000, 0f00000000"])
@pytest.mark.parametrize(("name", "bits"), [("min", -(2**31)), ("max", 0)])
def test_minus_zero_is_below_zero_in_either_order(name, bits, zeros):
    assert set(results(f"{name}.f32 %r2, {zeros};")) == {bits}


@pytest.mark.parametrize(
    ("access", "fault"),
    [
        ("ld.global.v2.b32 {%r2, %r3}, [%rd2];", "not aligned"),
        ("st.shared.b32 [%r1], %r1;", "not aligned"),
        ("ld.global.b32 %r2, [%rd2+4];", "out of bounds"),
        ("ld.global.b32 %r2, [%rd2+-4];", "out of bounds"),
        ("atom.global.add.u32 %r2, [%rd2+4096], %r1;", "out of bounds"),
    ],
)
def test_a_misaligned_or_wild_access_is_a_fault(access, fault):
    with pytest.raises(Fault, match=fault):
        results(access)


@pytest.mark.parametrize(
    "statement",
    [
        "dp4a.s32.s32 %r2, %r1, %r1, %r1;",
        "fma.rn.oob.f16x2 %r2, %r1, %r1, %r1;",
        "add.cc.u32 %r2, %r1, %r1;",
        "add.sat.s32 %r2, %r1, %r1;",
        "cvt.sat.s8.s32 %r2, %r1;",
        "prmt.b32.f4e %r2, %r1, %r1, %r1;",
        "mov.u32 %r2, %clock;",
        "ld.local.b32 %r2, [%rd2];",
        "call.uni vprintf, (param0);",
        "twice: mov.b32 %r2, 0; twice: ",
    ],
)
def test_what_it_cannot_run_is_an_error(statement):
    with pytest.raises(NotImplementedError):
        results(statement)
