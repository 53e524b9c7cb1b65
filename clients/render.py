"""Results as text for a terminal."""

from collections.abc import Mapping

from ..service.schemas import Result

type Modules = Mapping[str, str | bytes]


def render_conflict(result: Result, modules: Modules | None = None) -> str:
    assert result.conflict is not None
    steps = [
        f"  {step.location or step.op}  {step.message}" for step in result.conflict.constraints
    ]
    fixes = [f"fix: {fix.message}" for fix in result.conflict.fixes]
    return "\n".join([f"error: {result.conflict.summary}", *steps, *fixes])
