"""The rules for ops that move elements, and that no condition in them goes unchecked."""

from unittest.mock import patch

import pytest

from testkit.harness.mutants import inverted
from testkit.kernels.mosaic_tpu import moves
from testkit.kernels.mosaic_tpu.dumps import CANONICAL, INFERRED, encode, predictions
from testkit.oracles.mosaic_tpu.verdicts import is_exact
from tilesat.encoders.mosaic_tpu.rules import RULES, movement
from tilesat.encoders.mosaic_tpu.targets import Work

PLANS = [
    # Two registers, each copied down its sublanes or along its lanes.
    ("vector.broadcast", "1x256xf32", "16x256xf32", "", Work(sublane_shift=2)),
    ("vector.broadcast", "16x1xf32", "16x256xf32", "", Work(lane_gather=2)),
    # Sixteen registers, through the transpose unit or shuffled among themselves.
    ("tpu.transpose", "8x16x128xf32", "8x128x16xf32", "0, 2, 1", Work(lane_shift=16)),
    ("tpu.transpose", "8x16x128xf32", "16x8x128xf32", "1, 0, 2", Work(retile=48)),
    # Three parts have two seams, each across three registers. On a tile's edge there is none.
    ("tpu.concatenate", "24x100xf32", "24x300xf32", "1", Work(select=6)),
    ("tpu.concatenate", "3x384xf32", "9x384xf32", "0", Work(select=6)),
    ("tpu.concatenate", "24x128xf32", "24x384xf32", "1", Work()),
    # A 1-D vector has a rule too, at its own width.
    ("tpu.bitcast", "256xf32", "256xi32", "", Work()),
]
"""An op on aligned vectors, and its work, which no compiler's layouts show."""


def work_of(name, source, result, setting):
    attribute = {
        "tpu.transpose": "permutation = array<i64: %s>",
        "tpu.concatenate": "dimension = %s : i32",
    }
    properties = f"<{{{attribute[name] % setting}}}>" if setting else ""
    count = 3 if name == "tpu.concatenate" else 1
    operands, types = (", ".join([each] * count) for each in ("%x", f"vector<{source}>"))
    encoding = encode(
        f"""
        func.func @kernel(%x: vector<{source}>) {{
          %y = "{name}"({operands}) {properties} : ({types}) -> vector<{result}>
          "test.use"(%y) : (vector<{result}>) -> ()
          return
        }}""",
        "v5e",
    )
    step = next(step for step in encoding.flow.steps if step.op.name == name)
    return None if step.transfer.kind == "unknown" else encoding.stock.plans[step].work


def disagreements(schedule):
    dumps = schedule.stages[CANONICAL], schedule.stages[INFERRED]
    predicted = [*predictions(*dumps, "v5e"), *predictions(*dumps, "v5e", operands=True)]
    return [each for each in predicted if each[1] != each[2]]


def compiled(mosaic, case):
    return mosaic.compile(case.kernels("v5e")[0].call(), "v5e")


@pytest.mark.parametrize("plan", PLANS, ids=lambda plan: "-".join(plan[:3]))
def test_an_op_is_charged_for_the_registers_that_it_moves(plan):
    assert work_of(*plan[:-1]) == plan[-1]


@pytest.mark.slow
@pytest.mark.parametrize("name", moves.CASES)
def test_each_op_takes_and_gives_the_layouts_that_mosaic_infers(mosaic, name):
    schedule = compiled(mosaic, moves.CASES[name])
    assert disagreements(schedule) == []
    assert is_exact(moves.CASES[name], schedule)


@pytest.mark.slow
def test_those_two_tests_notice_any_condition_that_is_inverted(open_passes):
    schedules = [compiled(open_passes, case) for case in moves.CASES.values()]

    def passes():
        try:
            priced = all(work_of(*plan[:-1]) == plan[-1] for plan in PLANS)
            return priced and not any(map(disagreements, schedules))
        except Exception:
            return False

    assert passes()
    survived = {}
    for condition, register_rules in inverted(movement):
        with patch.dict(RULES):
            register_rules()
            survived[condition] = passes()
    assert len(survived) > 40
    assert [condition for condition, did in survived.items() if did] == []
