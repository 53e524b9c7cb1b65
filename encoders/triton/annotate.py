"""An assignment as edits: retyped values, cloned index arithmetic, and conversions."""

from collections import defaultdict
from itertools import count

from ...solver.problem import Assignment
from ...solver.verify import WrongAnswerError
from ..ir.control import hoisted
from ..ir.edits import Edit, Erase, Insert, SetAttributes, SetOperand, SetType
from ..ir.graph import Op, Value
from . import ways
from .attributes import IN_REGISTERS, Layout, is_tensor, layout_of, with_layout
from .footprint import read_for
from .indices.values import FORWARDING
from .mending import Rewriter, new_attributes
from .miscompiles import stopover
from .model import CONVERT, Model
from .ordering.barriers import barrier_before, exchanges_between_warps, needed_barriers
from .targets import Work
from .unpacking import unpackings

_TURNING = ("tt.trans", ways.TRANSPOSED_VIEW)


def _constant(op: Op, new_type: str) -> dict[str, str]:
    """A constant's value repeats its type."""
    if op.name != "arith.constant":
        return {}
    return {"value": f"{op.attributes['value'].partition(' : tensor<')[0]} : {new_type}"}


def _dominates(place: Op, user: Op) -> bool:
    """Whether what is put before `place`, which is not later than `user`, is in scope there."""
    if place.parent is None:
        return False
    sibling = next((op for op in (user, *user.ancestors()) if op.parent is place.parent), None)
    return sibling in place.siblings


