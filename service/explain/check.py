"""Verifies and prices the layouts that a module already has, whoever chose them."""

from contextlib import suppress
from dataclasses import replace

from ...encoders.encoding import Encoding
from ...encoders.errors import InputError
from ...solver.budget import OutOfTimeError
from ...solver.problem import Assignment, Constraint, Origin, Problem, convertible, relation
from ...solver.verify import total_cost, violations
from ..schemas import Conflict, ConflictStep, Fix, Options, Request, Result, Warning
from ..solving.run import Run
from .locations import Mentions
from .pricing import charges

CANDIDATE_RULE = "check.candidate"


def _never(_: object) -> bool:
    return False


def broken(encoding: Encoding, stated: Assignment) -> list[Constraint]:
    """In program order. A layout that is no candidate is reported, and not handed to any rule."""
    problem = encoding.problem
    strays = {v for v, d in enumerate(problem.domains) if stated[v] not in d.index}
    judged = [c for c in problem.constraints if strays.isdisjoint(c.scope)]
    found = violations(problem.with_constraints(judged), stated)
    subjects = dict(encoding.variables()) if strays else {}
    for variable in sorted(strays):
        value, user = subjects.get(variable, (None, None))
        op = (user or value.owner).index if value else 0
        origin = Origin(CANDIDATE_RULE, "this layout does not fit the value", op)
        found.append(Constraint((variable,), relation(_never), origin))
    return sorted(found, key=lambda constraint: constraint.origin.op)


def _hopeless(problem: Problem, constraint: Constraint) -> bool:
    """Whether it fails for every layout, so that the stated one is not to blame."""
    scope, holds, _ = constraint
    return len(scope) == 1 and not any(map(holds, problem.domains[scope[0]].values))


def _violation(mentions: Mentions, constraint: Constraint, stated: Assignment) -> ConflictStep:
    scope, holds, origin = constraint
    layouts = [str(stated[v]) for v in scope]
    subject = mentions.subject(scope[0], origin.op)
    what = f"the {subject.value.type} value" if subject else "it"
    if holds.function is convertible:
        message = f"no conversion takes {what} from {layouts[0]} to {layouts[1]}"
    elif origin.rule != CANDIDATE_RULE and _hopeless(mentions.encoding.problem, constraint):
        message = origin.message
    elif len(scope) == 1:
        message = f"{origin.message}, but {what} has {layouts[0]}"
    else:
        message = f"{origin.message}, but the module has {' and '.join(layouts)}"
    return ConflictStep(
        **mentions.fields(origin.op),
        rule=origin.rule,
        message=message,
        annotation=origin.annotation,
        ops=[origin.op],
        values=mentions.values(scope, origin.op),
    )


def _conflict(mentions: Mentions, wrong: list[Constraint], stated: Assignment) -> Conflict:
    steps = [_violation(mentions, constraint, stated) for constraint in wrong]
    steps = list({(step.op_index, step.message): step for step in steps}.values())
    count = "a violation" if len(steps) == 1 else f"{len(steps)} violations, the first"
    summary = f"{count} in {mentions.mention(steps[0].op_index)}"
    miscompiles = any(constraint.origin.miscompiles for constraint in wrong)
    return Conflict(summary=summary, constraints=steps, miscompiles=miscompiles)


def judge(run: Run, encoding: Encoding) -> tuple[Result, Assignment]:
    with run.phase("check"):
        stated = encoding.stated()
        wrong = broken(encoding, stated)
    problem, mentions = encoding.problem, Mentions(run, encoding)
    with run.phase("solve"):
        best = run.optimum(encoding, problem, incumbent=None if wrong else stated)
        best = run.improved(encoding, best)[1]
        comparable = best.assignment
        if best.status == "unsat":
            # Solving may also rewrite what checking holds fixed, such as an op's flags.
            with suppress(InputError, OutOfTimeError):
                free = run.encode(replace(run.wishes, checking=False))
                best = run.optimum(free, free.problem)
    judged = replace(best, assignment=None if wrong else stated, cost=None)
    result = run.result(encoding, judged)
    result.status, result.optimum = "invalid" if wrong else "valid", best.cost
    with run.phase("explain"):
        if all(c.origin.rule != CANDIDATE_RULE for c in wrong):
            result.cost = total_cost(problem, stated)
            result.charges = charges(mentions, stated, comparable)
        if wrong:
            result.conflict = _conflict(mentions, wrong, stated)
        if result.conflict and best.cost is not None:
            message = f"let tilesat solve the module: it finds legal layouts that cost {best.cost}"
            result.conflict.fixes = [Fix(message=message, cost=best.cost)]
    return result, stated


def withhold_if_illegal(run: Run, result: Result) -> None:
    """An annotation that was set aside may still stand in the module, against its new layouts."""

    def is_legal(module: str) -> bool:
        request = Request(
            module=module,
            dialect=run.dialect,
            target=result.target,
            options=Options(repair=run.wishes.repair, timeout_s=run.request.options.timeout_s),
        )
        try:
            encoding = Run(request, run.limits, checking=True).encode()
            return not broken(encoding, encoding.stated())
        except InputError:
            return False

    with run.phase("check"):
        result.alternatives = [other for other in result.alternatives if is_legal(other.module)]
        if result.module is not None and not is_legal(result.module):
            result.module = result.edits = None
            message = (
                "no module is returned: these layouts need the annotation changed in the source"
            )
            result.warnings.append(Warning(code="module_withheld", message=message))
