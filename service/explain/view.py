"""A solve as data, for a program that draws it."""

from collections import defaultdict
from collections.abc import Sequence

from ...encoders.ir.graph import Op
from ...solver.problem import Assignment, Scope, Variable
from ..schemas import OpView, UseView, ValueView, View
from .locations import Mentions, op_lines
from .pricing import charges


def layout_name(variables: Sequence[Variable], assignment: Assignment | None) -> str | None:
    if assignment is None or not variables:
        return None
    return ", ".join(dict.fromkeys(str(assignment[v]) for v in variables))


def _op(op: Op, line: int | None, annotation: bool) -> OpView:
    location, *callers = dict.fromkeys(op.user_frames or (op.location,))
    return OpView(
        index=op.index,
        name=op.name,
        parent=op.parent.index if op.parent else None,
        location=location,
        callers=list(filter(None, callers)),
        line=line,
        operands=[value.id for value in op.operands],
        results=[value.id for value in op.results],
        arguments=[a.id for region in op.regions for block in region for a in block.arguments],
        annotation=annotation,
    )


def view(
    mentions: Mentions,
    ir: str,
    assignment: Assignment | None,
    priced: bool,
    set_aside: Sequence[int],
) -> View:
    """`ir` is the module before any edit, so that op indices hold for it."""
    encoding = mentions.encoding
    graph, problem, stock = encoding.graph, encoding.problem, encoding.baseline
    own: defaultdict[int, list[Variable]] = defaultdict(list)
    taken: defaultdict[tuple[int, int], list[Variable]] = defaultdict(list)
    for variable, (value, user) in encoding.variables():
        (own[value.id] if user is None else taken[value.id, user.index]).append(variable)
    lists: dict[tuple[object, ...], int] = {}
    names: list[list[str]] = []

    def candidates(scope: Scope) -> int:
        domains = tuple(problem.domains[v] for v in scope)
        if domains not in lists:
            lists[domains] = len(names)
            names.append(list(dict.fromkeys(str(c) for d in domains for c in d.values)))
        return lists[domains]

    values = [
        ValueView(
            id=value.id,
            op=value.owner.index,
            type=value.type.text,
            layout=layout_name(own[value.id], assignment),
            stock_layout=layout_name(own[value.id], stock),
            candidates=candidates(tuple(own[value.id])) if own[value.id] else None,
        )
        for value in graph.values
    ]
    uses = [
        UseView(value=value, op=op, layout=name)
        for (value, op), variables in taken.items()
        for variable in variables
        if (name := layout_name([variable], assignment)) and name != values[value].layout
    ]
    annotated = {c.origin.op for c in problem.constraints if c.origin.annotation}.union(set_aside)
    lines = op_lines(ir, len(graph.ops))
    ops = [_op(op, lines[op.index] if lines else None, op.index in annotated) for op in graph.ops]
    return View(
        ir=ir,
        ops=ops,
        values=values,
        candidates=names,
        uses=uses,
        charges=charges(mentions, assignment) if priced and assignment is not None else [],
        stock_charges=None if stock is None else charges(mentions, stock),
    )
