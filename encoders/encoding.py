"""What the engine needs from each compiler's folder."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, Protocol

from ..solver.alternatives import TRIAL_RLIMIT, Neighbourhood, distinct
from ..solver.budget import Budget
from ..solver.problem import Assignment, Constraint, Problem, Variable
from .errors import InputError
from .ir.edits import Edit
from .ir.graph import Graph, Op, Value
from .ir.mlir import Module


@dataclass(frozen=True)
class Wishes:
    """The parts of a request that shape the Problem."""

    target: str | None = None
    repair: bool = False
    reswizzle: bool = False
    bitwise: bool = False
    alternatives: int = 0
    checking: bool = False
    """The layouts already in the module must be candidates, so that `stated` can name them."""
    lowered: bool = False
    """The module came as TTGIR, too late for a target's `num_warps` and `num_stages`."""


class Subject(NamedTuple):
    """What a variable decides: the layout of `value`, or the one that `user` takes it in."""

    value: Value
    user: Op | None = None


class Notice(NamedTuple):
    code: str
    message: str
    op: Op | None = None


class Hint(NamedTuple):
    """An edit of the source, at an op. `code` is the layout or the transforms, in Python."""

    op: Op
    kind: Literal["layout_cast", "load", "store", "transforms"]
    code: str
    message: str


type Rewrite = Callable[[Graph], list[Edit]]
type Reason = Literal["cheapest", "faster", "fits", "margin", "veto"]


class Choice(NamedTuple):
    """The answer to compile, where the compiler has one of its own to weigh ours against."""

    assignment: Assignment
    reason: Reason | None
    """None where the compiler's own answer is wrong, and so no rival."""
    message: str
    speedup: float
    """Predicted, over the compiler's own answer."""


class Encoding(ABC):
    """One module as a Problem, and the way back. Each `Origin.op` is an index into `graph.ops`.

    Candidates print, by `str`, as the short names that people know them by.
    """

    hints: frozenset[str] = frozenset()
    """Ops that only annotate their one operand, so that a fix may say to remove them."""
    written_as: Mapping[str, str] = MappingProxyType({})
    """What authors call the ops that have another name in the module."""
    speedups: Sequence[Rewrite] = ()
    """The rewrites that are undone if the module has no layouts with them."""

    def __init__(self, graph: Graph, target: str) -> None:
        self.graph, self.target = graph, target
        self.problem = Problem()
        self.subjects: dict[Variable, Subject] = {}
        """Several variables may decide one subject, and an auxiliary variable has none."""
        self.baseline: Assignment | None = None
        """The compiler's own answer, where it is known."""
        self.syntheses = 0
        """The layouts that Z3 was asked for, to make the candidates."""
        self.rlimit: int | None = None
        """A limit on Z3's work below the request's, which holds once there is any legal answer."""

    def is_baseline(self, assignment: Assignment) -> bool:
        return self.baseline is not None and list(assignment) == list(self.baseline)

    @abstractmethod
    def edits(self, assignment: Assignment) -> list[Edit]:
        """Turns the module into one with these layouts."""

    @abstractmethod
    def stated(self) -> Assignment:
        """The layouts that the module has, legal or not. An InputError if it lacks some."""

    def notices(self, assignment: Assignment | None) -> Iterable[Notice]:
        """Warnings about the module, and about the answer if there is one."""
        return ()

    def figures(self, assignment: Assignment) -> dict[str, Any]:
        """What a hook must know of an answer, for the result's `stats`."""
        return {}

    def choose(self, best: Assignment, budget: Budget) -> Choice | None:
        """What to compile, given the cheapest answer that was found. None takes that one."""
        return None

    def speedup(self, assignment: Assignment) -> float | None:
        """Over the compiler's own answer, where the encoder can predict times."""
        return None

    def alternatives(self, best: Assignment, count: int, budget: Budget) -> Sequence[Assignment]:
        """Up to `count` good answers that really differ, `best` first."""
        if count <= 1:
            return [best][:count]
        # If trials run out, the largest values have had theirs.
        sizes = {variable: value.type.size for variable, (value, _) in self.variables()}
        principal = sorted(sizes, key=lambda variable: -sizes[variable])
        around = Neighbourhood(self.problem, budget.with_rlimit(TRIAL_RLIMIT))
        rivals = around.rivals(principal, [best], 8 * count)
        answers = [best, *(answer for _, answer in rivals)]
        return distinct(answers, lambda answer: tuple(answer[v] for v in sizes), count)

    def widened(self) -> "Encoding | None":
        """The same module over more candidates. Unsat stands only once this returns None."""
        return None

    def may_improve(self, best: Assignment) -> bool:
        """Whether `widened` might have an answer that is cheaper by enough to look for."""
        return False

    def repaired(self) -> "Encoding | None":
        """The same with conversions through shared memory, if nobody need ask for them."""
        return None

    def variables(self) -> Iterable[tuple[Variable, Subject]]:
        """Every subject with a variable that decides it. Override where values share a variable."""
        return self.subjects.items()

    def variables_of(self, value: int) -> list[Variable]:
        """Those that decide the own layout of the value with this id."""
        return list(self._variables_by_value.get(value, ()))

    @cached_property
    def _variables_by_value(self) -> dict[int, list[Variable]]:
        found: dict[int, list[Variable]] = {}
        for variable, (value, user) in self.variables():
            if user is None:
                found.setdefault(value.id, []).append(variable)
        return found

    def family(self, candidates: Sequence[Hashable]) -> str | None:
        """What several candidates have in common, such as `a tiled layout`, if it has a name."""
        return None

    def advice(self, constraint: Constraint, assignment: Assignment) -> str | None:
        """What to write, in the author's language, for an annotation that `assignment` breaks."""
        return None

    def code(self, variable: Variable, candidate: Hashable) -> str:
        """A layout as its author would type it. Empty if it only follows from one that they do."""
        return str(candidate)

    def source_hints(self, assignment: Assignment) -> Iterable[Hint]:
        """The fewest with which the compiler's own inference finds this answer."""
        raise InputError("bad_request", "only a Mosaic GPU kernel takes hints in its source")

    def remedies(self, core: Sequence[Constraint]) -> Iterable[Notice]:
        """Changes to a kernel's own ops that end a conflict, where no annotation does."""
        return ()

    def obstacle(self, value: Value, source: Hashable, target: Hashable) -> str | None:
        """The hardware's reason why no conversion leads from one layout to another."""
        return None

    def candidate(self, variable: Variable, name: str) -> Hashable | None:
        """The layout that a user means by `name`."""
        values = self.problem.domains[variable].values
        return next((v for v in values if str(v).casefold() == name.strip().casefold()), None)


class Compiler(Protocol):
    """The `encoder` module of a compiler's folder."""

    REWRITES: Sequence[Rewrite]
    """Each turns ops that the compiler cannot lay out into ops that it can."""

    def parse(self, source: str | bytes, name: str, target: str | None) -> Module: ...

    def encode(self, graph: Graph, wishes: Wishes) -> Encoding: ...
