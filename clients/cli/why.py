from pathlib import Path
from typing import Annotated

import typer

from ..errors import LayoutConflict
from ..render import render_conflict, render_why, show
from .arguments import (
    Bitwise,
    Json,
    NoCache,
    Repair,
    Reswizzle,
    Server,
    Target,
    Timeout,
    exit_status,
    open_client,
    read_module,
    write_whole,
)


def why(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A module, or -.")],
    value: Annotated[
        str, typer.Argument(metavar="VALUE", help="SOURCE:LINE, SOURCE:LINE:COLUMN, or an id.")
    ],
    layout: Annotated[
        str | None, typer.Option(metavar="NAME", help="Say what this layout would cost or break.")
    ] = None,
    target: Target = None,
    server: Server = None,
    json: Json = False,
    timeout: Timeout = None,
    no_cache: NoCache = False,
    repair: Repair = None,
    reswizzle: Reswizzle = False,
    bitwise: Bitwise = False,
) -> None:
    """Say why a value has its layout.

    Exit status: 0 answered, 1 the module has no legal layouts, 2 bad input or usage, 3 no answer.
    """
    module, name = read_module(file, server)
    try:
        with open_client(server) as client:
            result = client.why(
                module,
                target=target,
                value=value,
                layout=layout,
                name=name,
                timeout_s=timeout,
                cache=not no_cache,
                repair=repair,
                reswizzle=reswizzle,
                bitwise=bitwise,
            )
    except LayoutConflict as conflict:
        result = conflict.result
    if json:
        write_whole(Path("-"), result.model_dump_json() + "\n")
    else:
        show(render_why(result, {name: module}), stdout=True)
    if result.conflict is not None:
        show(render_conflict(result, {name: module}))
    if result.status == "unknown":
        show("unknown: no layouts were found in time; try a longer --timeout")
    raise typer.Exit(exit_status(result))


def register(app: typer.Typer) -> None:
    app.command()(why)
