"""What a rule writes to: a variable for each value and each use, and the constraints among them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ...solver.problem import CACHE_SIZE, Domain, Relation, Scope, Variable, domain, relation
from ..builder import Builder, Registry
from ..ir.control import LoopWeights
from ..ir.graph import Op, Type, Value
from ..nvidia import Chip
from . import targets
from .candidates import Pool
from .layouts import SPLAT, Tiled, Tmem
from .named import EVERYWHERE
from .offsets import Offsets
from .refs import Kind, kind_of
from .relayouts import buffer_bytes, in_registers, in_registers_or_smem
from .releases import OLDEST, Release
from .scratch import Scratch
from .transfers import Site

RULES = Registry[Callable[[Op, "Model"], None]]()
rule = RULES.rule

ONLY_SPLAT = domain((SPLAT,))
_STAND_INS = domain((EVERYWHERE,)), domain((Tmem(EVERYWHERE),))
_RELAYOUT = "only a few pairs of layouts have a conversion in registers"


@dataclass(frozen=True)
class Mode:
    checking: bool = False
    """Every attribute of the module gets a variable of its own, so that each can be judged."""
    spare_smem: int = 0
    """The bytes that one warpgroup may use to convert through shared memory."""
    lowering: bool = True
    """Whether to state the limits of JAX's lowering, which its inference does not know."""
    release: Release = OLDEST
    exchange_smem: int = 0
    """The bytes that one warpgroup may use for a reduction that has no scratch."""


@lru_cache(CACHE_SIZE)
def _price(type: Type, spare_smem: int) -> Relation:
    fits = 0 < buffer_bytes(type.shape, type.bits) <= spare_smem
    return relation(in_registers_or_smem if fits else in_registers, type.shape, type.bits)


@lru_cache(CACHE_SIZE)
def _has_copies(candidates: Domain) -> bool:
    return any(isinstance(layout, Tiled) and layout.copies > 1 for layout in candidates.values)


class Model(Builder):
    def __init__(
        self, pool: Pool, target: Chip, mode: Mode, offsets: Offsets, scratch: Scratch
    ) -> None:
        super().__init__(LoopWeights(targets.LOOP_WEIGHT, targets.HEAVIEST_LOOP_WEIGHT))
        self.pool, self.target, self.mode, self.offsets = pool, target, mode, offsets
        self.scratch = scratch
        self.reductions: dict[Op, Relation] = {}
        """Those that want scratch, each with the Exchange that a layout of its operand needs."""
        self.values: dict[Value, Variable] = {}
        self.uses: dict[tuple[Op, int], Variable] = {}
        """Every use of a vector. A reference's uses share its variable, except when checking."""
        self.arguments: dict[Variable, Variable] = {}
        """A block argument has no attribute: it has the layout of this other variable."""
        self.flows: list[tuple[Value, Value]] = []
        """Pairs that control flow makes one value."""
        self.accumulators: dict[Value, Op] = {}
        """What a wgmma may still be writing to, and that wgmma."""
        self.buffers: dict[Value, int] = {}
        self.aliases: dict[tuple[str, int], Variable] = {}
        self.transfers: dict[Op, tuple[Variable, Variable | None, Site]] = {}
        """Each load and store, with its layout, its transforms and its Site."""
        self.anchors: set[Variable] = set()
        """Those whose layouts an instruction dictates: no new layout helps them."""
        self.hinted: set[Variable] = set()
        """Those whose layouts the author does."""
        self._domains: dict[tuple[Type, bool], Domain] = {}

    def candidates(self, type: Type, splat: bool = False) -> Domain:
        key = type, splat or self.mode.checking
        if key not in self._domains:
            self._domains[key] = self.pool.of(*key)
        return self._domains[key]

    def define(self, value: Value, splat: bool = False) -> Variable:
        """The variable for a value's layout. `splat` says whether the value may be uniform."""
        return self._variable(self.values, value, value, splat)

    def define_uniform(self, value: Value) -> Variable:
        """A splat converts to anything for free, so nothing beats it for a uniform value."""
        if self.mode.checking:
            return self.define(value)
        self.values[value] = variable = self.problem.variable(ONLY_SPLAT)
        return variable

    def _variable(
        self, table: dict[Any, Variable], key: Any, value: Value, splat: bool
    ) -> Variable:
        candidates = self.candidates(value.type, splat)
        if candidates.values:
            table[key] = variable = self.problem.variable(candidates)
            return variable
        # An empty domain could not say why it is empty, and rules need a candidate to look at.
        stand_in = _STAND_INS[kind_of(value.type) is Kind.TMEM]
        table[key] = variable = self.problem.variable(stand_in)
        message = f"no layout in the search space fits {value.type}"
        self.one_of(value.owner, variable, (), "shape.fits", message)
        return variable

    def of(self, value: Value) -> Variable:
        variable = self.values.get(value)
        return self.define(value) if variable is None else variable

    def is_uniform(self, value: Value) -> bool:
        return self.problem.domains[self.of(value)] is ONLY_SPLAT

    def may_be_uniform(self, value: Value) -> bool:
        return SPLAT in self.problem.domains[self.of(value)].index

    def use(self, op: Op, position: int, like: Variable | None = None) -> Variable:
        """The layout in which `op` takes an operand: `like`, if given. Vectors may convert."""
        value = op.operands[position]
        source = self.of(value)
        is_vector = kind_of(value.type) is Kind.VECTOR
        if self.mode.checking or (is_vector and like is None):
            use = self._variable(self.uses, (op, position), value, self.may_be_uniform(value))
        elif is_vector and like is not None:
            use = self.uses[op, position] = like
        else:
            use = source
        if not is_vector:
            self.equal(op, source, use, "ref.same", "a reference cannot be converted")
        elif self.problem.domains[source] is not ONLY_SPLAT:
            self.relayout(op, source, use, value.type)
        if like is not None:
            self.equal(
                op, use, like, "operands.same", f"{op.name} keeps the layout of its operands"
            )
        return use

    def use_reshaped(self, op: Op, position: int, like: Variable) -> None:
        """Takes an operand of another shape than the result's, which `like` must fit too."""
        self.equal(op, self.use(op, position), like, "operands.same", f"{op.name} keeps a layout")

    def has_copies(self, variable: Variable) -> bool:
        return _has_copies(self.problem.domains[variable])

    def relayout(self, op: Op, source: Variable, target: Variable, type: Type) -> None:
        self.convert(
            op, (source, target), _price(type, self.mode.spare_smem), "relayout", _RELAYOUT
        )

    def lowering_requires(
        self, op: Op, scope: Variable | Scope, holds: Relation, name: str, message: str
    ) -> None:
        """A limit of JAX's lowering, where breaking it means an exception and not wrong numbers."""
        if self.mode.lowering:
            self.require(op, scope, holds, name, message)

    def unsupported(self, op: Op, variable: Variable, name: str, message: str) -> None:
        """No layout helps."""
        if self.mode.lowering:
            self.one_of(op, variable, (), name, message)

    def anchor(
        self, op: Op, variable: Variable, options: tuple[Hashable, ...], name: str, message: str
    ) -> None:
        """An instruction takes only these layouts."""
        self.anchors.add(variable)
        self.one_of(op, variable, options, name, message)

    def annotated(self, op: Op, variable: Variable, wanted: Hashable, name: str, what: str) -> None:
        self.hinted.add(variable)
        self.one_of(op, variable, (wanted,), name, f"{what} asks for {wanted}", annotation=True)
