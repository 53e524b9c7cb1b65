"""Solves a compiler's live module in place, for a hook in the same process.

Printing a module and parsing it back costs more than an ordinary solve, and so does looking one up
in the cache. Whatever is not ordinary (a wider search, a conflict, Z3) is left to the engine.
"""

import hashlib

from ..encoders import dialects
from ..encoders.mlir import Module
from ..solver.budget import Budget
from .run import Run
from .schemas import Options, Request, Result


class _LiveRun(Run):
    def __init__(self, request: Request, module: Module) -> None:
        self._live = module
        super().__init__(request)

    def parse(self) -> Module:
        return self._live


def solve_in_place(
    module: Module, dialect: dialects.Dialect, target: str | None, options: Options
) -> Result | None:
    """None, with the module untouched, if presolve alone does not reach the optimum."""
    run = _LiveRun(Request(module="", dialect=dialect, target=target, options=options), module)
    encoding = run.encode()
    with run.phase("solve"):
        solution = run.optimum(encoding, encoding.problem, Budget(rlimit=0))
    if solution.status != "optimal" or solution.assignment is None:
        return None
    result = run.result(encoding, solution)
    with run.phase("annotate"):
        module.apply(encoding.edits(solution.assignment))
        result.module = module.text()
    result.id = hashlib.sha256(result.module.encode()).hexdigest()[: len(result.id)]
    result.stats["seconds"] = run.seconds
    return result
