"""The one path that every caller takes: a request in, a checked result out.

What explains, prices or draws is imported on first use: a plain solve needs none of it.
"""

from collections.abc import Callable

from ..encoders.encoding import Encoding
from ..encoders.errors import InputError
from ..encoders.ir.source import Limits
from ..solver.budget import OutOfTimeError
from ..solver.problem import Assignment
from ..solver.search import smt
from ..solver.verify import is_legal
from .schemas import Hint, Request, Result
from .solving.collecting import few_full_collections
from .solving.rewriting import rewritten
from .solving.run import Run

__all__ = ["Run", "check", "hints", "rewrite", "solve", "solve_run", "why"]


def solve(request: Request, limits: Limits | None = None) -> Result:
    """Annotates a module with the cheapest legal layouts, or says why there are none."""
    return solve_run(Run(request, limits or Limits()))


def solve_run(run: Run) -> Result:
    _refuse(run.request, "solve", "value", "layout")
    return _in_time(_solve, run)


def _solve(run: Run) -> Result:
    options = run.request.options
    encoding, solution, choice = run.answer()
    result = run.result(encoding, solution, choice)
    if solution.status == "unsat":
        _explain(run, encoding, result)
    if solution.assignment is not None and options.alternatives:
        with run.phase("alternatives"):
            others = encoding.alternatives(solution.assignment, options.alternatives, run.budget)
            if options.force:  # Stock's answer, for one, knows nothing of the request.
                others = [other for other in others if is_legal(encoding.problem, other)]
            result.alternatives = [run.alternative(encoding, other) for other in others]
    _attach(run, encoding, solution.assignment, result)
    if solution.assignment is not None:
        with run.phase("annotate"):
            edits = run.edits(encoding, solution.assignment)
            result.module = run.annotated(edits, last=True)
            result.edits = edits if options.edits else None
        if options.set_aside:
            from .explain.check import withhold_if_illegal

            withhold_if_illegal(run, result)
    return result


def check(request: Request, limits: Limits | None = None) -> Result:
    """Verifies and prices the layouts that a module has. Violations come as its `conflict`."""
    _refuse(request, "check", "value", "layout", "force", "set_aside")
    return _in_time(_check, Run(request, limits or Limits(), checking=True))


def _check(run: Run) -> Result:
    from .explain.check import judge

    encoding = run.encode()
    result, stated = judge(run, encoding)
    _attach(run, encoding, stated, result)
    return result


def why(request: Request, limits: Limits | None = None) -> Result:
    """Says why a value has its layout, and what another would cost or break."""
    if not request.options.value:
        raise InputError("bad_request", "why needs the option `value`: an id, or FILE:LINE")
    return _in_time(_why, Run(request, limits or Limits()))


def _why(run: Run) -> Result:
    from .explain.why import answers

    asked = run.request.options
    encoding, solution, choice = run.answer()
    result = run.result(encoding, solution, choice)
    if solution.status == "unsat":
        _explain(run, encoding, result)
    if solution.assignment is not None:
        with run.phase("explain"):
            result.why = answers(run, encoding, solution, choice, asked.value or "", asked.layout)
    _attach(run, encoding, solution.assignment, result)
    return result


def hints(request: Request, limits: Limits | None = None) -> Result:
    """The fewest edits of a Pallas kernel with which JAX alone gets our layouts. JAX neither
    rewrites a kernel nor repairs one: where that is needed, the result is a conflict."""
    _refuse(request, "hints", "value", "layout", "repair", "alternatives")
    options = request.options.model_copy(update={"repair": False})
    run = Run(request.model_copy(update={"options": options}), limits or Limits(), rewriting=False)
    return _in_time(_hints, run)


def _hints(run: Run) -> Result:
    from .explain.locations import Locations

    encoding, solution = run.search(run.encode())
    result = run.result(encoding, solution)
    if solution.assignment is not None:
        place = Locations(run).fields
        found = [
            Hint(**place(op.index), kind=kind, code=code, message=message)
            for op, kind, code, message in encoding.source_hints(solution.assignment)
        ]
        # An unrolled loop makes several ops of one line.
        once = {(hint.location or hint.op_index, hint.message): hint for hint in reversed(found)}
        result.hints = sorted(once.values(), key=lambda hint: hint.op_index)
    elif solution.status == "unsat":
        _explain(run, encoding, result)
    if conflict := result.conflict:
        conflict.summary = f"no hints can do it, since {conflict.summary}"
        conflict.fixes = [fix for fix in conflict.fixes if "repair" not in fix.options]
    _attach(run, encoding, solution.assignment, result)
    return result


def rewrite(request: Request, limits: Limits | None = None) -> Result:
    """A Triton kernel's TTIR, loading each address once. With nothing to change, no `module`."""
    _refuse(request, "rewrite", "value", "layout", "force", "set_aside", "alternatives")
    return rewritten(request, limits or Limits())


def _in_time(verb: Callable[[Run], Result], run: Run) -> Result:
    try:
        with few_full_collections():
            return verb(run)
    except OutOfTimeError:
        return run.unknown()


def _refuse(request: Request, verb: str, *names: str) -> None:
    for name in names:
        if getattr(request.options, name):
            raise InputError("bad_request", f"{verb} does not take the option `{name}`")


def _explain(run: Run, encoding: Encoding, result: Result) -> None:
    """The conflict is proved already, so it stays one however little of this there is time for."""
    from ..solver.explain.conflict import minimal_core
    from .explain.conflicts import tell
    from .explain.fixes import fixes
    from .explain.locations import Mentions

    with run.phase("explain"):
        mentions, core = Mentions(run, encoding), minimal_core(encoding.problem, run.budget)
        result.conflict = tell(mentions, core, run.budget)
        result.conflict.miscompiles = any(c.origin.miscompiles for c in core.constraints)
    if core.minimal:
        with run.phase("fixes"):
            result.conflict.fixes, result.conflict.all_fixes = fixes(
                run, encoding, core.constraints
            )
    else:
        result.conflict.all_fixes = False


def _attach(run: Run, encoding: Encoding, assignment: Assignment | None, result: Result) -> None:
    """Comes before the module is edited."""
    if run.request.options.smt2:
        result.smt2 = smt.export(encoding.problem)
    if run.request.options.view:
        from .explain.locations import Mentions
        from .explain.view import view

        with run.phase("view"):
            mentions, priced = Mentions(run, encoding), result.cost is not None
            result.view = view(
                mentions,
                run.module.text(locations=False),
                assignment,
                priced,
                run.request.options.set_aside,
            )
    if run.budget.exhausted or (result.conflict and not result.conflict.all_fixes):
        result.stats["timed_out"] = True
    result.stats["seconds"] = run.seconds
