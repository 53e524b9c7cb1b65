import pytest

from testkit.inputs.toy_compiler import CONVERSION, UNCOALESCED, module, request
from tilesat.encoders.errors import InputError
from tilesat.service import engine

pytestmark = pytest.mark.usefixtures("toy")

KERNEL = module("a = load", "b = matmul", "c = add a b", "store c", file="/src/kernel.py")


def why(text=KERNEL, **options):
    (answer,) = engine.why(request(text, **options)).why
    return answer


@pytest.mark.parametrize(
    "value", [2, " 2", "kernel.py:3", "/src/kernel.py:3", "./src/kernel.py:3:4", ":3"]
)
def test_a_value_is_named_by_its_id_or_its_line(value):
    answer = why(value=value)
    assert (answer.value, answer.op, answer.layout) == (2, "toy.add", "rows")


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("kernel.py:4", "try /src/kernel.py:3"),
        ("nel.py:3", "no value with a layout"),
        ("kernel.py:3:9", "no value with a layout"),
        ("99", "no value 99"),
        ("x", "neither"),
    ],
)
def test_a_value_that_is_not_there_is_refused(value, cause):
    with pytest.raises(InputError, match=cause):
        why(value=value)


def test_a_forced_layout_is_traced_to_the_constraints_that_force_it():
    answer = why(module("a = matmul", "b = turn a"), value=1)
    assert answer.summary.endswith("has columns: no other candidate is legal")
    assert [step.rule for step in answer.constraints] == ["matmul.layout", "turn"]
    assert (answer.runner_up, answer.ruled_out) == (None, ["strided2", "strided4", "rows"])


def test_a_chosen_layout_has_what_is_ruled_out_and_the_price_of_the_next_best():
    answer = why(value=2)
    assert answer.ruled_out == ["strided2", "strided4"]
    assert answer.constraints[0].location.line == 2
    assert (answer.runner_up.layout, answer.runner_up.extra_cost) == ("columns", CONVERSION)
    assert [(c.location.line, c.conversion) for c in answer.runner_up.charges] == [(3, True)]


def test_a_tie_is_called_a_tie():
    assert "would cost the same" in why(module("a = load"), value=0).summary


def test_what_if_gives_the_extra_cost_that_a_forced_solve_confirms():
    text = module("a = load", "store a")
    what_if = why(text, value=0, layout="Columns").what_if
    assert (what_if.status, what_if.extra_cost) == ("optimal", 2 * UNCOALESCED)
    assert sum(c.cost - c.best_cost for c in what_if.charges) == what_if.extra_cost
    assert engine.solve(request(text, **what_if.options)).cost == what_if.cost


def test_what_if_gives_the_conflict():
    what_if = why(value=0, layout="strided4").what_if
    assert (what_if.status, what_if.extra_cost) == ("unsat", None)
    rules = [step.rule for step in what_if.conflict.constraints]
    assert rules == ["request.force", "matmul.layout", "chain.no_conversion"]


def test_what_if_reaches_the_wider_candidates_and_refuses_an_unknown_name():
    assert why(value=0, layout="exotic").what_if.extra_cost == CONVERSION
    with pytest.raises(InputError, match="'diagonal' is not a candidate"):
        why(value=0, layout="diagonal")


def test_with_no_time_nothing_is_called_impossible():
    answer = why(value=0, layout="strided4", timeout_s=1e-9)
    assert answer.what_if.status == "unknown"
    assert "time ran out" in answer.summary


def test_why_on_a_kernel_with_no_layouts_tells_its_conflict():
    result = engine.why(request(module("a = matmul", "b = flatten a"), value=0))
    assert (result.status, result.why, len(result.conflict.constraints)) == ("unsat", [], 3)
