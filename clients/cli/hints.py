from pathlib import Path
from typing import Annotated

import typer

from ..errors import LayoutConflict, NoAnswer
from ..render import render_conflict, render_hints, show
from .arguments import (
    Json,
    NoCache,
    Server,
    Target,
    Timeout,
    exit_status,
    open_client,
    read_module,
    write_whole,
)


def hints(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A Mosaic GPU module, or -.")],
    target: Target = None,
    server: Server = None,
    json: Json = False,
    timeout: Timeout = None,
    no_cache: NoCache = False,
) -> None:
    """List the fewest edits of a Pallas kernel with which JAX alone gets tilesat's layouts.

    Exit status: 0 listed, 1 no hints can do it, 2 bad input, 3 no answer.
    """
    module, name = read_module(file, server)
    with open_client(server) as client:
        try:
            result = client.hints(module, target, name=name, timeout_s=timeout, cache=not no_cache)
        except LayoutConflict as conflict:
            result = conflict.result
    if json:
        write_whole(Path("-"), result.model_dump_json() + "\n")
    elif result.status == "unknown":
        raise NoAnswer("no layouts were found in time; try a longer --timeout")
    elif result.conflict:
        show(render_conflict(result, {name: module}))
    else:
        show(render_hints(result, {name: module}), stdout=True)
    raise typer.Exit(exit_status(result))


def register(app: typer.Typer) -> None:
    app.command()(hints)
