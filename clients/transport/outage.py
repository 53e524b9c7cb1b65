"""What is known of a server's trouble. A build has thousands of kernels, and many processes: a
server that is down may hold up only the first."""

import hashlib
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from time import monotonic, time

from ...service.settings import Settings

COOL_OFF_S = 30.0
STALLED_S = 600.0
"""For a server that answers a brief question and no solve: only a whole wait can try it again."""
_NOTE_S = 600.0
"""A sound server behind a slow link may never answer the brief question in time."""


class Outage:
    def __init__(self, url: str) -> None:
        self._name = hashlib.sha256(url.encode()).hexdigest()[:16]
        self._refusing_until = self._silent_until = 0.0

    @cached_property
    def _note(self) -> Path:
        """An empty file, by which other processes learn of a time-out."""
        return Settings(broker=None).data_dir / f"silent-{self._name}"

    @property
    def is_refusing(self) -> bool:
        """It is worth one try a request."""
        return monotonic() < self._refusing_until

    @property
    def is_silent(self) -> bool:
        """It is worth no try."""
        return monotonic() < self._silent_until

    @property
    def is_suspect(self) -> bool:
        """It timed out, in any process, and must answer a brief question before a long one."""
        with suppress(OSError):
            if time() - self._note.stat().st_mtime < _NOTE_S:
                return True
        return bool(self._silent_until)

    def refused(self) -> None:
        self._refusing_until = monotonic() + COOL_OFF_S

    def stayed_silent(self) -> None:
        self._silent_until = monotonic() + COOL_OFF_S

    def timed_out(self, *, stalled: bool = False) -> None:
        self._silent_until = monotonic() + (STALLED_S if stalled else COOL_OFF_S)
        with suppress(OSError):
            self._note.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._note.touch(0o600)

    def end(self) -> None:
        with suppress(OSError):
            self._note.unlink()
        self._refusing_until = self._silent_until = 0.0
