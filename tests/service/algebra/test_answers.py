"""Coordinate strides and changes of width, as the command and the route answer them."""

import json

import pytest

from tilesat.clients import InputError
from tilesat.service.algebra import answers
from tilesat.service.algebra.schemas import LayoutRequest, SwizzleRequest


def answer(text):
    return answers.layout(LayoutRequest(expression=text))


@pytest.mark.parametrize(
    ("typed", "printed"),
    [
        ("(4):(_1@0)", "(4):(1@0)"),
        ("((4,8):(1@0,8@1))(3,2)", "(3,16)"),
        ("ArithTuple(_0,0) o (_128,4):(_1@1,_64@0)", "ArithTuple(0,0) o (128,4):(1@1,64@0)"),
        ("tensor<(0,8) o (4,8):(1@0,1@1)>", "ArithTuple(0,8) o (4,8):(1@0,1@1)"),
        ("make_identity_tensor((4,8))(_,3)", "ArithTuple(0,3) o (4):(1@0)"),
        ("(4,5):(1,4) o (2,1) o (2,3):(1@1,2@0)", "(4,5):(1,4) o (2,1) o (2,3):(1@1,2@0)"),
        ("Layout<Shape<_4,_8>, Stride<E<0>, ScaledBasis<_2,1,0>>>{}", "(4,8):(1@0,2@0@1)"),
        ("cute.make_layout((4,8), stride=(cute.E(1), cute.E([0,1])))", "(4,8):(1@1,1@1@0)"),
        (
            "zipped_divide(make_identity_layout((8,6)), (4,2))",
            "((4,2),(2,3)):((1@0,1@1),(4@0,2@1))",
        ),
        ("coalesce((2,4,3):(1@0,2@0,8@1))", "(8,3):(1@0,8@1)"),
        ("upcast<4>((16,4):(1,64))", "(4,4):(1,16)"),
        ("cute::downcast<_2>(Swizzle<3,3,3>{})", "Sw<3,4,3>"),
        ("downcast(2, (4,4))", "(8,4):(1,8)"),
        ("recast_layout<uint8_t, float>((16,4):(1,64))", "(4,4):(1,16)"),
        ("recast_layout(new_type_bits=32, old_type_bits=8, src_layout=8:-1)", "2:-1"),
        ("upcast<2>(Sw<3,4,3> o smem_ptr[16b](unset) o 512:1)", "Sw<3,2,3> o 0 o 256:1"),
    ],
)
def test_it_is_read_as_cute_spells_it_and_read_back(typed, printed):
    assert answer(typed).text == answer(printed).text == printed


def test_coordinate_strides_are_strings_in_json_and_their_values_are_drawn():
    result = json.loads(answer("(2,(2,1)):(-1@1,(8@0,0))").model_dump_json())
    assert (result["stride"], result["size"], result["cosize"]) == (["-1@1", ["8@0", 0]], 4, 18)
    assert result["picture"]["labels"] == [["(0,0)", "(8,0)"], ["(0,-1)", "(8,-1)"]]


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("to_linear((4,8):(1@0,1@1))", "a linear layout needs indices"),
        ("recast_layout<32, 8>(8:1)", "OldType, NewType"),
        ("upcast(8:1)", "missing a required argument"),
        ("upcast<2,2>(8:1)", "too many"),
        ("upcast(8:1, 2)", "expected an integer"),
        ("E(-1)", "from 0"),
        (f"2:{1 << 128}@0", "over the limit"),
    ],
)
def test_what_cannot_be_answered_says_why(typed, cause):
    with pytest.raises(InputError, match=cause):
        answer(typed)


@pytest.mark.parametrize("field", ["reads", "before"])
def test_a_swizzle_search_refuses_coordinates(field):
    layout = "(32,32):(1@0,1@1)"
    fields = {"reads": [layout]} if field == "reads" else {"reads": ["rows"], "before": layout}
    with pytest.raises(InputError, match="needs indices"):
        answers.swizzle(SwizzleRequest(shape=[32, 32], family="tma", **fields))
