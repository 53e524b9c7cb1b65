"""A shelf in a SQLite file. To change the schema, append a migration: never edit one."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ..database import Database, Migration
from ..interface import ENTRY_OVERHEAD, StoreError, seal, unseal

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
    (
        "DROP TRIGGER added",
        "DROP TRIGGER removed",
        "DROP TABLE total",
        "CREATE INDEX entries_by_share ON entries (substr(key, 1, instr(key, ':')), used)",
        "CREATE TABLE shares (share TEXT PRIMARY KEY, size INTEGER NOT NULL) WITHOUT ROWID",
        """INSERT INTO shares
            SELECT substr(key, 1, instr(key, ':')), sum(size) FROM entries GROUP BY 1""",
        """CREATE TRIGGER added AFTER INSERT ON entries BEGIN
            INSERT INTO shares VALUES (substr(new.key, 1, instr(new.key, ':')), new.size)
            ON CONFLICT (share) DO UPDATE SET size = size + new.size; END""",
        """CREATE TRIGGER removed AFTER DELETE ON entries BEGIN
            UPDATE shares SET size = size - old.size
            WHERE share = substr(old.key, 1, instr(old.key, ':'));
            DELETE FROM blobs WHERE id = old.id; END""",
    ),
]

_USES_EVERY_S = 1.0
_EVICT = """DELETE FROM entries WHERE id = (
    SELECT id FROM entries WHERE substr(key, 1, instr(key, ':')) = (
        SELECT share FROM shares WHERE size > 0 ORDER BY size + (share = ?) * ? DESC LIMIT 1)
    ORDER BY used LIMIT 1)"""


def _number(connection: sqlite3.Connection, query: str, *values: object) -> int:
    return int(connection.execute(query, values).fetchone()[0] or 0)


class SqliteShelf:
    """A write locks every reader out, so uses that follow each other closely are written later:
    with the next write, listing or trim."""

    def __init__(self, path: Path, max_bytes: int, max_age_s: float, durable: bool) -> None:
        self._database = Database(path, SHELF_MIGRATIONS, precious=False, synced=durable)
        self._max_bytes, self._max_age_s = max_bytes, max_age_s
        self._uses: dict[str, tuple[float, int]] = {}
        """The time of the last, and the hits. Under the database's lock."""
        self._uses_due = 0.0

    @property
    def _oldest(self) -> float:
        return time.time() - self._max_age_s

    def _use(self, key: str, hits: int) -> None:
        self._uses[key] = time.time(), self._uses.get(key, (0, 0))[1] + hits

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._database.writing() as connection:
            uses, self._uses = self._uses, {}
            connection.executemany(
                "UPDATE entries SET used = max(used, ?), hits = hits + ? WHERE key = ?",
                [(*use, key) for key, use in uses.items()],
            )
            yield connection

    def _write_uses(self, *, at_once: bool = False) -> None:
        if self._uses and (at_once or time.monotonic() > self._uses_due):
            self._uses_due = time.monotonic() + _USES_EVERY_S
            # A full disk, or a file that another is writing, can still be read.
            with suppress(StoreError), self._writing():
                pass

    def get(self, key: str, *, touch: bool) -> bytes | None:
        if not self._max_bytes:
            return None
        with self._database.reading() as connection:
            row = connection.execute(
                "SELECT CAST(value AS BLOB) FROM entries JOIN blobs USING (id)"
                " WHERE key = ? AND used > ?",
                (key, self._oldest),
            ).fetchone()
            if row and touch:
                self._use(key, 0)
        self._write_uses()
        return unseal(key, row[0]) if row else None

    def put(self, key: str, value: bytes, owner: str = "", label: str | None = None) -> None:
        sealed, share = seal(key, value), key[: key.find(":") + 1]
        size = len(sealed) + len(label or "") + ENTRY_OVERHEAD
        if size > self._max_bytes:
            return
        with self._writing() as connection:
            untouchable = "SELECT sum(min(size, ?)) FROM shares WHERE share != ?"
            if size + _number(connection, untouchable, size, share) > self._max_bytes:
                return
            connection.execute("DELETE FROM entries WHERE key = ?", (key,))
            self._trim(connection, share, size)
            added = connection.execute(
                "INSERT INTO entries (key, owner, label, used, size) VALUES (?, ?, ?, ?, ?)",
                (key, owner, label, time.time(), size),
            )
            connection.execute("REPLACE INTO blobs VALUES (?, ?)", (added.lastrowid, sealed))

    def touch(self, key: str) -> bool:
        query = "SELECT count(*) FROM entries WHERE key = ? AND used > ?"
        with self._database.reading() as connection:
            if found := bool(_number(connection, query, key, self._oldest)):
                self._use(key, 1)
        self._write_uses()
        return found

    def delete(self, key: str) -> bool:
        with self._writing() as connection:
            return connection.execute("DELETE FROM entries WHERE key = ?", (key,)).rowcount > 0

    def delete_unlisted(self) -> None:
        with self._writing() as connection:
            connection.execute(
                "DELETE FROM entries WHERE used < coalesce((SELECT used FROM entries"
                " WHERE label IS NOT NULL ORDER BY used LIMIT 1), 9e999)"
            )

    def labels(self, keys: Sequence[str]) -> list[str | None]:
        query, oldest = "SELECT max(label) FROM entries WHERE key = ? AND used > ?", self._oldest
        with self._database.reading() as connection:
            return [connection.execute(query, (key, oldest)).fetchone()[0] for key in keys]

    def recent(self, owner: str, before: float, limit: int) -> list[tuple[float, str, int]]:
        self._write_uses(at_once=True)
        with self._database.reading() as connection:
            return connection.execute(
                "SELECT used, label, hits FROM entries WHERE label IS NOT NULL AND owner = ?"
                " AND used > ? AND used < ? ORDER BY used DESC LIMIT ?",
                (owner, self._oldest, before, limit),
            ).fetchall()

    def trim(self) -> int:
        with self._writing() as connection:
            return self._trim(connection, "", 0)

    def _trim(self, connection: sqlite3.Connection, share: str, size: int) -> int:
        """Makes room for `size` more bytes of that share."""
        connection.execute("DELETE FROM entries WHERE used <= ?", (self._oldest,))
        room = self._max_bytes - size
        while (total := _number(connection, "SELECT sum(size) FROM shares")) > room:
            if not connection.execute(_EVICT, (share, size)).rowcount:
                break
        return total
