"""Solves a compiler's live module in place, for a hook in the same process.

Printing a module and parsing it back costs more than an ordinary solve, and so does looking one up
in the cache. Whatever is not ordinary (a wider search, a conflict, Z3) is left to the engine.
"""

import hashlib

from ...encoders import dialects
from ...encoders.ir.mlir import Module
from ...solver.budget import OutOfTimeError
from ..schemas import Options, Request, Result
from .collecting import few_full_collections
from .run import Run


class _InPlaceRun(Run):
    def __init__(self, request: Request, module: Module) -> None:
        self.given = module
        super().__init__(request)

    def read(self) -> Module:
        return self.given

    def parse(self) -> Module:
        self.source = self.given.text()
        return super().parse()


@few_full_collections()
def solve_in_place(
    module: Module, dialect: dialects.Dialect, target: str | None, options: Options
) -> Result | None:
    """None, with the module untouched, if presolve alone does not reach the optimum, and
    there is time for more."""
    run = _InPlaceRun(Request(module="", dialect=dialect, target=target, options=options), module)
    try:
        encoding = run.encode()
    except OutOfTimeError:
        return run.unknown()
    with run.phase("solve"):
        solution = run.optimum(encoding, encoding.problem, run.budget.with_rlimit(0))
    if solution.assignment is None:
        return run.unknown() if run.budget.expired and solution.status == "unknown" else None
    # The engine would start the clock again.
    is_final = solution.status == "optimal" and not encoding.may_improve(solution.assignment)
    if not (is_final or run.budget.expired):
        return None
    result = run.result(encoding, solution)
    with run.phase("annotate"):
        result.module = run.annotated(run.edits(encoding, solution.assignment), last=True)
    result.id = hashlib.sha256(result.module.encode()).hexdigest()[: len(result.id)]
    result.stats["seconds"] = run.seconds
    return result
