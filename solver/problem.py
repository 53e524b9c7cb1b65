"""The Problem: variables with finite domains, constraints with their origins, and costs.

>>> problem = Problem()
>>> x = problem.variable(domain(("row", "column")))
>>> y = problem.variable(domain(("column", "tile")))
>>> problem.equal(x, y, Origin("add.operands", "both sides of an addition share a layout", 0))
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

type Variable = int
type Scope = tuple[Variable, ...]
type Assignment = Sequence[Any]
"""One member of its domain for each variable, indexed by variable."""

CACHE_SIZE = 1 << 14


class Domain:
    """Candidates in order of preference. Made by `domain`, and hashed by identity."""

    __slots__ = ("index", "values")

    def __init__(self, values: tuple[Hashable, ...]) -> None:
        self.values: tuple[Any, ...] = values
        self.index = {value: position for position, value in enumerate(values)}

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"domain({self.values!r})"


def domain(values: tuple[Hashable, ...]) -> Domain:
    """Interns a domain, so that tables over it are built once a process.

    Equal candidates of one type must be interchangeable, down to how they are written out.
    """
    # Named tuples of two compilers can be equal as tuples, so the types are part of the key.
    return _interned(values, tuple(map(type, values)))


@lru_cache(CACHE_SIZE)
def _interned(values: tuple[Hashable, ...], types: tuple[type, ...]) -> Domain:
    return Domain(tuple(dict.fromkeys(values)))


class Relation:
    """A pure function of some variables' values. Made by `relation`, and hashed by identity."""

    __slots__ = ("arguments", "function")

    def __init__(self, function: Callable[..., Any], arguments: tuple[Hashable, ...]) -> None:
        self.function = function
        self.arguments = arguments

    def __call__(self, *values: Any) -> Any:
        return self.function(*values, *self.arguments)


@lru_cache(CACHE_SIZE, typed=True)
def relation(function: Callable[..., Any], *arguments: Hashable) -> Relation:
    """Interns `function(*values, *arguments)`.

    Pass a module-level function and plain data: every op with the same relation then shares one
    table, which a fresh lambda cannot. The function must answer for every combination of
    candidates, including those that other constraints forbid.
    """
    return Relation(function, arguments)


def _same(left: Hashable, right: Hashable) -> bool:
    return left == right


EQUAL = Relation(_same, ())


def is_one_of(value: Hashable, options: tuple[Hashable, ...]) -> bool:
    return value in options


class Origin(NamedTuple):
    """Why a constraint or a cost exists."""

    rule: str
    message: str
    op: int
    annotation: bool = False
    """Whether the kernel's author wrote it, and could therefore change it."""
    miscompiles: bool = False
    """Whether the compiler accepts layouts that break it, which the hardware then gets wrong."""


class Constraint(NamedTuple):
    scope: Scope
    holds: Relation
    origin: Origin


class Cost(NamedTuple):
    """Adds `weight * amount(values)` to the objective. Amounts are non-negative integers."""

    scope: Scope
    amount: Relation
    weight: int
    origin: Origin


class Use(NamedTuple):
    variable: Variable
    weight: int
    origin: Origin


class Conversion(NamedTuple):
    """The uses of one value, each of which may ask for another layout than the value has.

    `price(source, target)` is None where no conversion exists. Each distinct target is paid once,
    at the greatest weight among the uses that ask for it.
    """

    source: Variable
    price: Relation
    uses: list[Use]


def convertible(source: Hashable, target: Hashable, price: Relation) -> bool:
    return source == target or price(source, target) is not None


@dataclass
class Problem:
    domains: list[Domain] = field(default_factory=list)
    constraints: list[Constraint] = field(default_factory=list)
    costs: list[Cost] = field(default_factory=list)
    conversions: dict[tuple[Variable, Relation], Conversion] = field(default_factory=dict)

    def variable(self, candidates: Domain) -> Variable:
        self.domains.append(candidates)
        return len(self.domains) - 1

    def require(self, scope: Scope, holds: Relation, origin: Origin) -> None:
        self.constraints.append(Constraint(scope, holds, origin))

    def equal(self, left: Variable, right: Variable, origin: Origin) -> None:
        if left != right:
            self.constraints.append(Constraint((left, right), EQUAL, origin))

    def charge(self, scope: Scope, amount: Relation, weight: int, origin: Origin) -> None:
        self.costs.append(Cost(scope, amount, weight, origin))

    def convert(
        self, source: Variable, use: Variable, price: Relation, weight: int, origin: Origin
    ) -> None:
        """Lets `use` differ from `source` wherever `price` knows a conversion."""
        self.constraints.append(Constraint((source, use), relation(convertible, price), origin))
        conversion = self.conversions.get((source, price))
        if conversion is None:
            conversion = self.conversions[source, price] = Conversion(source, price, [])
        conversion.uses.append(Use(use, weight, origin))

    def with_constraints(self, constraints: list[Constraint]) -> "Problem":
        """The same variables and costs under other constraints."""
        return Problem(self.domains, constraints, self.costs, self.conversions)