class _Writer:
    def __init__(self, model: Model, assignment: Assignment) -> None:
        self.model, self.assignment = model, assignment
        self.edits: list[Edit] = []
        self._ids = count(len(model.graph.values))
        self._copies: dict[tuple[Value, Layout], int] = {}
        self._replaced: dict[Value, int] = {}
        self._converted: dict[tuple[int, Layout], list[tuple[Op, int]]] = defaultdict(list)
        self._fed: dict[tuple[Op, int], int] = {}
        self._dead: list[Op] = []
        self._exchanges: set[Op] = set()
        self._bypassed = {
            op
            for value, variable in model.values.items()
            if assignment[variable] is IN_REGISTERS
            for op in (value.owner, *[user for user, _ in value.uses])
        }
        """The ops of the buffers that are left out."""
        self._sunk: dict[Op, Op] = {}
        """Ops that hand on what is read from a buffer, and the op before which they now stand."""
        self.barriers: list[Op] = []

    def write(self) -> list[Edit]:
        model = self.model
        self.edits += new_attributes(model)
        self._clone()
        for value, variable in model.values.items():
            if (layout := self.assignment[variable]) not in (layout_of(value), IN_REGISTERS):
                self.edits.append(SetType(value.id, new_type := with_layout(value.type, layout)))
                if attributes := _constant(value.owner, new_type):
                    self.edits.append(SetAttributes(value.owner.index, {**attributes}))
        self._unpack()
        # Forwarding ops go first: in unstructured control flow a use may come before its value.
        for op, position in sorted(model.uses, key=lambda t: (self._stays(t[0]), t[0].index)):
            self._feed(op, position, self.assignment[model.uses[op, position].variable])
        if not model.gluon:
            self.barriers = needed_barriers(model, self.assignment, self._exchanges)
            self.edits += [barrier_before(op, model.release) for op in self.barriers]
        self.edits += Rewriter(model, self._access_layout, self._operand, self._ids).edits()
        self._dead.sort(key=lambda op: -op.index)
        return [*self.edits, *[Erase(op.index) for op in self._dead]]

    def _stays(self, op: Op) -> bool:
        hands_on = op.name in FORWARDING or (op.name == "tt.trans" and bool(self.model.rereads))
        return not hands_on and op not in self._bypassed

    def _at_hand(self, layout: Layout, value: Value) -> int | None:
        if value in self.model.clones:
            return self._copies.get((value, layout))
        is_there = self._stays(value.owner) and self.assignment[self.model.values[value]] is layout
        return value.id if is_there else None

    def _unpack(self) -> None:
        for found in unpackings(self.model, self.assignment, self._at_hand, self._ids):
            self.edits += found.edits
            self._replaced[found.passed[0].result] = found.result
            self._dead.append(found.passed[0])
            for op in dict.fromkeys(found.passed[1:]):
                is_unused = all(user in self._dead for user, _ in op.result.uses)
                if is_unused and op.result not in self.model.clones:
                    self._dead.append(op)

    def _clone(self) -> None:
        """Asks each cloned op for its layouts, last to first, then makes the copies in order."""
        clones = self.model.clones
        wanted: dict[Value, dict[Layout, None]] = defaultdict(dict)
        for (op, position), taken in self.model.uses.items():
            if op.operands[position] in clones:
                wanted[op.operands[position]][self.assignment[taken.variable]] = None
        for value in reversed(clones.values()):
            for layout in wanted[value]:
                original = layout is layout_of(value)
                inner = clones.operand_layout(value.owner, layout)
                for operand in filter(is_tensor, value.owner.operands):
                    if (asked := layout_of(operand) if original else inner) is None:
                        raise WrongAnswerError(f"no operand of {value.owner} yields {layout}")
                    wanted[operand][asked] = None
        for value in clones.values():
            op = value.owner
            if layout_of(value) not in wanted[value]:
                self._dead.append(op)
            for layout in wanted[value]:
                if layout is layout_of(value):
                    self._copies[value, layout] = value.id
                    continue
                inner = clones.operand_layout(op, layout) or layout
                operands = [self._copies[v, inner] if is_tensor(v) else v.id for v in op.operands]
                self._copies[value, layout] = new = next(self._ids)
                new_type = with_layout(value.type, layout)
                attributes = _constant(op, new_type)
                self.edits.append(
                    Insert(op.index, op.index, None, operands, {new: new_type}, attributes)
                )

    def _feed(self, op: Op, position: int, layout: Layout) -> None:
        value = op.operands[position]
        if value in self.model.clones:
            source, has = self._copies[value, layout], layout
        else:
            source = self._replaced.get(value, value.id)
            has = self.assignment[self.model.values[value]]
        if op.name == CONVERT:
            layout = self.assignment[self.model.values[op.result]]
        fed = source if has is layout else self._converted_before(op, source, layout)
        if buffer := ways.reread(self.model.rereads.get((op, position)), self.assignment):
            fed = self._reread(op, value, buffer, layout)
        if fed is None and op.name == CONVERT:
            self._note_conversion(op, value, source, has, layout, op.result.id)
            fed = self._ready(op, op, value, source, has, layout)
        elif op.name in FORWARDING or op in self._bypassed or op in self._sunk:
            fed = self._convert(op, value, source, has, layout) if fed is None else fed
            self._replaced[op.result] = self._transposed(op, fed) if op.name in _TURNING else fed
            self._dead.append(op)
            return
        elif fed is None:
            fed = self._convert(op, value, source, has, layout)
        self._fed[op, position] = fed
        if fed != value.id:
            self.edits.append(SetOperand(op.index, position, fed))

    def _reread(self, user: Op, tile: Value, buffer: Value, layout: Layout) -> int:
        """As late as it can be: until then the tile takes no registers."""
        *carriers, place = read_for(self.model, self.assignment, user)
        self._sunk |= dict.fromkeys(carriers, place)
        results = {(new := next(self._ids)): with_layout(tile.type, layout)}
        self.edits.append(Insert(place.index, user.index, ways.READ, [buffer.id], results))
        return new

    def _transposed(self, op: Op, source: int) -> int:
        """In registers, in place of `op`."""
        if op in self._bypassed:
            kind = op.result.uses[0][0].result.type.text
        else:
            kind = with_layout(op.result.type, self.assignment[self.model.values[op.result]])
        place, results = self._sunk.get(op, op), {(new := next(self._ids)): kind}
        order = {"order": op.attributes["order"]}
        self.edits.append(Insert(place.index, op.index, "tt.trans", [source], results, order))
        return new

    def _operand(self, op: Op, position: int) -> int:
        return self._fed.get((op, position), op.operands[position].id)

    def _access_layout(self, op: Op) -> Layout:
        variable = self.model.accesses[op].variable
        assert variable is not None
        layout: Layout = self.assignment[variable]
        return layout

    def _converted_before(self, user: Op, source: int, layout: Layout) -> int | None:
        earlier = self._converted[source, layout]
        return next(
            (new for at, new in earlier if at.index <= user.index and _dominates(at, user)), None
        )

    def _convert(self, user: Op, value: Value, source: int, has: Layout, layout: Layout) -> int:
        place, new = hoisted(user, value), next(self._ids)
        results = {new: with_layout(value.type, layout)}
        ready = self._ready(place, user, value, source, has, layout)
        self.edits.append(Insert(place.index, user.index, CONVERT, [ready], results))
        self._note_conversion(place, value, source, has, layout, new)
        return new

    def _ready(
        self, place: Op, user: Op, value: Value, source: int, has: Layout, layout: Layout
    ) -> int:
        """The source of a conversion, in a layout from which Triton gets that right."""
        if (between := stopover(self.model, has, layout, value.type)) is None:
            return source
        results = {(new := next(self._ids)): with_layout(value.type, between)}
        self.edits.append(Insert(place.index, user.index, CONVERT, [source], results))
        return new

    def _note_conversion(
        self, place: Op, value: Value, source: int, has: Layout, layout: Layout, result: int
    ) -> None:
        self._converted[source, layout].append((place, result))
        if exchanges_between_warps(has, layout, value.type.shape):
            self._exchanges.add(place)


def annotate(model: Model, assignment: Assignment) -> list[Edit]:
    return _Writer(model, assignment).write()


def ordering_work(model: Model, assignment: Assignment) -> Work:
    """The barriers that `annotate` adds. They depend on the whole answer, so no cost has them."""
    writer = _Writer(model, assignment)
    writer.write()
    return Work(barriers=sum(map(model.weight, writer.barriers)))
