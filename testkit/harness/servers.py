"""A real `tilesat serve` on a free loopback port."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time

import httpx

TILESAT = [sys.executable, "-c", "from tilesat.clients.cli import main; main()"]


def run_tilesat(*arguments, **options):
    return subprocess.run([*TILESAT, *arguments], capture_output=True, text=True, **options)


@contextlib.contextmanager
def serving(*flags, env=None, python=sys.executable, stderr=None):
    """Yields the server's URL."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as data:
        process = subprocess.Popen(
            [python, *TILESAT[1:], "serve", "--port", str(port), *flags],
            env=os.environ | {"TILESAT_DATA_DIR": data} | (env or {}),
            stderr=stderr,
        )
        try:
            deadline = time.monotonic() + 120
            while not _answers(url):
                assert process.poll() is None, "the server exited"
                assert time.monotonic() < deadline, "the server never answered"
                time.sleep(0.1)
            yield url
        finally:
            process.terminate()
            process.wait()


def _answers(url):
    try:
        return httpx.get(f"{url}/healthz").is_success
    except httpx.TransportError:
        return False
