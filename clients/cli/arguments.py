"""What the commands share: flags, input and output, the Client, and exit statuses."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, BinaryIO, NamedTuple

import typer

from ...encoders.ir.containers import may_hold_several, parts_of, unzipped
from ...encoders.triton.authorship import with_origin
from ...service.schemas import Result
from ...service.settings import Settings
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
"""For a file of several modules: short of what would exhaust the machine to read."""
_START_BYTES = 1 << 20


def exit_status(result: Result) -> int:
    return _STATUSES.get(result.status, 0)


def open_client(
    server: str | None, *, workers: int = 1, fallback: bool = False, send_sources: bool = False
) -> Client:
    """With no server it solves in worker processes, since any file may be corrupt."""
    return Client(
        server, workers=workers, fallback=fallback or None, send_sources=send_sources or None
    )


def _read_within_limit(file: BinaryIO, size: int, name: str, server: str | None) -> bytes:
    """A pipe has no size, and is read as far as the limit."""
    content = file.read(_START_BYTES)

    def fits(limit: int) -> bool:
        nonlocal content
        if max(size, len(content)) <= limit and len(content) >= _START_BYTES:
            content += file.read(limit + 1 - len(content))
        return max(size, len(content)) <= limit

    several = may_hold_several(content)
    if fits(limit := _MOST_BYTES if several else Settings(broker=None).max_module_bytes):
        return content
    if server and not several:
        with Client(server) as client:
            about = client.about_server()
        if fits(limit := (about and about.max_module_bytes) or _MOST_BYTES):
            return content
    raise InputError("too_large", f"{name} is over the limit of {limit} bytes")


def read_module(path: Path, server: str | None) -> tuple[bytes, str]:
    """A file's bytes and its name. `-` is standard input."""
    if str(path) == "-":
        return _read_within_limit(sys.stdin.buffer, 0, "<stdin>", server), "<stdin>"
    name = os.fsencode(path).decode(errors="replace")
    try:
        with path.open("rb") as file:
            content = _read_within_limit(file, path.stat().st_size, name, server)
        return with_origin(content, path), name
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


def read_modules(path: Path, server: str | None = None) -> list[Input]:
    """Each module of a dump, or kernel of a JAX program. A file that fails is one that has none."""
    name = str(path)
    try:
        content, name = read_module(path, server)
        parts = parts_of(unzipped(content, _MOST_BYTES))
    except InputError as error:
        return [Input(name, error)]
    if len(parts) == 1:
        return [Input(name, parts[0].content)]
    return [
        Input(f"{name} ({part.label})", part.content, number, part.lines_before)
        for number, part in enumerate(parts, 1)
    ]


def alternative_name(destination: Path, rank: int) -> Path:
    return destination.with_stem(f"{destination.stem}.{rank}")


def refuse_clashes(sources: dict[Path, Path], inputs: Iterable[Path], alternatives: int) -> None:
    """`sources` has the file of each destination, which is the only input that it may replace."""
    given = {os.path.realpath(file): file for file in inputs}
    taken = {os.path.realpath(destination): file for destination, file in sources.items()} | given
    for destination, file in sources.items():
        other = given.get(os.path.realpath(destination), file)
        if os.path.realpath(other) != os.path.realpath(file):
            raise InputError("bad_request", f"the result of {file} would overwrite {other}")
        for rank in range(1, alternatives + 1):
            if owner := taken.get(os.path.realpath(path := alternative_name(destination, rank))):
                detail = f"an alternative of {file} would go to {path}, which is taken by {owner}"
                raise InputError("bad_request", detail)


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
