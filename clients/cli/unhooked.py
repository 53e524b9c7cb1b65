"""Finds the processes under `tilesat run` that have loaded a compiler and not the hooks.

Such a process cannot say so itself: none of our code runs in it. Linux shows what each has
mapped, and our `sitecustomize` maps its own file as a mark.
"""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import thread_time

from .. import startup
from ..mosaic_tpu import libtpu
from ..redaction import redacted

LOOK_EVERY_S = 0.2
"""Less than it takes to import a compiler and compile a kernel."""

_MARK = os.fsencode(Path(startup.__path__[0], "sitecustomize.py").resolve())
_COMPILER = re.compile(rb"/triton/_C/libtriton\.|/jaxlib/")
_OUR_OWN = os.fsencode(libtpu.__path__[0])


def _read(path: Path) -> bytes:
    with suppress(OSError):
        return path.read_bytes()
    return b""


def _descendants(pid: int) -> Iterator[int]:
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            for child in map(int, _read(Path(f"/proc/{pid}/task/{thread}/children")).split()):
                yield child
                yield from _descendants(child)


def _look(judged: set[tuple[int, bytes]], found: dict[str, None]) -> None:
    for pid in _descendants(os.getpid()):
        command = _read(Path(f"/proc/{pid}/cmdline"))
        if (pid, command) in judged:
            continue
        mapped = _read(Path(f"/proc/{pid}/maps"))
        if _MARK in mapped or _OUR_OWN in command:
            judged.add((pid, command))
        elif _COMPILER.search(mapped):
            judged.add((pid, command))
            words = redacted(os.fsdecode(command).split("\0"))
            found[" ".join(" ".join(words).split())[:200]] = None


@contextmanager
def watching() -> Iterator[dict[str, None]]:
    """Yields their command lines, which are whole once the block has ended."""
    judged, found, over = set[tuple[int, bytes]](), dict[str, None](), threading.Event()

    def watch() -> None:
        pause_s = LOOK_EVERY_S
        while not over.wait(pause_s):
            start = thread_time()
            _look(judged, found)
            # A program of thousands of threads must not lose a core to this.
            pause_s = max(LOOK_EVERY_S, 50 * (thread_time() - start))

    (thread := threading.Thread(target=watch)).start()
    try:
        yield found
    finally:
        over.set()
        thread.join()
