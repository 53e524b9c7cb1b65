"""Results as text for a terminal."""

from ..service.schemas import Result


def render_conflict(result: Result) -> str:
    assert result.conflict is not None
    steps = [
        f"  {step.location or step.op}  {step.message}" for step in result.conflict.constraints
    ]
    fixes = [f"fix: {fix.message}" for fix in result.conflict.fixes]
    return "\n".join([f"error: {result.conflict.summary}", *steps, *fixes])
