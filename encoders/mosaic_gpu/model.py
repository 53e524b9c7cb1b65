"""What a rule writes to: a variable for each value and each use, and the constraints among them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ...solver.problem import (
    CACHE_SIZE,
    Domain,
    Origin,
    Problem,
    Relation,
    Variable,
    domain,
    relation,
)
from ..graph import Op, Type, Value
from . import targets
from .candidates import Pool
from .layouts import SPLAT, Tiled, Tmem
from .named import EVERYWHERE
from .offsets import Offsets
from .refs import Kind, kind_of
from .relayouts import buffer_bytes, in_registers, in_registers_or_smem
from .targets import Target
from .transfers import Site

type Rule = Callable[[Op, "Model"], None]

RULES: dict[str, Rule] = {}
ONLY_SPLAT = domain((SPLAT,))
_STAND_INS = domain((EVERYWHERE,)), domain((Tmem(EVERYWHERE),))
_LOOPS = ("scf.for", "scf.while")
_RELAYOUT = "only a few pairs of layouts have a conversion in registers"


def rule(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


@dataclass(frozen=True)
class Mode:
    checking: bool = False
    """Every attribute of the module gets a variable of its own, so that each can be judged."""
    spare_smem: int = 0
    """The bytes that one warpgroup may use to convert through shared memory."""
    lowering: bool = True
    """Whether to state the limits of JAX's lowering, which its inference does not know."""


def _is_one_of(value: Hashable, options: tuple[Hashable, ...]) -> bool:
    return value in options


def _never(*_: Hashable) -> bool:
    return False


@lru_cache(CACHE_SIZE)
def _price(type: Type, spare_smem: int) -> Relation:
    fits = 0 < buffer_bytes(type.shape, type.bits) <= spare_smem
    return relation(in_registers_or_smem if fits else in_registers, type.shape, type.bits)


@lru_cache(CACHE_SIZE)
def _has_copies(candidates: Domain) -> bool:
    return any(isinstance(layout, Tiled) and layout.copies > 1 for layout in candidates.values)


class Model:
    def __init__(
        self, problem: Problem, pool: Pool, target: Target, mode: Mode, offsets: Offsets
    ) -> None:
        self.problem, self.pool, self.target, self.mode = problem, pool, target, mode
        self.offsets = offsets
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
        self._weights: dict[Op | None, int] = {None: 1}
        self._domains: dict[tuple[Type, bool], Domain] = {}

    def weight(self, op: Op) -> int:
        parent = op.parent
        if parent not in self._weights:
            depth = sum(outer.name in _LOOPS for outer in op.ancestors())
            self._weights[parent] = targets.LOOP_WEIGHT ** min(depth, targets.DEEPEST_WEIGHED_LOOP)
        return self._weights[parent]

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
        self.require(value.owner, variable, relation(_never), "shape.fits", message)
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
            self.convert(op, source, use, value.type)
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

    def convert(self, op: Op, source: Variable, target: Variable, type: Type) -> None:
        origin = Origin("relayout", _RELAYOUT, op.index)
        price = _price(type, self.mode.spare_smem)
        self.problem.convert(source, target, price, self.weight(op), origin)

    def equal(self, op: Op, left: Variable, right: Variable, name: str, message: str) -> None:
        if left != right:
            self.problem.equal(left, right, Origin(name, message, op.index))

    def require(
        self,
        op: Op,
        scope: Variable | tuple[Variable, ...],
        holds: Relation,
        name: str,
        message: str,
    ) -> None:
        scope = scope if isinstance(scope, tuple) else (scope,)
        self.problem.require(scope, holds, Origin(name, message, op.index))

    def lowering_requires(
        self,
        op: Op,
        scope: Variable | tuple[Variable, ...],
        holds: Relation,
        name: str,
        message: str,
    ) -> None:
        """A limit of JAX's lowering, where breaking it means an exception and not wrong numbers."""
        if self.mode.lowering:
            self.require(op, scope, holds, name, message)

    def unsupported(self, op: Op, variable: Variable, name: str, message: str) -> None:
        """No layout helps."""
        self.lowering_requires(op, variable, relation(_never), name, message)

    def one_of(
        self, op: Op, variable: Variable, options: tuple[Hashable, ...], name: str, message: str
    ) -> None:
        self.require(op, variable, relation(_is_one_of, options), name, message)

    def annotated(self, op: Op, variable: Variable, wanted: Hashable, name: str, what: str) -> None:
        origin = Origin(name, f"{what} asks for {wanted}", op.index, annotation=True)
        self.problem.require((variable,), relation(_is_one_of, (wanted,)), origin)

    def charge(
        self,
        op: Op,
        scope: Variable | tuple[Variable, ...],
        amount: Relation,
        name: str,
        message: str,
    ) -> None:
        scope = scope if isinstance(scope, tuple) else (scope,)
        self.problem.charge(scope, amount, self.weight(op), Origin(name, message, op.index))
