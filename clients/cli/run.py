import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from ...service.reports import RunReport
from ...service.schemas import Options
from .. import journal, startup
from ..client import Client
from ..errors import InputError, NoAnswer
from ..redaction import redacted
from ..report_page import as_html
from ..summary import summary
from .arguments import (
    Bitwise,
    Fallback,
    NoCache,
    Repair,
    Reswizzle,
    SendSources,
    Server,
    Timeout,
    write_whole,
)
from .unhooked import watching

_PASSED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2")


def _has_the_terminal() -> bool:
    with suppress(OSError), open(os.ctermid(), "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _wait_for(command: list[str], environment: dict[str, str]) -> int:
    try:
        child = subprocess.Popen(command, env=environment, close_fds=False)
    except (OSError, ValueError) as error:
        detail = f"cannot run {redacted(command)[0]!r}: {getattr(error, 'strerror', error)}"
        raise InputError("cannot_run", detail) from None

    def pass_on(number: int, _: object) -> None:
        # A terminal sends these two to the program itself.
        if number not in (signal.SIGINT, signal.SIGQUIT) or not _has_the_terminal():
            child.send_signal(number)

    before = {name: signal.signal(signal.Signals[name], pass_on) for name in _PASSED_ON}
    try:
        return child.wait()
    finally:
        for name, handler in before.items():
            signal.signal(signal.Signals[name], handler)


def _tell(run: RunReport, unhooked: list[str], client: Client, path: Path | None) -> None:
    """Nothing here may change the program's exit status."""
    lines = [summary(run, unhooked)]
    try:
        if client.url and run.kernels:
            lines.append(f"tilesat: details: {client.send_run(run)}")
    except (InputError, NoAnswer) as error:
        lines.append(f"tilesat: the server did not get the report: {error}")
    try:
        if path is not None:
            is_page = path.suffix.lower() in (".html", ".htm")
            write_whole(path, as_html(run) if is_page else run.model_dump_json(indent=1))
    except InputError as error:
        lines.append(f"tilesat: {error}")
    with suppress(OSError):
        print("\n".join(lines), file=sys.stderr)


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    server: Server = None,
    on_error: Annotated[
        Literal["stock", "raise"],
        typer.Option(help="With no answer, let the compiler infer layouts, or raise."),
    ] = "stock",
    timeout: Timeout = None,
    no_cache: NoCache = False,
    repair: Repair = None,
    reswizzle: Reswizzle = False,
    bitwise: Bitwise = False,
    fallback: Fallback = False,
    send_sources: SendSources = False,
    tune: Annotated[
        bool, typer.Option("--tune", help="Time a few forms of each Triton kernel on the GPU.")
    ] = False,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write what became of each kernel, as JSON or .html."),
    ] = None,
) -> None:
    """Run a program, unedited, with the hooks installed: tilesat run -- python train.py"""
    options = Options(
        timeout_s=timeout, cache=not no_cache, repair=repair, reswizzle=reswizzle, bitwise=bitwise
    )
    # A mistyped URL or folder is reported now, and not after the program has run.
    client = Client(server)
    if report is not None and (report.is_dir() or not report.absolute().parent.is_dir()):
        raise InputError("unwritable", f"cannot write {report}: it is not a file in a folder")
    arguments = {"url": server, "on_error": on_error, "tune": tune}
    arguments |= options.model_dump(exclude_defaults=True)
    folders = filter(None, (startup.__path__[0], os.environ.get("PYTHONPATH")))
    added = {"TILESAT_RUN": json.dumps(arguments), "PYTHONPATH": os.pathsep.join(folders)}
    switches = {"TILESAT_FALLBACK": fallback, "TILESAT_SEND_SOURCES": send_sources}
    added |= {name: "1" for name, wanted in switches.items() if wanted}
    outcome = RunReport(command=redacted(command))
    with client, tempfile.NamedTemporaryFile(prefix="tilesat-run-") as notes:
        with watching() as unhooked:
            status = _wait_for(command, os.environ | added | {journal.VARIABLE: notes.name})
        outcome.exit_status, outcome.kernels = status, journal.read(notes.read())
        outcome.seconds = (datetime.now(UTC) - outcome.started).total_seconds()
        _tell(outcome, list(unhooked), client, report)
    if status < 0:  # The caller sees the signal that ended the program.
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    raise typer.Exit(status)


def register(app: typer.Typer) -> None:
    app.command(context_settings={"allow_interspersed_args": False})(run)
