"""The findings of `check` as SARIF 2.1.0, which code review sites show on a change's lines."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from ...encoders.errors import InputError, Location
from .outcomes import Outcome


class Finding(NamedTuple):
    rule: str
    level: str
    message: str
    location: Location


def findings(outcome: Outcome, excess: str | None) -> Iterator[Finding]:
    """With `excess`, the module's cost is too high, and what makes it so is an error."""
    whole = Location(outcome.name, 1, 0)
    if (error := outcome.error) is not None:
        refusal = error if isinstance(error, InputError) else InputError("no_answer", str(error))
        yield Finding(refusal.code, "error", refusal.detail, refusal.location or whole)
    if (result := outcome.result) is None:
        return
    for step in result.conflict.constraints if result.conflict else ():
        yield Finding(step.rule, "error", step.message, step.location or whole)
    for warning in result.warnings:
        yield Finding(warning.code, "warning", warning.message, warning.location or whole)
    dear = [c for c in result.charges if c.best_cost is not None and c.best_cost < c.cost]
    if excess:
        yield Finding("max_ratio", "error", excess, (dear and dear[0].location) or whole)
    for charge in dear if (result.cost or 0) > (result.optimum or 0) else ():
        message = f"{charge.message} costs {charge.cost}, and {charge.best_cost} at best"
        yield Finding(
            charge.rule, "warning" if excess else "note", message, charge.location or whole
        )


def _uri(file: str) -> str:
    """From the working folder where it can be, which a site takes for the repository's root."""
    path = Path(file)
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return path.as_uri() if path.is_absolute() else quote(path.as_posix())


def _result(finding: Finding) -> dict[str, Any]:
    place = {
        "artifactLocation": {"uri": _uri(finding.location.file)},
        "region": {"startLine": max(finding.location.line, 1)},
    }
    return {
        "ruleId": finding.rule,
        "level": finding.level,
        "message": {"text": finding.message},
        "locations": [{"physicalLocation": place}],
    }


def as_sarif(found: list[Finding]) -> str:
    rules = [{"id": rule} for rule in sorted({finding.rule for finding in found})]
    run = {
        "tool": {"driver": {"name": "tilesat", "rules": rules}},
        "results": list(map(_result, dict.fromkeys(found))),
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"
