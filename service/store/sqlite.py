"""The store of one machine. To change a schema, append a migration: never edit one."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from .database import Database, Migration
from .interface import ENTRY_OVERHEAD, Claim, NewJob, StoredJob, seal, unseal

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

JOB_MIGRATIONS: list[Migration] = [
    (
        """CREATE TABLE jobs (
            id TEXT PRIMARY KEY, label TEXT NOT NULL, attempts INTEGER NOT NULL DEFAULT 0,
            due REAL, state TEXT, finished REAL)""",
        "CREATE INDEX jobs_by_due ON jobs (due) WHERE due IS NOT NULL",
        "CREATE INDEX jobs_by_finish ON jobs (finished) WHERE finished IS NOT NULL",
        # A job's request until it is finished, and from then on its outcome.
        "CREATE TABLE blobs (id TEXT PRIMARY KEY, value BLOB NOT NULL)",
        """CREATE TRIGGER removed AFTER DELETE ON jobs BEGIN
            DELETE FROM blobs WHERE id = old.id; END""",
    ),
]

_TOUCH = "UPDATE entries SET used = ?, hits = hits + ? WHERE key = ?"


def _number(connection: sqlite3.Connection, query: str) -> int:
    return int(connection.execute(query).fetchone()[0])


class SqliteShelf:
    def __init__(self, path: Path, max_bytes: int, max_age_s: float) -> None:
        self._database = Database(path, SHELF_MIGRATIONS, precious=False)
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


class SqliteJobs:
    def __init__(self, path: Path, max_age_s: float) -> None:
        self._database = Database(path, JOB_MIGRATIONS, precious=True)
        self._max_age_s = max_age_s

    def add(self, jobs: Sequence[NewJob], limit: int) -> bool:
        blobs = [(job.id, seal(job.id, job.payload)) for job in jobs]
        with self._database.writing() as connection:
            if self._unfinished(connection) + len(jobs) > limit:
                return False
            now = time.time()
            connection.executemany(
                "INSERT INTO jobs (id, label, due) VALUES (?, ?, ?)",
                [(job.id, job.label, now) for job in jobs],
            )
            connection.executemany("INSERT INTO blobs VALUES (?, ?)", blobs)
        return True

    def claim(self, lease_s: float) -> Claim | None:
        with self._database.writing() as connection:
            now = time.time()
            row = connection.execute(
                "SELECT id, label, attempts + 1, CAST(value AS BLOB) FROM jobs JOIN blobs"
                " USING (id) WHERE due <= ? ORDER BY due LIMIT 1",
                (now,),
            ).fetchone()
            if row is None:
                return None
            job_id, label, attempts, sealed = row
            connection.execute(
                "UPDATE jobs SET due = ?, attempts = ?, state = 'running' WHERE id = ?",
                (now + lease_s, attempts, job_id),
            )
        return Claim(job_id, label, attempts, unseal(job_id, sealed))

    def renew(self, ids: Sequence[str], lease_s: float) -> None:
        with self._database.writing() as connection:
            connection.executemany(
                "UPDATE jobs SET due = ? WHERE id = ? AND due IS NOT NULL",
                [(time.time() + lease_s, job_id) for job_id in ids],
            )

    def finish(self, job_id: str, state: str, outcome: bytes) -> None:
        sealed = seal(job_id, outcome)
        with self._database.writing() as connection:
            changed = connection.execute(
                "UPDATE jobs SET due = NULL, state = ?, finished = ?"
                " WHERE id = ? AND due IS NOT NULL",
                (state, time.time(), job_id),
            )
            if changed.rowcount:
                connection.execute("UPDATE blobs SET value = ? WHERE id = ?", (sealed, job_id))

    def get(self, ids: Sequence[str], *, outcomes: bool) -> list[StoredJob | None]:
        query = (
            "SELECT label, attempts, coalesce(state, 'queued'), CASE WHEN ? AND due IS NULL THEN"
            " (SELECT CAST(value AS BLOB) FROM blobs WHERE id = jobs.id) END FROM jobs WHERE id = ?"
        )
        with self._database.reading() as connection:
            rows = [connection.execute(query, (outcomes, job_id)).fetchone() for job_id in ids]
        return [
            row and StoredJob(row[0], row[1], row[2], unseal(job_id, row[3]))
            for job_id, row in zip(ids, rows, strict=True)
        ]

    def trim(self) -> int:
        with self._database.writing() as connection:
            oldest = time.time() - self._max_age_s
            connection.execute("DELETE FROM jobs WHERE finished <= ?", (oldest,))
            return self._unfinished(connection)

    @staticmethod
    def _unfinished(connection: sqlite3.Connection) -> int:
        return _number(connection, "SELECT count(*) FROM jobs WHERE due IS NOT NULL")
