"""A small compiler behind the real Encoding interface, for what must work for any compiler.

Values are strided or tiled. Conversions stay within a family, unless `repair` is wished for.
"""

import re

from tilesat.encoders.encoding import Encoding, Notice, Subject
from tilesat.encoders.errors import InputError
from tilesat.encoders.ir.edits import SetAttributes
from tilesat.encoders.ir.mlir import Module
from tilesat.service.schemas import Options, Request
from tilesat.solver.problem import Origin, domain, relation

LAYOUTS = ("strided2", "strided4", "rows", "columns")
TILED = ("rows", "columns", "exotic")
TYPE = "vector<64x128xf32>"
CONVERSION, REPAIR, UNCOALESCED = 10, 100, 3


def module(*lines, file="kernel.py"):
    """Lines such as `b = cast.rows a`. The first is line 1 of `file`; None means no locations."""
    ops = []
    for number, line in enumerate(lines, 1):
        result, name, wanted, operands = re.fullmatch(
            r"(?:(\w+) = )?(\w+)(?:\.(\w+))?(.*)", line
        ).groups()
        operands = [f"%{operand}" for operand in operands.split()]
        ops.append(
            f'  {f"%{result} = " if result else ""}"toy.{name}"({", ".join(operands)})'
            + (f' {{wanted = "{wanted}"}}' if wanted else "")
            + f" : ({', '.join([TYPE] * len(operands))}) -> ({TYPE if result else ''})"
            + (f' loc("{file}":{number}:4)' if file else "")
        )
    return "\n".join(['"builtin.module"() ({', *ops, "}) : () -> ()"])


def request(text, **fields):
    options = {name: fields.pop(name) for name in list(fields) if name in Options.model_fields}
    return Request(module=text, dialect="mosaic_gpu", options=Options(**options), **fields)


def _among(layout, allowed):
    return layout in allowed


def _turned(source, result):
    return {source, result} == {"rows", "columns"}


def _uncoalesced(layout):
    return UNCOALESCED * (layout in TILED)


def _price(source, target, repair):
    if (source in TILED) == (target in TILED):
        return CONVERSION
    return REPAIR if repair else None


class Toy(Encoding):
    hints = frozenset({"toy.cast"})

    def __init__(self, graph, wishes, layouts=LAYOUTS):
        super().__init__(graph, "toy")
        self.wishes, self.layouts = wishes, layouts
        self.of_value, self.of_op, self.edges = {}, {}, []
        for op in graph.ops[1:]:
            self._add(op, op.name.removeprefix("toy."))

    def _variable(self, subject):
        variable = self.problem.variable(domain(self.layouts))
        self.subjects[variable] = subject
        return variable

    def _add(self, op, name):
        problem, price = self.problem, relation(_price, self.wishes.repair)
        uses = [self._variable(Subject(value, op)) for value in op.operands]
        for value, use in zip(op.operands, uses, strict=True):
            origin = Origin("convert", "an operand may be converted", op.index)
            if name in ("yield", "turn", "match"):
                problem.equal(self.of_value[value], use, origin._replace(rule="in_place"))
            else:
                problem.convert(self.of_value[value], use, price, 1, origin)
                self.edges.append((self.of_value[value], use, op))
        results = [self._variable(Subject(value)) for value in op.results]
        self.of_value.update(zip(op.results, results, strict=True))
        self.of_op[op] = first, *rest = [*results, *uses]

        def require(allowed, message, annotation=False):
            origin = Origin(f"{name}.layout", message, op.index, annotation)
            problem.require((first,), relation(_among, allowed), origin)

        if name == "turn":
            origin = Origin("turn", "turning swaps rows and columns", op.index)
            problem.require((rest[0], first), relation(_turned), origin)
        else:
            for other in rest:
                problem.equal(other, first, Origin("same", "one layout throughout", op.index))
        if name in ("load", "store"):
            origin = Origin("uncoalesced", "the access is not coalesced", op.index)
            problem.charge((first,), relation(_uncoalesced), 1, origin)
        elif name in ("cast", "pin"):
            wanted = op.attributes["wanted"].strip('"')
            require((wanted,), f"{name} asks for {wanted}", annotation=True)
        elif name == "reduce":
            require(TILED, "reducing needs a tiled layout")
        elif name == "matmul":
            require(("rows",), "a matmul leaves its result in rows")
        elif name == "flatten":
            require(("strided2", "strided4"), "flattening needs a strided layout")
        elif name == "odd":
            require(("exotic",), "this op needs the exotic layout")

    def family(self, candidates):
        return "a tiled layout" if set(candidates) <= set(TILED) else None

    def widened(self):
        wider = (*LAYOUTS, "exotic")
        return Toy(self.graph, self.wishes, wider) if self.layouts == LAYOUTS else None

    def edits(self, assignment):
        """A cast is rewritten to match its layouts, and a pin is not."""
        edits = []
        for op, variables in self.of_op.items():
            attributes = {"layouts": f'"{" ".join(assignment[v] for v in variables)}"'}
            if op.name == "toy.cast":
                attributes["wanted"] = f'"{assignment[variables[0]]}"'
            edits.append(SetAttributes(op.index, attributes))
        return edits

    def stated(self):
        stated = {}
        for op, variables in self.of_op.items():
            if "layouts" not in op.attributes:
                raise InputError("not_annotated", "this op has no layouts", op.location)
            stated.update(zip(variables, op.attributes["layouts"].strip('"').split(), strict=True))
        return [stated[v] for v in sorted(stated)]

    def notices(self, assignment):
        for source, use, op in self.edges if assignment else ():
            if (assignment[source] in TILED) != (assignment[use] in TILED):
                yield Notice("repair", "converted through 32 KiB of shared memory", op)


REWRITES = ()


def parse(source, name, target):
    return Module.parse(source, name, foreign=True)


encode = Toy
