"""One request on its way through the engine: the steps that every verb shares."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..encoders import dialects
from ..encoders.encoding import Encoding, Wishes
from ..encoders.errors import InputError
from ..encoders.mlir import Module
from ..encoders.source import Limits, read_source
from ..solver import optimize
from ..solver.budget import Budget
from ..solver.problem import Assignment, Problem
from ..solver.verify import WrongAnswerError, is_legal, total_cost
from .schemas import Alternative, Request, Result, Warning
from .steering import steer, unknown_layouts

DEFAULT_TIMEOUT_S = 30.0


@dataclass
class Run:
    request: Request
    limits: Limits = field(default_factory=Limits)
    checking: bool = False

    def __post_init__(self) -> None:
        request, options = self.request, self.request.options
        self.budget = Budget(options.timeout_s or DEFAULT_TIMEOUT_S)
        self.seconds: dict[str, float] = {}
        self._in_phase = False
        with self.phase("parse"):
            self.source = read_source(request.content, self.limits)
            self.dialect = request.dialect or self._detect_dialect()
            self.module = self.parse()
            self.graph = self.module.graph(self.limits)
        self.wishes = Wishes(
            request.target, options.repair, options.reswizzle, options.alternatives, self.checking
        )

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
        # A syntax error, or emptiness, says more than the absence of a known dialect.
        Module.parse(self.source, self.request.name).graph(self.limits)
        raise InputError(
            "unknown_dialect", "the module is not a Mosaic GPU, Triton, Gluon or Mosaic TPU kernel"
        )

    def parse(self) -> Module:
        request = self.request
        return dialects.compiler(self.dialect).parse(self.source, request.name, request.target)

    def encode(self, wishes: Wishes | None = None) -> Encoding:
        with self.phase("encode"):
            return dialects.compiler(self.dialect).encode(self.graph, wishes or self.wishes)

    def search(
        self, encoding: Encoding, budget: Budget | None = None
    ) -> tuple[Encoding, optimize.Solution]:
        """Solves, over more candidates for as long as there is no answer among fewer."""
        options = self.request.options
        while True:
            steer(encoding, options)
            with self.phase("solve"):
                solution = self.optimum(encoding, encoding.problem, budget)
            with self.phase("encode"):
                wider = encoding.widened() if solution.status == "unsat" else None
            if wider is None:
                if refusal := next(unknown_layouts(encoding, options.force), None):
                    raise refusal
                return encoding, solution
            encoding = wider

    def optimum(
        self,
        encoding: Encoding,
        problem: Problem,
        budget: Budget | None = None,
        incumbent: Assignment | None = None,
    ) -> optimize.Solution:
        """Solves the encoding's Problem, or one over the same variables."""
        budget = budget or self.budget
        if encoding.rlimit is not None:
            budget = Budget(budget.deadline - time.monotonic(), encoding.rlimit)
        presolve, incumbent = self.request.options.presolve, incumbent or encoding.baseline
        return optimize.solve(problem, budget, presolve=presolve, incumbent=incumbent)

    def result(self, encoding: Encoding, solution: optimize.Solution) -> Result:
        """Everything but the module. Reads locations, so it comes before the module is edited."""
        baseline = encoding.baseline
        return Result(
            id=hashlib.sha256(self.request.model_dump_json().encode()).hexdigest()[:16],
            status=solution.status,
            dialect=self.dialect,
            target=encoding.target,
            cost=solution.cost,
            lower_bound=solution.lower_bound,
            baseline_cost=None if baseline is None else total_cost(encoding.problem, baseline),
            warnings=[
                Warning(code=code, message=message, location=op.location if op else None)
                for code, message, op in encoding.notices(solution.assignment)
            ],
            stats={"ops": len(self.graph.ops), **vars(solution.statistics)},
        )

    def alternative(self, encoding: Encoding, assignment: Assignment) -> Alternative:
        if not is_legal(encoding.problem, assignment):
            raise WrongAnswerError("an alternative breaks a constraint")
        module, edits = self.parse(), encoding.edits(assignment)
        module.apply(edits)
        return Alternative(
            module=module.text(),
            cost=total_cost(encoding.problem, assignment),
            stock=encoding.baseline is not None and list(assignment) == list(encoding.baseline),
            edits=edits if self.request.options.edits else None,
        )
