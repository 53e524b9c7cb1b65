"""One request on its way through the engine: the steps that every verb shares."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from ...encoders import dialects
from ...encoders.encoding import Encoding, Rewrite, Wishes
from ...encoders.errors import InputError
from ...encoders.ir.composing import compose, origins
from ...encoders.ir.edits import Edit
from ...encoders.ir.mlir import Module
from ...encoders.ir.source import Limits, read_source
from ...solver.budget import Budget, OutOfTimeError, within
from ...solver.problem import Assignment, Problem
from ...solver.search import optimize
from ...solver.verify import WrongAnswerError, is_legal, total_cost
from ..errors import timed_out
from ..schemas import Alternative, Choice, Request, Result, Warning
from .overrides import apply_overrides, unknown_layouts

DEFAULT_TIMEOUT_S = 30.0


@dataclass
class Run:
    request: Request
    limits: Limits = field(default_factory=Limits)
    checking: bool = False
    rewriting: bool = True

    def __post_init__(self) -> None:
        request, options = self.request, self.request.options
        self.budget = Budget(options.timeout_s or DEFAULT_TIMEOUT_S)
        self.seconds: dict[str, float] = {}
        self._in_phase, self._syntheses = False, 0
        with self.phase("parse"), within(self.budget):
            self.source = read_source(request.content, self.limits)
            self.dialect = request.dialect or self._detect_dialect()
            self.given = self.module = self.read()
            self._given_graph = self.graph = self.module.graph(self.limits)
        self._rewrites: list[Edit] = []
        """What makes `module`, which is solved and explained, of the one that was given."""
        rewrites = dialects.compiler(self.dialect).REWRITES
        self._applied = self._rewrite(rewrites if self.rewriting and not self.checking else ())
        self.wishes = Wishes(
            request.target,
            bool(options.repair),
            options.reswizzle,
            options.bitwise,
            options.alternatives,
            self.checking,
            lowered=self.dialect == "triton" and dialects.is_ttgir(self.source),
        )

    def _rewrite(self, rewrites: Iterable[Rewrite]) -> list[Rewrite]:
        """Starts from the given module. Returns those that changed it. One that is listed again
        runs again only if another has changed the module since."""
        self.module, self.graph, self._rewrites, applied = self.given, self._given_graph, [], []
        settled: set[Rewrite] = set()
        with self.phase("parse"):
            for rewrite in rewrites:
                if rewrite not in settled and (edits := rewrite(self.graph)):
                    settled.clear()
                    self.module = self.module if self._rewrites else self.parse()
                    self._rewrites = self._of_given(edits)
                    self.module.apply(edits)
                    self.graph = self.module.graph(self.limits)
                    applied.append(rewrite)
                settled.add(rewrite)
        return applied

    def _of_given(self, edits: list[Edit]) -> list[Edit]:
        if not self._rewrites:
            return edits
        return compose(self._given_graph, self._rewrites, self.graph, edits)

    def origins(self) -> list[int]:
        """For each op, the one of the given module that it stands for."""
        return origins(self._given_graph, self._rewrites)

    @property
    def given_ops(self) -> int:
        return len(self._given_graph.ops)

    def edits(self, encoding: Encoding, assignment: Assignment) -> list[Edit]:
        """Of the given module."""
        return self._of_given(encoding.edits(assignment))

    def annotated(self, edits: Iterable[Edit], *, last: bool = False) -> str:
        """The `last` edits go into the given module itself."""
        module = self.given if last else self.parse()
        module.apply(edits)
        return module.text()

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """A phase within another counts toward the outer one."""
        if self._in_phase:
            yield
            return
        start, self._in_phase = time.perf_counter(), True
        try:
            yield
        finally:
            self._in_phase = False
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start

    def _detect_dialect(self) -> dialects.Dialect:
        if dialect := dialects.detect(self.source):
            return dialect
        dialects.refuse_if_lowered(self.source)
        # A syntax error, or emptiness, says more than the absence of a known dialect.
        Module.parse(self.source, self.request.name).graph(self.limits)
        raise InputError(
            "unknown_dialect", "the module is not a Mosaic GPU, Triton, Gluon or Mosaic TPU kernel"
        )

    def read(self) -> Module:
        return self.parse()

    def parse(self) -> Module:
        """A new copy of the given module."""
        request = self.request
        return dialects.compiler(self.dialect).parse(self.source, request.name, request.target)

    def encode(self, wishes: Wishes | None = None) -> Encoding:
        encode = dialects.compiler(self.dialect).encode
        return self.encoded(lambda: encode(self.graph, wishes or self.wishes))

    def encoded[E: Encoding | None](self, make: Callable[[], E]) -> E:
        """Every Encoding is made through here. Raises OutOfTimeError at the time limit."""
        with self.phase("encode"), within(self.budget, len(self.graph.ops)):
            return make()

    def unknown(self) -> Result:
        """For a request whose time ran out before its Problem was stated."""
        error = timed_out(self.request.options.timeout_s or DEFAULT_TIMEOUT_S)
        return Result(
            id=self.request.id,
            status="unknown",
            dialect=self.dialect,
            target=self.request.target or "",
            warnings=[Warning(code=error.code, message=error.detail)],
            stats={"ops": len(self.graph.ops), "timed_out": True, "seconds": self.seconds},
        )

    def search(
        self, encoding: Encoding, budget: Budget | None = None
    ) -> tuple[Encoding, optimize.Solution]:
        """Solves, over more candidates for as long as there is no answer among fewer."""
        options = self.request.options
        while True:
            own = encoding.problem
            apply_overrides(encoding, options)
            with self.phase("solve"):
                solution = self.optimum(encoding, encoding.problem, budget)
            wider = None
            if solution.status == "unsat":
                wider = self.encoded(encoding.widened) or self._repaired(encoding, own, budget)
            if wider is None:
                if refusal := next(unknown_layouts(encoding, options.force), None):
                    raise refusal
                return self.improved(encoding, solution, budget)
            encoding = wider

    def _repaired(self, encoding: Encoding, own: Problem, budget: Budget | None) -> Encoding | None:
        """Unless the request says otherwise, for a conflict that no annotation has a part in."""
        if self.request.options.repair is not None:
            return None
        if not (repaired := self.encoded(encoding.repaired)):
            return None
        plain = own.with_constraints([c for c in own.constraints if not c.origin.annotation])
        with self.phase("solve"):
            if self.optimum(encoding, plain, budget).status != "unsat":
                return None
        self.wishes = replace(self.wishes, repair=True)
        return repaired

    def improved(
        self, encoding: Encoding, solution: optimize.Solution, budget: Budget | None = None
    ) -> tuple[Encoding, optimize.Solution]:
        """Solves again over more candidates, if an answer is far from what its ops need."""
        if solution.assignment is None or solution.cost is None:
            return encoding, solution
        wider = None
        with self.phase("encode"), suppress(OutOfTimeError):
            if encoding.may_improve(solution.assignment):
                wider = self.encoded(encoding.widened)
        if wider is None:
            return encoding, solution
        apply_overrides(wider, self.request.options)
        with self.phase("solve"):
            other = self.optimum(wider, wider.problem, budget)
        better = other.cost is not None and other.cost < solution.cost
        return (wider, other) if better else (encoding, solution)

    def optimum(
        self,
        encoding: Encoding,
        problem: Problem,
        budget: Budget | None = None,
        incumbent: Assignment | None = None,
    ) -> optimize.Solution:
        """Solves the encoding's Problem, or one over the same variables."""
        budget, self._syntheses = budget or self.budget, max(self._syntheses, encoding.syntheses)
        presolve, incumbent = self.request.options.presolve, incumbent or encoding.baseline
        if encoding.rlimit is None or not presolve:
            return optimize.solve(problem, budget, presolve=presolve, incumbent=incumbent)
        return optimize.solve_briefly(problem, budget, encoding.rlimit, incumbent)

    def answer(self) -> tuple[Encoding, optimize.Solution, Choice | None]:
        """What a solve returns, and so what is explained and drawn."""
        encoding, best = self.search(self.encode())
        needed = [rewrite for rewrite in self._applied if rewrite not in encoding.speedups]
        if best.status == "unsat" and needed != self._applied:
            self._applied = self._rewrite(needed)
            encoding, best = self.search(self.encode())
        return encoding, *self._choose(encoding, best)

    def _choose(
        self, encoding: Encoding, best: optimize.Solution
    ) -> tuple[optimize.Solution, Choice | None]:
        """The answer to return. Whoever forces a layout gets the cheapest answer that has it."""
        options = self.request.options
        if best.assignment is None or best.cost is None or options.force or options.set_aside:
            return best, None
        with self.phase("choose"):
            chosen = encoding.choose(best.assignment, self.budget)
        if chosen is None:
            return best, None
        assignment = chosen.assignment
        if not is_legal(encoding.problem, assignment):
            raise WrongAnswerError("the chosen answer breaks a constraint")
        cost = total_cost(encoding.problem, assignment)
        choice = chosen.reason and Choice(
            stock=encoding.is_baseline(assignment),
            reason=chosen.reason,
            message=chosen.message,
            speedup=round(chosen.speedup, 3),
            cheapest_cost=min(best.cost, cost),
        )
        status: optimize.Status = "optimal" if cost == best.lower_bound else "feasible"
        return replace(best, status=status, assignment=assignment, cost=cost), choice

    def result(
        self, encoding: Encoding, solution: optimize.Solution, choice: Choice | None = None
    ) -> Result:
        """Everything but the module. Reads locations, so it comes before the module is edited."""
        baseline = encoding.baseline
        figures = {} if solution.assignment is None else encoding.figures(solution.assignment)
        figures["z3_calls"] = solution.statistics.z3_calls + self._syntheses
        return Result(
            id=self.request.id,
            status=solution.status,
            dialect=self.dialect,
            target=encoding.target,
            cost=solution.cost,
            lower_bound=solution.lower_bound,
            baseline_cost=None if baseline is None else total_cost(encoding.problem, baseline),
            choice=choice,
            warnings=[
                Warning(code=code, message=message, location=op.location if op else None)
                for code, message, op in encoding.notices(solution.assignment)
            ],
            stats={"ops": len(self.graph.ops), **vars(solution.statistics), **figures},
        )

    def alternative(self, encoding: Encoding, assignment: Assignment) -> Alternative:
        if not is_legal(encoding.problem, assignment):
            raise WrongAnswerError("an alternative breaks a constraint")
        edits, speedup = self.edits(encoding, assignment), encoding.speedup(assignment)
        return Alternative(
            module=self.annotated(edits),
            cost=total_cost(encoding.problem, assignment),
            stock=encoding.is_baseline(assignment),
            speedup=speedup and round(speedup, 3),
            edits=edits if self.request.options.edits else None,
        )
