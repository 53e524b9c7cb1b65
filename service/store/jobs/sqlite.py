"""Jobs in a SQLite file. To change the schema, append a migration: never edit one."""

import time
from collections.abc import Sequence
from pathlib import Path

from ..database import Database, Migration
from ..interface import seal, unseal
from . import EARLIEST_TIME, Claim, NewJob, StoredJob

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
    (
        "ALTER TABLE jobs ADD COLUMN owner TEXT NOT NULL DEFAULT ''",
        """UPDATE jobs SET owner = coalesce(json_extract(label, '$.owner'), '')
            WHERE json_valid(label)""",
        "CREATE INDEX jobs_by_owner ON jobs (owner, due) WHERE due IS NOT NULL",
    ),
    (
        "ALTER TABLE jobs ADD COLUMN solve TEXT NOT NULL DEFAULT ''",
        "CREATE INDEX jobs_by_solve ON jobs (solve)",
    ),
]


class SqliteJobs:
    def __init__(self, path: Path, max_age_s: float) -> None:
        self._database = Database(path, JOB_MIGRATIONS, precious=True, synced=True, patience_s=10)
        self._max_age_s = max_age_s

    def add(self, jobs: Sequence[NewJob], limit: int, owner: str = "") -> bool:
        blobs = [(job.id, seal(job.id, job.payload)) for job in jobs]
        with self._database.writing() as connection:
            unfinished, last = connection.execute(
                "SELECT count(*), max(coalesce(max(due) FILTER (WHERE due < :end), 0),"
                " (SELECT coalesce(min(due), 0) FROM jobs WHERE due < :end))"
                " FROM jobs WHERE owner = :owner AND due IS NOT NULL",
                {"end": EARLIEST_TIME, "owner": owner},
            ).fetchone()
            if unfinished + len(jobs) > limit:
                return False
            connection.executemany(
                "INSERT INTO jobs (id, label, due, owner) VALUES (?, ?, ?, ?)",
                [(job.id, job.label, last + n, owner) for n, job in enumerate(jobs, 1)],
            )
            connection.executemany("INSERT INTO blobs VALUES (?, ?)", blobs)
        return True

    def claim(self, lease_s: float) -> Claim | None:
        with self._database.writing() as connection:
            now = time.time()
            query = (
                "SELECT id, label, attempts + 1, CAST(value AS BLOB) FROM jobs JOIN blobs"
                " USING (id) WHERE due BETWEEN ? AND ? ORDER BY due LIMIT 1"
            )
            row = connection.execute(query, (EARLIEST_TIME, now)).fetchone()
            row = row or connection.execute(query, (0, EARLIEST_TIME)).fetchone()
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

    def finish(self, job_id: str, state: str, outcome: bytes, solve: str = "") -> None:
        sealed = seal(job_id, outcome)
        with self._database.writing() as connection:
            changed = connection.execute(
                "UPDATE jobs SET due = NULL, state = ?, finished = ?, solve = ?"
                " WHERE id = ? AND due IS NOT NULL",
                (state, time.time(), solve, job_id),
            )
            if changed.rowcount:
                connection.execute("UPDATE blobs SET value = ? WHERE id = ?", (sealed, job_id))

    def holding(self, solve: str) -> list[str]:
        with self._database.reading() as connection:
            rows = connection.execute("SELECT id FROM jobs WHERE solve = ?", (solve,))
            return [job_id for (job_id,) in rows]

    def erase(self, job_id: str, label: str) -> None:
        with self._database.writing() as connection:
            connection.execute(
                "UPDATE jobs SET label = ?, solve = '' WHERE id = ?", (label, job_id)
            )
            connection.execute("DELETE FROM blobs WHERE id = ?", (job_id,))

    def delete(self, ids: Sequence[str]) -> None:
        with self._database.writing() as connection:
            connection.executemany("DELETE FROM jobs WHERE id = ?", [(job_id,) for job_id in ids])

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
            unfinished = connection.execute("SELECT count(*) FROM jobs WHERE due IS NOT NULL")
            return int(unfinished.fetchone()[0])
