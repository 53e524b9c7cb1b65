import sys
from pathlib import Path
from typing import Annotated

import typer

from ..client import Client
from ..errors import LayoutConflict
from . import EXIT_NO_ANSWER, EXIT_UNSAT


def solve(
    file: Path,
    target: str | None = None,
    server: str | None = None,
    json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Annotate a module with the cheapest legal layouts."""
    module = sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()
    try:
        result = Client(server).solve(module, target, name=str(file))
    except LayoutConflict as conflict:
        print(conflict, file=sys.stderr)
        result = conflict.result
    sys.stdout.write(result.model_dump_json() + "\n" if json else result.module or "")
    raise typer.Exit({"unsat": EXIT_UNSAT, "unknown": EXIT_NO_ANSWER}.get(result.status, 0))


def register(app: typer.Typer) -> None:
    app.command()(solve)
