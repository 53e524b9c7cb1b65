"""What the engine needs from each compiler's folder."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from ..solver.problem import Assignment, Constraint, Problem, Variable
from .edits import Edit
from .graph import Graph, Op, Value
from .mlir import Module


@dataclass(frozen=True)
class Wishes:
    """The parts of a request that shape the Problem."""

    target: str | None = None
    repair: bool = False
    reswizzle: bool = False
    alternatives: int = 0
    checking: bool = False
    """The layouts already in the module must be candidates, so that `stated` can name them."""


class Subject(NamedTuple):
    """What a variable decides: the layout of `value`, or the one that `user` takes it in."""

    value: Value
    user: Op | None = None


class Notice(NamedTuple):
    code: str
    message: str
    op: Op | None = None


class Encoding(ABC):
    """One module as a Problem, and the way back. Each `Origin.op` is an index into `graph.ops`.

    Candidates print, by `str`, as the short names that people know them by.
    """

    hints: frozenset[str] = frozenset()
    """Ops that only annotate their one operand, so that a fix may say to remove them."""

    def __init__(self, graph: Graph, target: str) -> None:
        self.graph, self.target = graph, target
        self.problem = Problem()
        self.subjects: dict[Variable, Subject] = {}
        """Several variables may decide one subject, and an auxiliary variable has none."""
        self.baseline: Assignment | None = None
        """The compiler's own answer, where it is known."""
        self.rlimit: int | None = None
        """A limit on Z3's work below the request's, where a `feasible` answer now is worth more."""

    @abstractmethod
    def edits(self, assignment: Assignment) -> list[Edit]:
        """Turns the module into one with these layouts."""

    @abstractmethod
    def stated(self) -> Assignment:
        """The layouts that the module has, legal or not. An InputError if it lacks some."""

    def notices(self, assignment: Assignment | None) -> Iterable[Notice]:
        """Warnings about the module, and about the answer if there is one."""
        return ()

    def alternatives(self, best: Assignment, count: int) -> Sequence[Assignment]:
        """Up to `count` good answers that really differ, `best` first."""
        return [best][:count]

    def widened(self) -> "Encoding | None":
        """The same module over more candidates. Unsat stands only once this returns None."""
        return None

    def variables(self) -> Iterable[tuple[Variable, Subject]]:
        """Every subject with a variable that decides it. Override where values share a variable."""
        return self.subjects.items()

    def family(self, candidates: Sequence[Hashable]) -> str | None:
        """What several candidates have in common, such as `a tiled layout`, if it has a name."""
        return None

    def advice(self, constraint: Constraint, assignment: Assignment) -> str | None:
        """What to write, in the author's language, for an annotation that `assignment` breaks."""
        return None

    def obstacle(self, value: Value, source: Hashable, target: Hashable) -> str | None:
        """The hardware's reason why no conversion leads from one layout to another."""
        return None

    def candidate(self, variable: Variable, name: str) -> Hashable | None:
        """The layout that a user means by `name`."""
        values = self.problem.domains[variable].values
        return next((v for v in values if str(v).casefold() == name.strip().casefold()), None)


class Compiler(Protocol):
    """The `encoder` module of a compiler's folder."""

    def parse(self, source: str | bytes, name: str, target: str | None) -> Module: ...

    def encode(self, graph: Graph, wishes: Wishes) -> Encoding: ...
