"""What rules build a Problem with. Variables come first; candidates.py gives them domains last."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from importlib import metadata
from importlib.util import find_spec
from typing import NamedTuple

from ...solver.layouts.linear import Conversion
from ...solver.problem import Assignment, Origin, Problem, Scope, Variable, domain, relation
from ..encoding import Notice, Subject, Wishes
from ..errors import InputError
from ..graph import Graph, Op, Value
from . import costs
from .alignment import Alignment
from .attributes import Layout, is_buffer, is_tensor, layout_of
from .bridge import RELEASE
from .buffers import Transfer, in_shared_memory
from .cloning import Clones
from .flow import LOOPS, MOST_TRIPS, hoisted, trips, warps_inside
from .layouts import flaw, is_known
from .steps import Step, is_sound
from .targets import Target

_UNSET = domain(())
CONVERT = "ttg.convert_layout"
_DOTS = ("tt.dot", "tt.dot_scaled")
_PRODUCTS = (*_DOTS, "ttng.warp_group_dot", "ttng.tc_gen5_mma", "ttng.tc_gen5_mma_scaled")


class Taken(NamedTuple):
    variable: Variable
    convertible: bool
    address: bool


class Link(NamedTuple):
    """Candidates pass along it in both directions. With no step it is a place for a conversion."""

    source: Variable
    result: Variable
    step: Step | None


def _is(layout: Layout, wanted: Layout) -> bool:
    return layout is wanted


def _is_not(layout: Layout, unwanted: Layout) -> bool:
    return layout is not unwanted


def _never(_: Hashable) -> bool:
    return False


def _follows(source: Layout, result: Layout, step: Step, written: object) -> bool:
    return step.holds(source, result) or (source, result) == written


def has_layout(value: Value) -> bool:
    return is_tensor(value) or is_buffer(value)


class Model:
    def __init__(
        self, graph: Graph, target: Target, wishes: Wishes, *, gluon: bool, wide: bool = False
    ) -> None:
        self.graph, self.target, self.wishes = graph, target, wishes
        self.gluon, self.checking = gluon, wishes.checking
        self.wide = wide
        """Whether this is the second try, after no answer was found with fewer candidates."""
        self.problem = Problem()
        self.subjects: dict[Variable, Subject] = {}
        self.stated: list[Layout] = []
        """For each variable, the layout that the module has."""
        self.notices: dict[str, Notice] = {}
        self.given: dict[Value, Variable] = {}
        self.taken: dict[tuple[Op, int], Taken] = {}
        self.links: list[Link] = []
        self.fixed: dict[Variable, list[Layout]] = {}
        self.offers: list[tuple[Variable, Layout]] = []
        self.suggestions: list[tuple[Variable, tuple[Layout, ...]]] = []
        self.accesses: list[tuple[Op, Variable | None, Value, bool]] = []
        """Of global memory: the op, its variable, its pointer, and whether it writes."""
        self.transfers: list[tuple[Op, Variable, Variable, Transfer]] = []
        """With shared memory: the op, the registers' variable, the buffer's, and what moves."""
        self.alignment = Alignment()
        self._convertible: set[Value] = set()
        self._derived: set[Variable] = set()
        self._weights, self._warps = [1] * len(graph.ops), [4] * len(graph.ops)
        for op in graph.ops:
            for number, region in enumerate(op.regions):
                weight = min(self._weights[op.index] * trips(op), MOST_TRIPS)
                warps = warps_inside(op, number, self._warps[op.index])
                for inner in (inner for block in region for inner in block.ops):
                    self._weights[inner.index], self._warps[inner.index] = weight, warps
        self.clones = Clones(graph, gluon, self._is_ordinary)

    @cached_property
    def release(self) -> tuple[int, int]:
        """The Triton that the module is for: as the hook says, or else as installed here."""
        version = self.graph.ops[0].attributes.get(RELEASE)
        if version is None and find_spec("triton"):
            version = metadata.version("triton")
        found = re.search(r"(\d+)\.(\d+)", version or "")
        return (int(found[1]), int(found[2])) if found else (3, 6)

    @cached_property
    def room(self) -> int:
        """The shared memory that a conversion may take: what is free, or what one takes now."""
        free, taken = self.target.shared_bytes, 0
        for op in self.graph.ops:
            if op.name == "ttg.local_alloc" and in_shared_memory(op.result):
                free -= op.result.type.size * max(op.result.type.bits, 8) // 8
            elif op.name == CONVERT:
                layouts, kind = (layout_of(op.operands[0]), layout_of(op.result)), op.result.type
                taken = max(taken, costs.relayout(*layouts, kind.shape, kind.bits).scratch)
        # A conversion that took it all would leave no room for a second block on the processor.
        return max(free // 4, taken)

    @property
    def is_wide(self) -> bool:
        return self.wide or self.wishes.alternatives > 0

    def warps(self, op: Op) -> int:
        return self._warps[op.index]

    def weight(self, op: Op) -> int:
        """How many times `op` is taken to run."""
        return self._weights[op.index]

    def streams_operands(self, op: Op) -> bool:
        """Whether `op` is in a loop that multiplies matrices."""
        return any(outer in self._matrix_loops for outer in op.ancestors())

    @cached_property
    def _matrix_loops(self) -> set[Op]:
        products = [op for op in self.graph.ops if op.name in _PRODUCTS]
        return {outer for op in products for outer in op.ancestors() if outer.name in LOOPS}

    def _flaw(self, value: Value, op: Op) -> str | None:
        if op.name == "tt.func":
            op = op.regions[0][0].ops[0]
        return flaw(layout_of(value), value.type.shape, self.target.lanes, self.warps(op))

    def _is_ordinary(self, value: Value) -> bool:
        return is_known(layout_of(value)) and not self._flaw(value, value.owner)

    # Variables

    def variable(self, op: Op, value: Value) -> Variable:
        """A new choice of layout for `value`, which `op` takes or yields."""
        variable = self.problem.variable(_UNSET)
        self.stated.append(stated := layout_of(value))
        self.subjects[variable] = Subject(value, None if value.owner is op else op)
        if stated.is_auto:
            return variable
        if is_tensor(value) and not is_known(stated):
            message = f"tilesat does not know the layout #{stated.name}, so it stays"
            self.fix(op, variable, stated, "layout.unknown", message)
            self.notice("unknown_layout", message, op)
        elif is_tensor(value) and (reason := self._flaw(value, op)):
            message = f"{stated} is no layout for this tensor ({value.type}): {reason}"
            origin = Origin("layout.valid", message, op.index, self.gluon)
            self.problem.require((variable,), relation(_is_not, stated), origin)
        return variable

    def take(
        self,
        op: Op,
        position: int,
        variable: Variable,
        convertible: bool = False,
        *,
        address: bool = False,
    ) -> None:
        """`op` takes an operand in `variable`'s layout, if need be after a conversion."""
        value = op.operands[position]
        if has_layout(value):
            self.taken[op, position] = Taken(variable, convertible, address)
            if op.name != CONVERT and layout_of(value) is self.stated[variable]:
                self._derived.add(variable)

    def give(self, value: Value, variable: Variable, convertible: bool = False) -> None:
        """`value` has `variable`'s layout. If `convertible`, any use may ask for another."""
        if not has_layout(value):
            return
        op, stated = value.owner, layout_of(value)
        if stated is not self.stated[variable]:
            own = self.variable(op, value)
            self.tie(op, [variable, own])
            variable = own
        self.given[value] = variable
        if self.subjects[variable].value not in self.given:
            self.subjects[variable] = Subject(value)
        if convertible:
            self._convertible.add(value)

    def operand(self, op: Op, position: int, convertible: bool = True) -> Variable:
        variable = self.variable(op, op.operands[position])
        self.take(op, position, variable, convertible)
        return variable

    def result(self, op: Op, position: int = 0, convertible: bool = True) -> Variable:
        variable = self.variable(op, op.results[position])
        self.give(op.results[position], variable, convertible)
        return variable

    def together(self, op: Op, convertible: bool = False) -> Variable | None:
        """One variable for all of an op's tensors and buffers, if it has any."""
        values = [value for value in (*op.results, *op.operands) if has_layout(value)]
        if not values:
            return None
        variable = self.variable(op, values[0])
        for position in range(len(op.operands)):
            self.take(op, position, variable, convertible)
        for result in op.results:
            self.give(result, variable, convertible)
        return variable

    # Constraints and costs

    def require(
        self,
        op: Op,
        scope: Scope,
        rule: str,
        message: str,
        holds: Callable[..., bool],
        *arguments: Hashable,
    ) -> None:
        self.problem.require(scope, relation(holds, *arguments), Origin(rule, message, op.index))

    def charge(
        self,
        op: Op,
        scope: Scope,
        rule: str,
        message: str,
        count: costs.Count,
        *facts: Hashable,
        times: int = 1,
    ) -> None:
        amount = relation(costs.priced, count, facts, self.target.weights)
        self.problem.charge(scope, amount, times * self.weight(op), Origin(rule, message, op.index))

    def link(
        self, op: Op, source: Variable, result: Variable, step: Step, rule: str, message: str
    ) -> None:
        pair = self.stated[source], self.stated[result]
        concrete = not pair[0].is_auto and not pair[1].is_auto
        written = pair if concrete and not step.holds(*pair) else None
        # A buffer's other views, and a reshape that may reorder, are taken on trust.
        trusted = is_buffer(op.operands[0]) or op.flag("allow_reorder")
        if written and not trusted and not is_sound(step, *pair):
            written = None
        self.require(op, (source, result), rule, message, _follows, step, written)
        self.links.append(Link(source, result, step))

    def relate(self, left: Variable, right: Variable) -> None:
        """Lets candidates pass between two variables, for a constraint or a cost on both."""
        self.links.append(Link(left, right, None))

    def tie(self, op: Op, variables: list[Variable]) -> None:
        message = f"`{op.name}` keeps its operands and results in one layout"
        for other in variables[1:]:
            self.problem.equal(variables[0], other, Origin("layout.same", message, op.index))

    def fix(
        self,
        op: Op,
        variable: Variable,
        layout: Layout,
        rule: str,
        message: str,
        annotation: bool = False,
    ) -> None:
        self.fixed.setdefault(variable, []).append(layout)
        origin = Origin(rule, message, op.index, annotation)
        self.problem.require((variable,), relation(_is, layout), origin)

    def hold(self, op: Op, variable: Variable, rule: str, message: str) -> None:
        """The layout stays as it is written, unless it is left to AutoLayout."""
        if not self.stated[variable].is_auto:
            self.fix(op, variable, self.stated[variable], rule, message)

    def keep(self, op: Op, convertible: bool = True) -> None:
        """Every layout that `op` touches stays as it is written."""
        arguments = [v for region in op.regions for block in region for v in block.arguments]
        rule, message = "op.kept", f"`{op.name}` keeps the layouts that it has"
        for position, value in enumerate(op.operands):
            if has_layout(value) and (op, position) not in self.taken:
                self.hold(op, self.operand(op, position, convertible), rule, message)
        for value in (*op.results, *arguments):
            if has_layout(value) and value not in self.given:
                variable = self.variable(op, value)
                self.give(value, variable, convertible)
                self.hold(op, variable, rule, message)

    def offer(self, variable: Variable, layouts: Iterable[Layout]) -> None:
        """Candidates, for this variable and for those that it reaches."""
        self.offers += [(variable, layout) for layout in layouts]

    def suggest(self, variable: Variable, layouts: tuple[Layout, ...]) -> None:
        """A family of which only the most promising become candidates."""
        self.suggestions.append((variable, layouts))

    def reject(self, op: Op, rule: str, message: str) -> None:
        """No layouts can make `op` legal."""
        values = [value for value in (*op.results, *op.operands) if has_layout(value)]
        if not values:
            raise InputError("invalid_module", message, op.location)
        variable = self.variable(op, values[0])
        self.fixed[variable] = [self.stated[variable]]
        self.require(op, (variable,), rule, message, _never)

    def refuse(self, op: Op, rule: str, message: str) -> None:
        """Triton's front end would not have made `op`: bad input to solve, a finding of check."""
        if not self.checking:
            raise InputError("invalid_module", message, op.location)
        self.reject(op, rule, message)

    def notice(self, code: str, message: str, op: Op | None = None) -> None:
        """Each message is given once, at the first op that it concerns."""
        self.notices.setdefault(message, Notice(code, message, op))

    # The edges between ops, once every op has had its rule

    def connect(self) -> None:
        for (op, position), taken in list(self.taken.items()):
            self._connect(op, position, taken)
        inferred = {link.result for link in self.links if link.step}
        for value, variable in self.given.items() if self.gluon else ():
            stated, op = self.stated[variable], value.owner
            # A layout that only repeats an operand's is fixed already.
            if is_tensor(value) and not stated.is_auto and variable not in self._derived:
                message = f"the kernel asks for {stated}"
                if op.name in (CONVERT, "gluon.set_auto_layout"):
                    message = f"{op.name.partition('.')[2]} asks for {stated}"
                self.fix(op, variable, stated, "gluon.written", message, variable not in inferred)

    def _connect(self, op: Op, position: int, taken: Taken) -> None:
        value, (use, convertible, _) = op.operands[position], taken
        explicit, stated = op.name == CONVERT, layout_of(value)
        # Without a conversion, Triton takes only an operand that has the very layout it needs.
        mismatched = self.checking and not explicit and stated is not self.stated[use]
        if self.clones.is_index(value) and not any(map(self.clones.is_index, op.results)):
            self._charge_index(value, taken)
        if value in self.clones:
            if not (mismatched or (explicit and not self.gluon)):
                return
            source = self.variable(op, value)
            self.taken[op, position] = taken._replace(variable=source)
        else:
            source = self.given[value]
        convertible = is_tensor(value) and (convertible or value in self._convertible)
        # An author who leaves a dot's layouts open cannot say where to convert for it.
        for_dot = self.stated[use].is_auto and (op.name in _DOTS or value.owner.name in _DOTS)
        if self.gluon:
            convertible = convertible and stated.is_auto and (self.wide or for_dot)
        if mismatched or not (explicit or convertible):
            message = (
                f"`{op.name}` needs this operand ({value.type}) in the layout that it works in"
            )
            self.problem.equal(source, use, Origin("layout.same", message, op.index))
            return
        limit: int | None = self.target.shared_bytes << 8 if self.gluon else self.room
        message = f"converting {value.type} to another layout"
        if self.gluon and not (explicit or for_dot or self.wishes.repair):
            limit = None
            message = f"Gluon moves no data ({value.type}) between threads without a convert_layout"
        elif not (self.gluon or explicit or self.target.adds_exchanges or self.wishes.repair):
            limit = None
            message = f"on {self.target.name} data moves between threads only where Triton moves it"
        facts = value.type.shape, value.type.bits, limit, self.target.weights
        weight = self.weight(op if explicit else hoisted(op, value))
        origin = Origin("convert", message, op.index)
        self.problem.convert(source, use, relation(costs.conversion_price, *facts), weight, origin)
        self.links.append(Link(source, use, None))

    def repairs(self, assignment: Assignment) -> Iterator[Notice]:
        """The conversions between threads that the answer adds to a Gluon kernel."""
        for (op, position), taken in self.taken.items():
            value = op.operands[position]
            if op.name != CONVERT and is_tensor(value) and value in self.given:
                have, want = assignment[self.given[value]], assignment[taken.variable]
                if (
                    costs.relayout(have, want, value.type.shape, value.type.bits).kind
                    > Conversion.REGISTERS
                ):
                    message = f"converted {value.type} from {have} to {want}"
                    yield Notice("repair", message, op)

    def _charge_index(self, value: Value, taken: Taken) -> None:
        # The addresses of a vector's later elements are never computed: its instruction pays.
        if not taken.address and (instructions := self.clones.instructions(value)):
            count, message = costs.arithmetic, "computing indices"
            scope, shape = (taken.variable,), value.type.shape
            self.charge(value.owner, scope, "index", message, count, shape, times=instructions)
