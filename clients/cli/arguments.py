"""What the commands share: flags, input and output, the Client, and exit statuses."""

import os
import secrets
import shutil
import sys
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from ...encoders.ir.containers import parts_of, unzipped
from ...service.schemas import Result
from ..client import Client
from ..errors import InputError
from . import EXIT_NO_ANSWER, EXIT_UNSAT

Server = Annotated[
    str | None,
    typer.Option("--server", metavar="URL", envvar="TILESAT_URL", help="Ask this server."),
]
Target = Annotated[
    str | None,
    typer.Option("--target", help="Such as sm_90a, gfx942 or v5e, if the module names none."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the whole result as JSON.")]
Timeout = Annotated[
    float | None, typer.Option("--timeout", metavar="S", help="Seconds a module; 30 by default.")
]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Neither read nor write the cache.")]
Repair = Annotated[
    bool | None,
    typer.Option("--repair/--no-repair", help="Allow conversions through shared memory, or not."),
]
Reswizzle = Annotated[
    bool, typer.Option("--reswizzle", help="Allow changing a Gluon author's shared layouts.")
]
Bitwise = Annotated[
    bool, typer.Option("--bitwise", help="Keep the order of stock's floating-point sums.")
]
Fallback = Annotated[
    bool, typer.Option("--fallback", help="Solve on this machine if the server is unreachable.")
]
SendSources = Annotated[
    bool, typer.Option("--send-sources", help="Let the server's dashboard show the Python files.")
]

_STATUSES = {"unsat": EXIT_UNSAT, "invalid": EXIT_UNSAT, "unknown": EXIT_NO_ANSWER}
_MOST_BYTES = 1 << 30
"""Far past any module limit, but short of what would exhaust the machine to read."""


def exit_status(result: Result) -> int:
    return _STATUSES.get(result.status, 0)


def open_client(
    server: str | None, *, workers: int = 1, fallback: bool = False, send_sources: bool = False
) -> Client:
    """With no server it solves in worker processes, since any file may be corrupt."""
    return Client(
        server, workers=workers, fallback=fallback or None, send_sources=send_sources or None
    )


def read_module(path: Path) -> tuple[bytes, str]:
    """A file's bytes and its name. `-` is standard input."""
    if str(path) == "-":
        return sys.stdin.buffer.read(), "<stdin>"
    name = os.fsencode(path).decode(errors="replace")
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError("too_large", f"{name} is far over the limit on a module's size")
        return path.read_bytes(), name
    except OSError as error:
        raise InputError("unreadable", f"cannot read {name}: {error.strerror}") from None


class Input(NamedTuple):
    name: str
    content: bytes | InputError
    number: int = 0
    """Its place in a file that holds several, from 1."""
    lines_before: int = 0

    @property
    def module(self) -> bytes:
        """With the line numbers that it has in its file."""
        if isinstance(self.content, InputError):
            raise self.content
        return b"\n" * self.lines_before + self.content


def read_modules(path: Path) -> list[Input]:
    """Each module of a dump, or kernel of a JAX program. A file that fails is one that has none."""
    name = str(path)
    try:
        content, name = read_module(path)
        parts = parts_of(unzipped(content, _MOST_BYTES))
    except InputError as error:
        return [Input(name, error)]
    if len(parts) == 1:
        return [Input(name, parts[0].content)]
    return [
        Input(f"{name} ({part.label})", part.content, number, part.lines_before)
        for number, part in enumerate(parts, 1)
    ]


def write_whole(path: Path, text: str) -> None:
    """The file ends up as it was or as `text`, never in between. `-` is standard output."""
    if str(path) == "-":
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".tilesat-{secrets.token_hex(6)}")
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(text.encode())
            return
        try:
            with draft.open("xb") as file:
                file.write(text.encode())
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError("unwritable", f"cannot write {path}: {error.strerror}") from None
