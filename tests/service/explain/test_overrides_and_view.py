import pytest

from testkit.inputs import toy_compiler
from testkit.inputs.toy_compiler import CONVERSION, UNCOALESCED, module, request
from tilesat.encoders.errors import InputError
from tilesat.service import engine
from tilesat.service.schemas import Force, Options

pytestmark = pytest.mark.usefixtures("toy")

KERNEL = module("a = matmul", "b = cast.columns a", "store b")
COPY = module("a = load", "store a")


def test_a_forced_layout_is_taken_at_its_price():
    result = engine.solve(request(COPY, force="0=ROWS", view=True))
    assert (result.cost, result.view.values[0].layout) == (2 * UNCOALESCED, "rows")


def test_a_forced_layout_may_be_one_of_the_wider_candidates():
    assert '"exotic"' in engine.solve(request(COPY, force="0=exotic")).module


def test_an_impossible_forced_layout_is_a_step_of_the_conflict():
    result = engine.solve(request(KERNEL, force="0=columns"))
    assert result.status == "unsat"
    assert {step.rule for step in result.conflict.constraints} == {"matmul.layout", "request.force"}


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        ({"force": "0=diagonal"}, "unknown_layout", "strided2, strided4, rows"),
        ({"force": "7=rows"}, "unknown_value", "no value 7"),
        ({"set_aside": [1]}, "not_an_annotation", "op 1"),
    ],
)
def test_steering_what_is_not_there_is_refused(options, code, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        engine.solve(request(KERNEL, **options))
    assert refusal.value.code == code


def test_a_query_string_can_steer():
    options = Options.model_validate({"force": "3=strided(vec=4);5=B", "set_aside": "2,7"})
    assert options.force == (Force(value=3, layout="strided(vec=4)"), Force(value=5, layout="B"))
    assert options.set_aside == (2, 7)


def test_a_module_that_would_contradict_its_own_annotation_is_withheld():
    text = module("a = pin.strided4", "b = reduce a")
    result = engine.solve(request(text, set_aside=[1], edits=True, alternatives=1, view=True))
    assert (result.status, result.module, result.edits) == ("optimal", None, None)
    assert result.alternatives == []
    assert [warning.code for warning in result.warnings] == ["module_withheld"]
    assert (result.view.values[0].layout, result.view.ops[1].annotation) == ("rows", True)


def test_an_alternative_that_ignores_a_forced_layout_is_left_out(monkeypatch):
    monkeypatch.setattr(
        toy_compiler.Toy, "alternatives", lambda _, best, n, budget: [best, ["columns"] * 2]
    )
    assert len(engine.solve(request(COPY, alternatives=2)).alternatives) == 2
    assert len(engine.solve(request(COPY, alternatives=2, force="0=rows")).alternatives) == 1


def test_the_view_links_ops_values_and_charges_to_the_ir():
    view = engine.solve(request(KERNEL, view=True)).view
    lines = view.ir.split("\n")
    assert all(f'"{op.name}"' in lines[op.line - 1] for op in view.ops)
    assert "layouts" not in view.ir
    cast = view.ops[2]
    assert (cast.operands, cast.results, cast.parent, cast.location.line) == ([0], [1], 0, 2)
    assert [op.index for op in view.ops if op.annotation] == [2]
    assert [value.layout for value in view.values] == ["rows", "columns"]
    assert view.candidates[view.values[1].candidates] == list(toy_compiler.LAYOUTS)
    assert [(use.value, use.op, use.layout) for use in view.uses] == [(0, 2, "columns")]
    assert [(c.op_index, c.cost, c.conversion) for c in view.charges] == [
        (2, CONVERSION, True),
        (3, UNCOALESCED, False),
    ]


def test_the_view_shows_stock_where_it_is_known(monkeypatch):
    def with_baseline(graph, wishes):
        encoding = toy_compiler.Toy(graph, wishes)
        encoding.baseline = ["rows", "rows"]
        return encoding

    monkeypatch.setattr(toy_compiler, "encode", with_baseline)
    result = engine.solve(request(COPY, view=True))
    value = result.view.values[0]
    assert (value.layout, value.stock_layout) == ("strided2", "rows")
    assert sum(charge.cost for charge in result.view.stock_charges) == result.baseline_cost == 6


def test_a_conflict_has_a_view_and_a_plain_solve_has_none():
    result = engine.solve(request(module("a = matmul", "b = flatten a"), view=True))
    assert [value.layout for value in result.view.values] == [None, None]
    assert engine.solve(request(KERNEL)).view is None
