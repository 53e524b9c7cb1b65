import pytest

from tilesat.encoders.triton.layouts import blocked
from tilesat.encoders.triton.releases import release
from tilesat.encoders.triton.steps import Broadcast, Reshape, Step, is_sound

SHAPES = (128, 1), (128, 8)


def rows(registers, lanes=(32, 1)):
    return blocked((1, registers), lanes, (4, 1), (1, 0))


def test_a_broadcast_may_be_written_in_two_layouts_only_if_threads_hold_the_same_rows():
    step = Broadcast(*SHAPES)
    assert is_sound(step, rows(1), rows(4)) and not step.holds(rows(1), rows(4))
    assert not is_sound(step, rows(1), rows(1, lanes=(4, 8)))
    assert step.forward(rows(4)) is step.backward(rows(4)) is rows(4)


def test_any_other_op_that_keeps_its_layout_must_be_written_in_one():
    assert not is_sound(Step(*SHAPES), rows(1), rows(4))


@pytest.mark.parametrize(
    ("version", "registers"), [("3.8", ((1,), (2,), (0,))), ("3.9", ((1,), (2,)))]
)
def test_a_reshape_counts_registers_past_the_edge_as_its_triton_does(version, registers):
    step, overhanging = Reshape((1, 4), (4,), release(version)), rows(8)
    assert step.forward(overhanging)["register"] == registers
    assert step.holds(overhanging, step.forward(overhanging))
