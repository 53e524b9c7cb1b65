from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from ..errors import InputError

if TYPE_CHECKING:
    from ...service.settings import Settings

Workers = Annotated[
    int | None, typer.Option(min=1, help="Solver processes; by default one a core, up to 8.")
]
Broker = Annotated[
    str | None, typer.Option(metavar="URL", help="A Redis that servers and workers share.")
]


def _file(given: str) -> Path:
    from ...service.settings import expanded

    if not (path := expanded(Path(given))).is_file():
        raise typer.BadParameter(f"{path} is not a file")
    return path


Pem = Annotated[Path | None, typer.Option(metavar="PEM", parser=_file)]


class _Discreet(TyperCommand):
    """A stray argument is not quoted: it may be a token, or a URL with a password."""

    allow_extra_args = True

    def invoke(self, ctx: Any) -> Any:
        if ctx.args:
            ctx.fail("it takes only options: is a --broker or a --token-file missing?")
        return super().invoke(ctx)


def _settings(**flags: Any) -> "Settings":
    """A flag that was not given leaves the setting to the environment."""
    from importlib.util import find_spec

    from ...service.settings import Settings

    settings = Settings(**{name: value for name, value in flags.items() if value})
    if settings.broker and not find_spec("redis"):
        raise InputError(
            "missing_extra", "--broker needs the extra: pip install 'tilesat[cluster]'"
        )
    return settings


def serve(
    host: Annotated[str, typer.Option(help="Any but loopback needs tokens.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8471,
    workers: Workers = None,
    data_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For the cache, the history and the jobs.")
    ] = None,
    broker: Broker = None,
    token_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="One bearer token a line.")
    ] = None,
    allow_anonymous: Annotated[
        bool, typer.Option("--allow-anonymous", help="Let every account and machine in.")
    ] = False,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name that clients reach it by.")
    ] = None,
    tls_cert: Pem = None,
    tls_key: Pem = None,
) -> None:
    """Serve the REST API and the dashboard."""
    from ...service.http import server

    if tls_key and not tls_cert:
        raise InputError("bad_request", "--tls-key needs --tls-cert")
    settings = _settings(
        workers=workers,
        data_dir=data_dir,
        broker=broker,
        token_file=token_file,
        allow_anonymous=allow_anonymous,
        allowed_hosts=allow_host,
    )
    server.serve(settings, host, port, tls_cert, tls_key)


def worker(broker: Broker = None, workers: Workers = None) -> None:
    """Solve for the servers that share a broker."""
    settings = _settings(broker=broker, workers=workers)
    if not settings.broker:
        raise InputError("bad_request", "a worker needs --broker redis://..., or TILESAT_BROKER")
    from ...service.workers.node import work

    work(settings)


def register(app: typer.Typer) -> None:
    app.command(cls=_Discreet)(serve)
    app.command(cls=_Discreet)(worker)
