"""The options `force` and `set_aside`: a request's own changes to the constraints."""

from collections.abc import Hashable, Iterable, Iterator

from ...encoders.encoding import Encoding
from ...encoders.errors import InputError
from ...solver.problem import Constraint, Origin, Problem, Variable, relation
from ..schemas import Force, Options

FORCE_RULE = "request.force"
_MOST_NAMES = 24


def _is(candidate: Hashable, wanted: Hashable) -> bool:
    return candidate == wanted


def laid_out(encoding: Encoding, value: int) -> list[Variable]:
    if variables := encoding.variables_of(value):
        return variables
    values = encoding.graph.values
    if value >= len(values):
        raise InputError(
            "unknown_value", f"there is no value {value}: ids end at {len(values) - 1}"
        )
    detail = f"value {value} ({values[value].type}) has no layout to choose"
    raise InputError("unknown_value", detail, values[value].owner.location)


def _named(encoding: Encoding, force: Force) -> tuple[Variable, Hashable] | None:
    for variable in laid_out(encoding, force.value):
        candidate = encoding.candidate(variable, force.layout)
        if candidate is not None and candidate in encoding.problem.domains[variable].index:
            return variable, candidate
    return None


def forced(encoding: Encoding, force: Force) -> Constraint:
    """No candidate meets it if none has that name, so that the search goes on to wider ones."""
    variable, candidate = _named(encoding, force) or (laid_out(encoding, force.value)[0], None)
    value = encoding.graph.values[force.value]
    message = f"the request asks for {candidate or force.layout} for this {value.type} value"
    origin = Origin(FORCE_RULE, message, value.owner.index)
    return Constraint((variable,), relation(_is, candidate), origin)


def replacing_force(problem: Problem, force: Constraint) -> Problem:
    """With this force in place of any other on its variable."""
    same = FORCE_RULE, force.scope
    kept = [c for c in problem.constraints if (c.origin.rule, c.scope) != same]
    return problem.with_constraints([*kept, force])


def unknown_layouts(encoding: Encoding, forces: Iterable[Force]) -> Iterator[InputError]:
    for force in forces:
        if _named(encoding, force) is None:
            domains, value = encoding.problem.domains, encoding.graph.values[force.value]
            names = [str(c) for v in encoding.variables_of(value.id) for c in domains[v].values]
            more = f", and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
            detail = (
                f"{force.layout!r} is not a candidate for value {value.id} ({value.type}); "
                f"these are: {', '.join(names[:_MOST_NAMES])}{more}"
            )
            yield InputError("unknown_layout", detail, value.owner.location)


def apply_overrides(encoding: Encoding, options: Options) -> None:
    if not options.force and not options.set_aside:
        return
    constraints, aside = encoding.problem.constraints, set(options.set_aside)
    if plain := aside - {c.origin.op for c in constraints if c.origin.annotation}:
        raise InputError("not_an_annotation", f"op {min(plain)} has no annotation to set aside")
    kept = [c for c in constraints if not (c.origin.annotation and c.origin.op in aside)]
    kept += [forced(encoding, force) for force in options.force]
    encoding.problem = encoding.problem.with_constraints(kept)
