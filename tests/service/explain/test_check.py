import pytest

from testkit.inputs.toy_compiler import CONVERSION, UNCOALESCED, module, request
from tilesat.encoders.errors import InputError
from tilesat.service import engine

pytestmark = pytest.mark.usefixtures("toy")

COPY = module("a = load", "b = exp a", "store b")


def with_layouts(text, *layouts):
    for stated in layouts:
        text = text.replace(") : (", f') {{layouts = "{stated}"}} : (', 1)
    return text


def test_a_solved_module_is_valid_and_costs_the_optimum():
    solved = engine.solve(request(module("a = load", "b = reduce a", "store b")))
    report = engine.check(request(solved.module))
    assert (report.status, report.conflict, report.module) == ("valid", None, None)
    assert report.cost == report.optimum == solved.cost == 2 * UNCOALESCED


def test_each_charge_has_its_line_and_stands_beside_the_optimum():
    report = engine.check(request(with_layouts(COPY, "rows", "columns columns", "columns")))
    assert (report.status, report.cost, report.optimum) == ("valid", 16, 0)
    assert [(c.location.line, c.rule, c.cost, c.best_cost) for c in report.charges] == [
        (2, "convert", CONVERSION, 0),
        (1, "uncoalesced", UNCOALESCED, 0),
        (3, "uncoalesced", UNCOALESCED, 0),
    ]
    assert report.charges[0].message == "converts a 64x128 f32 value from rows to columns"
    assert report.charges[1].best_layouts[0].startswith("strided")


def test_every_violation_is_located_and_names_the_layouts():
    report = engine.check(request(with_layouts(COPY, "strided2", "columns rows", "columns")))
    assert report.status == "invalid"
    assert [(step.location.line, step.message) for step in report.conflict.constraints] == [
        (2, "no conversion takes the 64x128 f32 value from strided2 to rows"),
        (2, "one layout throughout, but the module has rows and columns"),
    ]
    assert report.conflict.fixes[0].cost == report.optimum == 0


def test_a_layout_that_is_no_candidate_is_invalid_and_unpriced():
    report = engine.check(request(with_layouts(COPY, "rows", "rows rows", "nonsense")))
    assert (report.status, report.cost, report.charges) == ("invalid", None, [])
    (step,) = report.conflict.constraints
    assert step.location.line == 3
    assert "nonsense" in step.message


def test_a_module_without_layouts_is_bad_input():
    with pytest.raises(InputError, match="no layouts"):
        engine.check(request(COPY))


def test_the_verdict_does_not_depend_on_the_budget():
    text = with_layouts(COPY, "rows", "columns columns", "columns")
    report = engine.check(request(text, timeout_s=1e-9, presolve=False))
    assert (report.status, report.cost, report.optimum, report.lower_bound) == ("valid", 16, 16, 0)
