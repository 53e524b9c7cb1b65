import os
from pathlib import Path
from typing import Annotated, Any

import typer

from ...service.schemas import Options
from ..errors import InputError
from ..render import show
from .arguments import (
    Bitwise,
    Fallback,
    Input,
    Json,
    NoCache,
    Repair,
    Reswizzle,
    SendSources,
    Server,
    Target,
    Timeout,
    open_client,
    read_modules,
    refuse_clashes,
    write_whole,
)
from .outcomes import Outcome, result_name, solve_file


def solve(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Modules, folders of them, or -.")
    ],
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="OUT", help="A file or, for many, a folder."),
    ] = None,
    target: Target = None,
    server: Server = None,
    json: Json = False,
    timeout: Timeout = None,
    no_presolve: Annotated[
        bool, typer.Option("--no-presolve", help="Hand Z3 the whole problem.")
    ] = False,
    no_cache: NoCache = False,
    repair: Repair = None,
    reswizzle: Reswizzle = False,
    bitwise: Bitwise = False,
    alternatives: Annotated[
        int, typer.Option(metavar="K", help="Also find the K best answers: see -o and --json.")
    ] = 0,
    smt2: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the whole problem as SMT-LIB.")
    ] = None,
    force: Annotated[
        list[str] | None, typer.Option(metavar="ID=LAYOUT", help="Insist on a value's layout.")
    ] = None,
    set_aside: Annotated[
        list[int] | None, typer.Option(metavar="OP", help="Let this op's annotation be changed.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option("-j", "--jobs", min=1, max=256, help="Modules to solve at once.")
    ] = None,
    fallback: Fallback = False,
    send_sources: SendSources = False,
) -> None:
    """Annotate modules with the cheapest legal layouts.

    Exit status: 0 solved, 1 no legal layouts, 2 bad input or usage, 3 no answer.
    """
    options: dict[str, Any] = {
        "timeout_s": timeout,
        "presolve": not no_presolve,
        "cache": not no_cache,
        "repair": repair,
        "reswizzle": reswizzle,
        "bitwise": bitwise,
        "alternatives": alternatives,
        "smt2": smt2 is not None,
        "force": ";".join(force or ()),
        "set_aside": set_aside or (),
    }
    Options(**options)
    inputs = [] if len(files) > 1 or files[0].is_dir() else read_modules(files[0], server)
    many = len(inputs) != 1
    if many and (smt2 or force or set_aside):
        raise InputError("bad_request", "--smt2, --force and --set-aside take a single module")
    extra_files = 0 if json else alternatives
    jobs = jobs or (8 if server else min(os.cpu_count() or 1, 8))
    with open_client(
        server, workers=jobs if many else 1, fallback=fallback, send_sources=send_sources
    ) as client:

        def solve_one(given: Input, destination: Path | None) -> Outcome:
            return solve_file(client, given, destination, json, target, options)

        def read(file: Path) -> list[Input]:
            """The only file was read already, and may be a pipe."""
            return inputs or read_modules(file, server)

        if many:
            from .batch import solve_many

            raise typer.Exit(solve_many(solve_one, files, read, output, json, extra_files, jobs))
        if output is not None and output.is_dir():
            output /= result_name(Path(files[0].name), json)
        if output is not None:
            refuse_clashes({output: files[0]}, files, extra_files)
        outcome = solve_one(inputs[0], output or Path("-"))
    if smt2 is not None and outcome.result and outcome.result.smt2:
        write_whole(smt2, outcome.result.smt2)
    show(outcome.report())
    raise typer.Exit(outcome.exit_status)


def register(app: typer.Typer) -> None:
    app.command()(solve)
