"""What came of solving one file, as files, text and an exit status."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...service.errors import Problem
from ...service.schemas import Result
from ..client import Client
from ..errors import InputError, LayoutConflict, NoAnswer
from ..render import render_conflict
from . import EXIT_BAD_INPUT, EXIT_NO_ANSWER
from .arguments import Input, alternative_name, exit_status, write_whole

NOT_TEXT = (".mlirbc", ".stablehlo", ".hlo", ".pb", ".jaxexport")
"""Or not a kernel's: their results get another suffix."""


@dataclass
class Outcome:
    name: str
    result: Result | None = None
    error: InputError | NoAnswer | None = None
    lines: list[str] = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        if self.error is None and self.result is not None:
            return exit_status(self.result)
        return EXIT_NO_ANSWER if isinstance(self.error, NoAnswer) else EXIT_BAD_INPUT

    def report(self) -> str:
        if self.error is None:
            return "\n".join(self.lines)
        named = self.name in str(self.error)
        return f"error: {self.error}" if named else f"error: {self.name}: {self.error}"

    def json_line(self) -> str:
        if self.error is None and self.result is not None:
            fields = self.result.model_dump(mode="json")
        else:
            error = self.error
            error = error if isinstance(error, InputError) else InputError("no_answer", str(error))
            problem = Problem.of(error).model_dump(mode="json", exclude={"status", "title"})
            fields = {"status": "error", **problem}
        return json.dumps({"file": self.name, **fields}) + "\n"


def result_name(module: Path, as_json: bool, number: int = 0) -> Path:
    """What a module's result is called in a folder. Results are text, whatever came in."""
    module = module.with_name(module.name.removesuffix(".gz") or module.name)
    if number:
        module = module.with_stem(f"{module.stem}-{number}")
    if as_json:
        return module.with_name(f"{module.name}.json")
    return module.with_suffix(".mlir") if module.suffix in NOT_TEXT else module


def _verdict(result: Result) -> str:
    if result.status == "unknown":
        return "unknown: no layouts were found in time; try a longer --timeout"
    parts = [f"{result.status}, cost {result.cost}"]
    if result.status == "feasible":
        parts.append(f"lower bound {result.lower_bound}")
    if result.baseline_cost is not None:
        parts.append(f"stock {result.baseline_cost}")
    return ", ".join([*parts, "cached"] if result.cached else parts)


def _write(result: Result, destination: Path, as_json: bool) -> None:
    if as_json:
        write_whole(destination, result.model_dump_json() + "\n")
    elif result.module is not None:
        write_whole(destination, result.module)
        for rank, other in enumerate(result.alternatives if destination.is_file() else (), 1):
            write_whole(alternative_name(destination, rank), other.module)


def solve_file(
    client: Client,
    given: Input,
    destination: Path | None,
    as_json: bool,
    target: str | None,
    options: dict[str, Any],
) -> Outcome:
    outcome = Outcome(given.name)
    try:
        module = given.module
        try:
            result = client.solve(module, target, name=outcome.name, **options)
        except LayoutConflict as conflict:
            result = conflict.result
        outcome.result = result
        if destination is not None:
            _write(result, destination, as_json)
    except (InputError, NoAnswer) as error:
        outcome.error = error
        return outcome
    lines = outcome.lines
    lines += [f"warning: {warning}" for warning in result.warnings]
    if result.conflict is not None:
        lines.append(render_conflict(result, {outcome.name: module}))
    if result.status != "unsat":
        lines.append(f"{outcome.name}: {_verdict(result)}")
    if result.choice and result.choice.reason != "cheapest":
        lines.append(f"  {result.choice.message}")
    for rank, other in enumerate(result.alternatives, 1):
        lines.append(f"  alternative {rank}: cost {other.cost}{' (stock)' if other.stock else ''}")
    if link := client.link(result):
        lines.append(f"details: {link}")
    return outcome
