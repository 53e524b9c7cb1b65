"""A shelf in a SQLite file. To change the schema, append a migration: never edit one."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..database import Database, Migration
from ..interface import ENTRY_OVERHEAD, seal, unseal

# Values stand apart from what changes often, because an update rewrites its whole row.
SHELF_MIGRATIONS: list[Migration] = [
    (
        """CREATE TABLE entries (
            id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, owner TEXT NOT NULL, label TEXT,
            used REAL NOT NULL, size INTEGER NOT NULL, hits INTEGER NOT NULL DEFAULT 0)""",
        "CREATE INDEX entries_by_use ON entries (used)",
        "CREATE INDEX entries_by_owner ON entries (owner, used) WHERE label IS NOT NULL",
        "CREATE TABLE blobs (id INTEGER PRIMARY KEY, value BLOB NOT NULL)",
        "CREATE TABLE total AS SELECT 0 AS size",
        """CREATE TRIGGER added AFTER INSERT ON entries BEGIN
            UPDATE total SET size = size + new.size; END""",
        """CREATE TRIGGER removed AFTER DELETE ON entries BEGIN
            UPDATE total SET size = size - old.size; DELETE FROM blobs WHERE id = old.id; END""",
    ),
]

_TOUCH = "UPDATE entries SET used = ?, hits = hits + ? WHERE key = ?"


def _number(connection: sqlite3.Connection, query: str) -> int:
    return int(connection.execute(query).fetchone()[0])


class SqliteShelf:
    def __init__(self, path: Path, max_bytes: int, max_age_s: float, durable: bool) -> None:
        self._database = Database(path, SHELF_MIGRATIONS, precious=durable)
        self._max_bytes, self._max_age_s = max_bytes, max_age_s

    def get(self, key: str, *, touch: bool) -> bytes | None:
        with self._database.reading() as connection:
            row = connection.execute(
                "SELECT CAST(value AS BLOB) FROM entries JOIN blobs USING (id)"
                " WHERE key = ? AND used > ?",
                (key, time.time() - self._max_age_s),
            ).fetchone()
            if row and touch:
                # A full disk can still be read.
                with suppress(sqlite3.OperationalError):
                    connection.execute(_TOUCH, (time.time(), 0, key))
        return unseal(key, row[0]) if row else None

    def put(self, key: str, value: bytes, owner: str = "", label: str | None = None) -> None:
        sealed = seal(key, value)
        size = len(sealed) + len(label or "") + ENTRY_OVERHEAD
        if size > self._max_bytes:
            return
        with self._database.writing() as connection:
            connection.execute("DELETE FROM entries WHERE key = ?", (key,))
            self._trim(connection, self._max_bytes - size)
            added = connection.execute(
                "INSERT INTO entries (key, owner, label, used, size) VALUES (?, ?, ?, ?, ?)",
                (key, owner, label, time.time(), size),
            )
            connection.execute("INSERT INTO blobs VALUES (?, ?)", (added.lastrowid, sealed))

    def touch(self, key: str) -> bool:
        with self._database.reading() as connection:
            return connection.execute(_TOUCH, (time.time(), 1, key)).rowcount > 0

    def delete(self, key: str) -> bool:
        with self._database.reading() as connection:
            return connection.execute("DELETE FROM entries WHERE key = ?", (key,)).rowcount > 0

    def labels(self, keys: Sequence[str]) -> list[str | None]:
        query = "SELECT max(label) FROM entries WHERE key = ? AND used > ?"
        oldest = time.time() - self._max_age_s
        with self._database.reading() as connection:
            return [connection.execute(query, (key, oldest)).fetchone()[0] for key in keys]

    def recent(self, owner: str, before: float, limit: int) -> list[tuple[float, str, int]]:
        with self._database.reading() as connection:
            return connection.execute(
                "SELECT used, label, hits FROM entries WHERE label IS NOT NULL AND owner = ?"
                " AND used > ? AND used < ? ORDER BY used DESC LIMIT ?",
                (owner, time.time() - self._max_age_s, before, limit),
            ).fetchall()

    def trim(self) -> int:
        with self._database.writing() as connection:
            return self._trim(connection, self._max_bytes)

    def _trim(self, connection: sqlite3.Connection, room: int) -> int:
        connection.execute("DELETE FROM entries WHERE used <= ?", (time.time() - self._max_age_s,))
        oldest = "DELETE FROM entries WHERE id = (SELECT id FROM entries ORDER BY used LIMIT 1)"
        while (total := _number(connection, "SELECT size FROM total")) > room:
            if not connection.execute(oldest).rowcount:
                break
        return total
