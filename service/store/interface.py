"""What a store must do. Every method blocks, is safe across threads, and may raise StoreError."""

import hashlib
import zlib
from collections.abc import Sequence
from typing import Protocol

ENTRY_OVERHEAD = 256
"""Bytes that an entry is charged for its key and its place in the indexes."""

FAR_FUTURE = 1e12
"""A time before which every entry was used."""

_FORMAT = b"\x01"
_HEADER = 17


class StoreError(OSError):
    """The disk is full, the file is damaged, or Redis is away. It reads `where: why`."""


def _header(key: str, packed: bytes) -> bytes:
    return _FORMAT + hashlib.sha256(key.encode() + packed).digest()[: _HEADER - 1]


def seal(key: str, value: bytes) -> bytes:
    """Compresses a value, under a checksum that also ties it to its key."""
    packed = zlib.compress(value, 1)
    return _header(key, packed) + packed


def unseal(key: str, sealed: object) -> bytes | None:
    """None unless these are the very bytes that `seal` gave for this key."""
    if not isinstance(sealed, bytes) or sealed[:_HEADER] != _header(key, sealed[_HEADER:]):
        return None
    return zlib.decompress(sealed[_HEADER:])


class Shelf(Protocol):
    """Values by key, bounded in bytes and in age.

    Keys that are alike up to their first colon are one token's share. Room is made in the largest
    share, the new entry counted, so a flood pushes out only its own. There the least recently used
    go first.
    """

    def get(self, key: str, *, touch: bool) -> bytes | None:
        """A damaged entry reads as a missing one."""

    def put(self, key: str, value: bytes, owner: str = "", label: str | None = None) -> None:
        """An entry with a label is listed by `recent`. One that has no room is not stored."""

    def touch(self, key: str) -> bool:
        """Counts as a use, and as a hit. False if there is no such entry."""

    def delete(self, key: str) -> bool: ...

    def delete_unlisted(self) -> None:
        """Deletes the entries that were last used before any that has a label."""

    def labels(self, keys: Sequence[str]) -> list[str | None]:
        """None where there is no such entry. Does not count as a use."""

    def recent(self, owner: str, before: float, limit: int) -> list[tuple[float, str, int]]:
        """The time of last use, the label and the hits of the owner's entries, newest first."""

    def trim(self) -> int:
        """Drops what is past the bounds, and returns the bytes that are left."""
