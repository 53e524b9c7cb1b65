"""What rules build a Problem with. Variables come first; candidates.py gives them domains last."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from ...solver.problem import Variable, domain, relation
from ..builder import Builder, Registry
from ..encoding import Notice, Subject, Wishes
from ..errors import InputError
from ..ir.control import LOOPS, LoopWeights, literal
from ..ir.graph import Graph, Op, Value
from . import clusters, costs, ways
from .attributes import Layout, is_buffer, is_tensor, layout_of
from .bridge import RELEASE
from .buffers import Transfer, in_shared_memory
from .cloning import Clones
from .conversions import relayout
from .indices.alignment import Alignment
from .indices.audit import Audit
from .indices.evaluation import Evaluation
from .indices.flow import Origins
from .layouts import Shape, flaw, is_known
from .pins import SET_LAYOUT
from .reading import release_of
from .releases import RELEASES, Release
from .steps import Step, follows, is_sound
from .targets import Target

RULES = Registry[Callable[[Op, "Model"], None]]()
rule = RULES.rule

UNKNOWN_TRIPS, MOST_TRIPS = 16, 1 << 16
"""What a loop weighs if its bounds are not constants, and what any nest of loops weighs at most."""
_MODEST_OPS = 600
_UNSET = domain(())
CONVERT, ASYNCHRONOUS_COPY = "ttg.convert_layout", "ttg.async_copy_global_to_local"
_FILLS = ("tt.splat", "arith.constant")
DOTS = ("tt.dot", "tt.dot_scaled")
PRODUCTS = (*DOTS, "ttng.warp_group_dot", "ttng.tc_gen5_mma", "ttng.tc_gen5_mma_scaled")


class Use(NamedTuple):
    variable: Variable
    convertible: bool
    address: bool


class GlobalAccess(NamedTuple):
    op: Op
    variable: Variable | None
    """None for a scalar, which every thread reads and one writes."""
    pointer: Value
    addresses: Value
    """The pointer again, or a tensor of offsets from it."""
    mask: Value | None
    writes: bool


class Link(NamedTuple):
    """Candidates pass along it in both directions. With no step it is a place for a conversion."""

    source: Variable
    result: Variable
    step: Step | None


def _is_not(layout: Layout, unwanted: Layout) -> bool:
    return layout is not unwanted


def has_layout(value: Value) -> bool:
    return is_tensor(value) or is_buffer(value)


def is_implicit(value: Value, kinds: tuple[str, ...] = _FILLS) -> bool:
    """Whether the front end gave it the layout of the tensor that it meets, as it does a scalar."""
    op = value.owner
    if op.name not in kinds or len(value.uses) != 1:
        return False
    user = value.uses[0][0]
    meets = any(
        is_tensor(other) and other.owner.name not in _FILLS and layout_of(other) is layout_of(value)
        for other in user.operands
        if other is not value
    )
    return meets and (not op.frames or op.frames == user.frames)


def _warps_inside(op: Op, region: int, outside: int) -> int:
    """A partition of a warp-specialized kernel, and a function that it calls, has its own warps."""
    if op.name == "ttg.warp_specialize.partitions" and op.parent:
        return op.parent.integers("partitionNumWarps")[region]
    if op.name in ("tt.func", "builtin.module") and "ttg.num-warps" in op.attributes:
        return op.integer("ttg.num-warps")
    return outside


class Model(Builder):
    least_conversion_price = 1

    def __init__(
        self, graph: Graph, target: Target, wishes: Wishes, *, gluon: bool, wide: bool = False
    ) -> None:
        super().__init__(LoopWeights(UNKNOWN_TRIPS, MOST_TRIPS, literal), target.weights)
        self.graph, self.target, self.wishes = graph, target, wishes
        self.gluon, self.checking = gluon, wishes.checking
        self.wide = wide
        """Whether this is the second try, after no answer was found with fewer candidates."""
        self.stated: list[Layout] = []
        """For each variable, the layout that the module has."""
        self.values: dict[Value, Variable] = {}
        self.uses: dict[tuple[Op, int], Use] = {}
        self.links: list[Link] = []
        self.fixed: dict[Variable, list[Layout]] = {}
        self.candidates: list[tuple[Variable, Layout]] = []
        self.families: list[tuple[Variable, tuple[Layout, ...]]] = []
        self.accesses: dict[Op, GlobalAccess] = {}
        self.patterns: dict[Op, costs.AddressPattern] = {}
        self.transfers: list[tuple[Op, Variable, Variable, Transfer]] = []
        """With shared memory: the op, the registers' variable, the buffer's, and what moves."""
        self.rereads: dict[tuple[Op, int], ways.Reread] = {}
        self.chooses_ways = target.capability > 0 and not gluon
        """Whether buffers are the compiler's, to be swizzled anew, shared or left out."""
        self.alignment = Alignment(Origins(graph), ordinary=True)
        self.evaluation = Evaluation(self.alignment)
        self.computed_others: list[Op] = []
        """The loads whose `other` must not stay a constant."""
        self.inlined: dict[Op, None] = {}
        """The functions that must not stay apart."""
        self.remedies: dict[tuple[int, str], Notice] = {}
        self.pinned: set[Variable] = set()
        """Those that a `set_auto_layout` binds from afar."""
        self.hopeless: list[tuple[int, str]] = []
        """The ops and rules that no layouts satisfy."""
        self.mends = False
        """Whether the module is wrong as it stands, and its answer rights it with any layouts."""
        self.convertible: set[Value] = set()
        """Those that any use may take in another layout."""
        self.derived: set[Variable] = set()
        """Those whose stated layout only repeats an operand's."""
        module = graph.ops[0]
        self.blocks = module.integer("ttg.num-ctas") if "ttg.num-ctas" in module.attributes else 1
        """Of a cluster."""
        self._warps = [4] * len(graph.ops)
        for op in graph.ops:
            for number, region in enumerate(op.regions):
                warps = _warps_inside(op, number, self._warps[op.index])
                for inner in (inner for block in region for inner in block.ops):
                    self._warps[inner.index] = warps
        self.clones = Clones(graph, self.release, gluon, self._is_ordinary)

    @cached_property
    def release(self) -> Release:
        return release_of(self.graph)

    @cached_property
    def names_release(self) -> bool:
        return RELEASE in self.graph.ops[0].attributes

    @property
    def releases(self) -> tuple[Release, ...]:
        """Those that may compile the module."""
        return (self.release,) if self.names_release else RELEASES

    @cached_property
    def audit(self) -> Audit:
        on_nvidia, mending = self.target.vendor == "nvidia", not self.checking
        return Audit(self.graph, self.alignment, self.releases, on_nvidia, mending)

    @cached_property
    def room(self) -> int:
        """The shared memory that a conversion may take: what is free, or what one takes now."""
        free, taken = self.target.shared_bytes, 0
        for op in self.graph.ops:
            if op.name == "ttg.local_alloc" and in_shared_memory(op.result):
                free -= op.result.type.size * max(op.result.type.bits, 8) // 8
            elif op.name == CONVERT:
                layouts, kind = (layout_of(op.operands[0]), layout_of(op.result)), op.result.type
                taken = max(taken, relayout(*layouts, kind.shape, kind.bits).scratch)
        # A conversion that took it all would leave no room for a second block on the processor.
        return max(free // 4, taken)

    @property
    def is_wide(self) -> bool:
        """Whether the search has more candidates. A ranker can tell their small gains apart."""
        ranked = self.target.ranker and not self.gluon and len(self.graph.ops) <= _MODEST_OPS
        return self.wide or self.wishes.alternatives > 0 or bool(ranked)

    def warps(self, op: Op) -> int:
        return self._warps[op.index]

    def streams_operands(self, op: Op) -> bool:
        """Whether `op` is in a loop that multiplies matrices."""
        return any(outer in self._matrix_loops for outer in op.ancestors())

    @cached_property
    def _matrix_loops(self) -> set[Op]:
        products = [op for op in self.graph.ops if op.name in PRODUCTS]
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
            self.require_layout(op, variable, stated, "layout.unknown", message)
            self.notice("unknown_layout", message, op)
        elif is_tensor(value) and (reason := self._flaw(value, op)):
            message = f"{stated} is no layout for this tensor ({value.type}): {reason}"
            holds = relation(_is_not, stated)
            self.require(op, variable, holds, "layout.valid", message, annotation=self.gluon)
        return variable

    def use(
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
            self.uses[op, position] = Use(variable, convertible, address)
            if op.name != CONVERT and layout_of(value) is self.stated[variable]:
                self.derived.add(variable)

    def define(self, value: Value, variable: Variable, convertible: bool = False) -> None:
        """`value` has `variable`'s layout. If `convertible`, any use may ask for another."""
        if not has_layout(value):
            return
        op, stated = value.owner, layout_of(value)
        if stated is not self.stated[variable]:
            own = self.variable(op, value)
            self.tie(op, [variable, own])
            variable = own
        self.values[value] = variable
        if self.subjects[variable].value not in self.values:
            self.subjects[variable] = Subject(value)
        if convertible:
            self.convertible.add(value)

    def operand(self, op: Op, position: int, convertible: bool = True) -> Variable:
        variable = self.variable(op, op.operands[position])
        self.use(op, position, variable, convertible)
        return variable

    def result(self, op: Op, position: int = 0, convertible: bool = True) -> Variable:
        variable = self.variable(op, op.results[position])
        self.define(op.results[position], variable, convertible)
        return variable

    def together(self, op: Op, convertible: bool = False) -> Variable | None:
        """One variable for all of an op's tensors and buffers, if it has any."""
        values = [value for value in (*op.results, *op.operands) if has_layout(value)]
        if not values:
            return None
        variable = self.variable(op, values[0])
        for position in range(len(op.operands)):
            self.use(op, position, variable, convertible)
        for result in op.results:
            self.define(result, variable, convertible)
        return variable

    # Constraints and candidates

    def link(
        self,
        op: Op,
        source: Variable,
        result: Variable,
        step: Step,
        rule: str,
        message: str,
        miscompiles: bool = False,
    ) -> None:
        pair = self.stated[source], self.stated[result]
        concrete = not pair[0].is_auto and not pair[1].is_auto
        written = pair if concrete and not step.holds(*pair) else None
        # A buffer's other views, and a reshape that may reorder, are taken on trust.
        trusted = is_buffer(op.operands[0]) or op.flag("allow_reorder")
        if written and not trusted and not is_sound(step, *pair):
            written = None
        holds = relation(follows, step, written)
        self.require(op, (source, result), holds, rule, message, miscompiles=miscompiles)
        self.links.append(Link(source, result, step))

    def relate(self, left: Variable, right: Variable) -> None:
        """Lets candidates pass between two variables, for a constraint or a cost on both."""
        self.links.append(Link(left, right, None))

    def tie(self, op: Op, variables: list[Variable]) -> None:
        message = f"`{op.name}` keeps its operands and results in one layout"
        for other in variables[1:]:
            self.equal(op, variables[0], other, "layout.same", message)

    def require_layout(
        self,
        op: Op,
        variable: Variable,
        layout: Layout,
        rule: str,
        message: str,
        annotation: bool = False,
    ) -> None:
        self.fixed.setdefault(variable, []).append(layout)
        self.one_of(op, variable, (layout,), rule, message, annotation)

    def keep_layout(self, op: Op, variable: Variable, rule: str, message: str) -> None:
        """The layout stays as it is written, unless it is left to AutoLayout."""
        if not self.stated[variable].is_auto:
            self.require_layout(op, variable, self.stated[variable], rule, message)

    def keep_layouts(self, op: Op, convertible: bool = True) -> None:
        """Every layout that `op` touches stays as it is written."""
        arguments = [v for region in op.regions for block in region for v in block.arguments]
        rule, message = "op.kept", f"`{op.name}` keeps the layouts that it has"
        for position, value in enumerate(op.operands):
            if has_layout(value) and (op, position) not in self.uses:
                self.keep_layout(op, self.operand(op, position, convertible), rule, message)
        for value in (*op.results, *arguments):
            if has_layout(value) and value not in self.values:
                variable = self.variable(op, value)
                self.define(value, variable, convertible)
                self.keep_layout(op, variable, rule, message)

    @cached_property
    def _written(self) -> list[Layout]:
        layouts = (layout_of(value) for value in self.graph.values if has_layout(value))
        return list(dict.fromkeys(map(clusters.root, layouts)))

    def on_cluster(self, shape: Shape, layouts: Iterable[Layout]) -> tuple[Layout, ...]:
        """Layouts for one block, with each way in which the kernel's blocks might share them."""
        if self.blocks == 1:
            return tuple(layouts)
        return clusters.on_cluster(layouts, clusters.splits(shape, self.blocks, self._written))

    def _on_cluster(self, variable: Variable, layouts: Iterable[Layout]) -> tuple[Layout, ...]:
        value = self.subjects[variable].value
        return self.on_cluster(value.type.shape, layouts) if is_tensor(value) else tuple(layouts)

    def add_candidates(self, variable: Variable, layouts: Iterable[Layout]) -> None:
        """Candidates, for this variable and for those that it reaches."""
        self.candidates += [(variable, layout) for layout in self._on_cluster(variable, layouts)]

    def add_family(self, variable: Variable, layouts: tuple[Layout, ...]) -> None:
        """A family of which only the most promising become candidates."""
        self.families.append((variable, self._on_cluster(variable, layouts)))

    def mend(self, op: Op, fault: str) -> None:
        self.mends = True
        self.notice("mended", f"{fault}. tilesat has mended the kernel", op)

    def remedy(self, op: Op, rule: str, message: str) -> None:
        """What to do, in words, about a conflict in which this rule of `op` has a part."""
        self.remedies[op.index, rule] = Notice(rule, message, op)

    def unsatisfiable(self, op: Op, rule: str, message: str) -> None:
        """No layouts can make `op` legal."""
        values = [value for value in (*op.results, *op.operands) if has_layout(value)]
        if not values:
            raise InputError("invalid_module", message, op.location)
        variable = self.variable(op, values[0])
        self.fixed[variable] = [self.stated[variable]]
        self.hopeless.append((op.index, rule))
        self.one_of(op, variable, (), rule, message)

    def malformed(self, op: Op, rule: str, message: str) -> None:
        """Triton's front end would not have made `op`: bad input to solve, a finding of check."""
        if not self.checking:
            raise InputError("invalid_module", message, op.location)
        self.unsatisfiable(op, rule, message)

    def is_unwritten(self, op: Op) -> bool:
        """Of the front end's own `set_auto_layout`, on a second try: no fix could change it."""
        return self.wide and op.name == SET_LAYOUT and is_implicit(op.result, (SET_LAYOUT,))
