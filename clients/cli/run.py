import json
import os
import signal
from typing import Annotated, Literal

import typer

from ...service.schemas import Options
from .. import startup
from ..client import Client
from ..errors import InputError
from .arguments import Fallback, NoCache, Repair, Reswizzle, SendSources, Server, Timeout


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    server: Server = None,
    on_error: Annotated[
        Literal["stock", "raise"],
        typer.Option(help="With no answer, let the compiler infer layouts, or raise."),
    ] = "stock",
    timeout: Timeout = None,
    no_cache: NoCache = False,
    repair: Repair = False,
    reswizzle: Reswizzle = False,
    fallback: Fallback = False,
    send_sources: SendSources = False,
) -> None:
    """Run a program, unedited, with the hooks installed: tilesat run -- python train.py"""
    options = Options(timeout_s=timeout, cache=not no_cache, repair=repair, reswizzle=reswizzle)
    # A mistyped URL is reported now, and not at the program's first import of a compiler.
    Client(server).close()
    arguments = {"url": server, "on_error": on_error, **options.model_dump(exclude_defaults=True)}
    folders = filter(None, (startup.__path__[0], os.environ.get("PYTHONPATH")))
    added = {"TILESAT_RUN": json.dumps(arguments), "PYTHONPATH": os.pathsep.join(folders)}
    switches = {"TILESAT_FALLBACK": fallback, "TILESAT_SEND_SOURCES": send_sources}
    added |= {name: "1" for name, wanted in switches.items() if wanted}
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, os.environ | added)
    except (OSError, ValueError) as error:
        raise InputError("cannot_run", f"cannot run {command[0]!r}: {error}") from None


def register(app: typer.Typer) -> None:
    app.command(context_settings={"allow_interspersed_args": False})(run)
