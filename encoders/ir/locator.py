"""Where a module's ops were written, and how a message cites such a place."""

import re
from collections.abc import Callable
from urllib.parse import unquote

from ..errors import Location

_ESCAPE = re.compile(r"\\([0-9A-F]{2})|\\\\|%")
REFERENCE = re.compile("\ue000([0-9]{1,6})\ue001")


def unescaped(text: str) -> str:
    r"""MLIR prints a string byte by byte.

    >>> unescaped(r"gr\C3\B6\C3\9Fe")
    'größe'
    """
    return unquote(_ESCAPE.sub(lambda found: f"%{found[1] or found[0][-1].encode().hex()}", text))


def spelled(location: Location, whole: bool) -> str:
    return str(location) if whole else f"{re.split(r'[/\\]', location.file)[-1]}:{location.line}"


class Locator:
    """Reads an op's locations when they are first asked for."""

    def __init__(self, read: Callable[[int], tuple[Location, ...]]) -> None:
        self._read: Callable[[int], tuple[Location, ...]] | None = read
        self.known: dict[int, tuple[Location, ...]] = {}
        self.citations: dict[tuple[str, bool], set[Location]] | None = None
        """If kept, a message has a REFERENCE to one of these in place of its spelling, and so
        holds for any copy of the kernel."""

    def frames(self, index: int) -> tuple[Location, ...]:
        if index not in self.known and self._read:
            self.known[index] = self._read(index)
        return self.known.get(index, ())

    def stop_reading(self) -> None:
        """Once edits may have erased ops."""
        self._read = None

    def cite(self, location: Location, whole: bool = False) -> str:
        key = spelled(location, whole), whole
        if self.citations is None:
            return key[0]
        self.citations.setdefault(key, set()).add(location)
        return f"\ue000{list(self.citations).index(key)}\ue001"
