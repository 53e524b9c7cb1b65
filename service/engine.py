"""The one path that every caller takes: a request in, a checked result out.

What explains, prices or draws is imported on first use: a plain solve needs none of it.
"""

from ..encoders.encoding import Encoding
from ..encoders.errors import InputError
from ..encoders.source import Limits
from ..solver import smt
from ..solver.problem import Assignment
from ..solver.verify import is_legal
from .run import DEFAULT_TIMEOUT_S, Run
from .schemas import Request, Result

__all__ = ["DEFAULT_TIMEOUT_S", "Run", "check", "solve", "solve_run", "why"]


def solve(request: Request, limits: Limits | None = None) -> Result:
    """Annotates a module with the cheapest legal layouts, or says why there are none."""
    return solve_run(Run(request, limits or Limits()))


def solve_run(run: Run) -> Result:
    _refuse(run.request, "solve", "value", "layout")
    options = run.request.options
    encoding, solution = run.search(run.encode())
    result = run.result(encoding, solution)
    if solution.status == "unsat":
        _explain(run, encoding, result)
    _attach(run, encoding, solution.assignment, result)
    if solution.assignment is not None:
        if options.alternatives:
            with run.phase("alternatives"):
                others = encoding.alternatives(solution.assignment, options.alternatives)
                if options.force:  # Stock's answer, for one, knows nothing of the request.
                    others = [other for other in others if is_legal(encoding.problem, other)]
                result.alternatives = [run.alternative(encoding, other) for other in others]
        with run.phase("annotate"):
            edits = encoding.edits(solution.assignment)
            run.module.apply(edits)
            result.module = run.module.text()
            result.edits = edits if options.edits else None
        if options.set_aside:
            from .check import withhold_if_illegal

            withhold_if_illegal(run, result)
    return result


def check(request: Request, limits: Limits | None = None) -> Result:
    """Verifies and prices the layouts that a module has. Violations come as its `conflict`."""
    from .check import judge

    _refuse(request, "check", "value", "layout", "force", "set_aside")
    run = Run(request, limits or Limits(), checking=True)
    encoding = run.encode()
    result, stated = judge(run, encoding)
    _attach(run, encoding, stated, result)
    return result


def why(request: Request, limits: Limits | None = None) -> Result:
    """Says why a value has its layout, and what another would cost or break."""
    from .why import answers

    asked = request.options
    if not asked.value:
        raise InputError("bad_request", "why needs the option `value`: an id, or FILE:LINE")
    run = Run(request, limits or Limits())
    encoding, solution = run.search(run.encode())
    result = run.result(encoding, solution)
    if solution.status == "unsat":
        _explain(run, encoding, result)
    if solution.assignment is not None:
        with run.phase("explain"):
            result.why = answers(run, encoding, solution, asked.value, asked.layout)
    _attach(run, encoding, solution.assignment, result)
    return result


def _refuse(request: Request, verb: str, *names: str) -> None:
    for name in names:
        if getattr(request.options, name):
            raise InputError("bad_request", f"{verb} does not take the option `{name}`")


def _explain(run: Run, encoding: Encoding, result: Result) -> None:
    from ..solver.conflict import minimal_core
    from .explain import tell
    from .fixes import fixes
    from .places import Places

    with run.phase("explain"):
        places, core = Places(run, encoding), minimal_core(encoding.problem, run.budget)
        result.conflict = tell(places, core, run.budget)
    if core.minimal and not run.budget.exhausted:
        with run.phase("fixes"):
            result.conflict.fixes, result.conflict.all_fixes = fixes(
                run, encoding, core.constraints
            )
    else:
        # `unsat` promises a minimal core. The steps found so far still conflict.
        result.status, result.conflict.all_fixes = "unknown", False


def _attach(run: Run, encoding: Encoding, assignment: Assignment | None, result: Result) -> None:
    """Comes before the module is edited."""
    if run.request.options.smt2:
        result.smt2 = smt.export(encoding.problem)
    if run.request.options.view:
        from .places import Places
        from .view import view

        with run.phase("view"):
            places, priced = Places(run, encoding), result.cost is not None
            result.view = view(
                places,
                run.module.text(locations=False),
                assignment,
                priced,
                run.request.options.set_aside,
            )
    if run.budget.exhausted or (result.conflict and not result.conflict.all_fixes):
        result.stats["timed_out"] = True
    result.stats["seconds"] = run.seconds
