"""One worker process and its socket, from both ends.

multiprocessing cannot serve. Its children import from the working folder, inherit the environment
as it is, run the caller's main script again, and are forbidden to a daemon.
"""

import logging
import math
import os
import pickle
import signal
import socket
import subprocess
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, cast

from ...encoders.errors import InputError
from ..logs import log_as_json
from ..settings import Settings

START_S = 60.0
_LOST_S = 10.0
_SERVICE = str(__package__).removesuffix(".workers")


class Ended(Exception):
    """The process is gone."""


def _environment() -> dict[str, str]:
    """With this process's import path, less the working folder, unless tilesat itself is there."""
    ours, here = Path(__file__).resolve().parents[3], os.path.realpath(os.curdir)
    folders = [os.path.realpath(folder) for folder in sys.path]
    path = os.pathsep.join(folder for folder in folders if folder != here or folder == str(ours))
    # numpy's thread pool would only reserve memory: nothing here multiplies matrices.
    return {"OPENBLAS_NUM_THREADS": "1", **os.environ, "PYTHONPATH": path}


class Process:
    """For one thread at a time, except that any may end it. With no settings it is not the
    service's, and only calls functions. It keeps the files that are `held` open while it lives."""

    def __init__(
        self,
        settings: Settings | None,
        logs: bool = False,
        variables: Mapping[str, str] | None = None,
        held: Sequence[int] = (),
    ) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno(), *held],
                env={**_environment(), **(variables or {})},
            )
        self._replies = self._socket.makefile("rb")
        self._started, self.tasks = False, 0
        with suppress(ConnectionError):  # `await_start` will say that it has ended.
            self._socket.sendall(pickle.dumps((settings, logs)))

    @property
    def is_alive(self) -> bool:
        return self._child.poll() is None

    def await_start(self) -> None:
        if not self._started:
            self._exchange(b"", START_S)
            self._started = True

    def call(self, name: str, arguments: tuple[Any, ...], timeout_s: float) -> Any:
        """Raises what the function raises, or else Ended or TimeoutError."""
        self.tasks += 1
        value, error = self._exchange(pickle.dumps((name, arguments, timeout_s)), timeout_s)
        try:
            if error is not None:
                raise error
            return value
        finally:
            del error  # Its traceback holds this frame.

    def _exchange(self, message: bytes, timeout_s: float) -> Any:
        try:
            self._socket.settimeout(timeout_s)
            self._socket.sendall(message)
            return pickle.load(self._replies)
        except TimeoutError:
            self.close()
            raise
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self.close()
            raise Ended(f"exit status {self._child.returncode}") from None

    def kill(self) -> None:
        self._child.kill()

    def close(self) -> None:
        self.kill()
        self._child.wait()
        self._replies.close()
        self._socket.close()


def _function(name: str) -> Callable[..., Any]:
    """`module:function`. A module that starts with a dot is the service's."""
    module, _, function = name.partition(":")
    return cast(Callable[..., Any], getattr(import_module(module, _SERVICE), function))


def _outcome(name: str, arguments: tuple[Any, ...], timeout_s: float) -> bytes:
    # Ends a stuck worker whose server is no longer there to do so.
    signal.alarm(math.ceil(timeout_s + _LOST_S))
    try:
        return pickle.dumps((_function(name)(*arguments), None))
    except Exception as error:
        if not isinstance(error, InputError):
            error.add_note(traceback.format_exc())
        return pickle.dumps((None, error))
    finally:
        signal.alarm(0)


def _work(parent: socket.socket) -> None:
    # Ctrl-C reaches the whole group, and the parent decides what is to be finished.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent.setblocking(True)
    with parent.makefile("rb") as tasks, suppress(EOFError, ConnectionError):
        settings, logs = pickle.load(tasks)
        if logs:
            log_as_json()
        else:
            logging.getLogger("tilesat").addHandler(logging.NullHandler())
        if settings:
            _function(".workers.tasks:start")(settings)
        parent.sendall(pickle.dumps(None))
        while True:
            parent.sendall(_outcome(*pickle.load(tasks)))


if __name__ == "__main__":
    _work(socket.socket(fileno=int(sys.argv[1])))
