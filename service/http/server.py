"""The application on uvicorn."""

import logging
import signal
import socket
from pathlib import Path

import uvicorn

from ...encoders.errors import InputError
from ..logs import log_as_json
from ..settings import Settings
from .app import create_app
from .peers import HttpWithPeer


def serve(
    settings: Settings, host: str, port: int, certificate: Path | None, key: Path | None
) -> None:
    """Until SIGTERM or SIGINT, after which it finishes the requests and jobs that it has begun."""
    log_as_json()
    app = create_app(settings, host)
    if not settings.broker:
        # Refuses a folder that cannot be written, or that a newer version wrote.
        app.state.store.jobs.trim()
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        http=HttpWithPeer,
        ws="none",
        timeout_keep_alive=75,
        timeout_graceful_shutdown=int(settings.drain_s),
        ssl_certfile=certificate,
        ssl_keyfile=key,
    )
    config.load()
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise InputError("cannot_listen", f"cannot listen on {host}:{port}: {error}") from None
    # Connections inherit it. Without it a response's last packet waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    name = f"[{host}]" if ":" in host else host
    url = f"{'https' if certificate else 'http'}://{name}:{listener.getsockname()[1]}"
    logging.getLogger("tilesat").info("listening on %s", url, extra={"fields": {"url": url}})
    # uvicorn raises the signal again once it has drained, which would read as a failure.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    uvicorn.Server(config).run([listener])
