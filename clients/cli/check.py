from pathlib import Path
from typing import Annotated

import typer

from ...service.schemas import Result
from ..errors import InputError, NoAnswer
from ..render import render_check, show
from . import EXIT_UNSAT
from .arguments import (
    Json,
    NoCache,
    Server,
    Target,
    Timeout,
    open_client,
    read_modules,
    write_whole,
)
from .outcomes import Outcome
from .sarif import Finding, as_sarif, findings


def _excess(result: Result, max_ratio: float | None) -> str | None:
    """The best found bounds the optimum from above, so a module never fails by a time-out."""
    if max_ratio is None or result.cost is None or result.optimum is None:
        return None
    if result.status != "valid" or result.cost <= max_ratio * result.optimum:
        return None
    return f"the cost of {result.cost} is over {max_ratio:g} times the best, {result.optimum}"


def check(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Modules, or -.")],
    target: Target = None,
    server: Server = None,
    json: Json = False,
    timeout: Timeout = None,
    no_cache: NoCache = False,
    max_ratio: Annotated[
        float | None,
        typer.Option(metavar="R", min=1, help="Also fail if the cost is over R times the optimum."),
    ] = None,
    sarif: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the findings as SARIF, for a review.")
    ] = None,
) -> None:
    """Verify and price the layouts that modules already have, whoever chose them.

    Exit status, the highest of all the files': 0 valid, 1 invalid, 2 bad input, 3 no answer.
    """
    inputs = [given for file in files for given in read_modules(file, server)]
    statuses, many, found = [], len(inputs) > 1, list[Finding]()
    with open_client(server) as client:
        for given in inputs:
            outcome, excess = Outcome(given.name), None
            try:
                module = given.module
                outcome.result = result = client.check(
                    module, target, name=outcome.name, timeout_s=timeout, cache=not no_cache
                )
            except (InputError, NoAnswer) as error:
                outcome.error = error
            else:
                outcome.lines += [f"warning: {warning}" for warning in result.warnings]
                if excess := _excess(result, max_ratio):
                    outcome.lines.append(f"error: {outcome.name}: {excess}")
                    statuses.append(EXIT_UNSAT)
                if not json and str(sarif) != "-":
                    heading = f"{outcome.name}:\n" * many
                    show(heading + render_check(result, {outcome.name: module}), stdout=True)
                elif json and not many:
                    write_whole(Path("-"), result.model_dump_json() + "\n")
            if json and many:
                write_whole(Path("-"), outcome.json_line())
            show(outcome.report())
            statuses.append(outcome.exit_status)
            found += findings(outcome, excess)
    if sarif is not None:
        write_whole(sarif, as_sarif(found))
    raise typer.Exit(max(statuses))


def register(app: typer.Typer) -> None:
    app.command()(check)
