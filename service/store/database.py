"""One SQLite file in WAL mode, shared by threads and processes, at a known schema version."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from weakref import WeakSet

from .interface import StoreError

type Migration = Sequence[str]
"""Statements. A file's `user_version` is the number of migrations that it has been through."""

_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Database:
    """A `precious` file is synced at each commit.

    Any other is never synced, which would stall every cache hit. It survives a killed process, and
    is started anew if a power cut damages it.
    """

    def __init__(self, path: Path, migrations: Sequence[Migration], *, precious: bool) -> None:
        self._path, self._migrations, self._precious = path, migrations, precious
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        with _registering:
            _databases.add(self)

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """Each statement is a transaction of its own."""
        with self._lock:
            try:
                self._connection = self._connection or self._open()
                yield self._connection
            except (sqlite3.Error, OSError) as error:
                if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED:
                    self._abandon()
                raise StoreError(f"{self._path}: {error}") from error

    @contextmanager
    def closed(self) -> Iterator[None]:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
            self._connection = None
            yield

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self.reading() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def _open(self) -> sqlite3.Connection:
        self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
        # Modules are source code. SQLite gives its other files the mode of this one.
        with suppress(FileExistsError):
            self._path.touch(0o600, exist_ok=False)
        connection = sqlite3.connect(
            self._path, 10 if self._precious else 2, isolation_level=None, check_same_thread=False
        )
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute(f"PRAGMA synchronous = {'FULL' if self._precious else 'OFF'}")
            connection.execute("PRAGMA journal_size_limit = 8388608")
            if self._version(connection) != len(self._migrations):
                self._migrate(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    @staticmethod
    def _version(connection: sqlite3.Connection) -> int:
        return int(connection.execute("PRAGMA user_version").fetchone()[0])

    def _migrate(self, connection: sqlite3.Connection) -> None:
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            version, newest = self._version(connection), len(self._migrations)
            if version > newest:
                raise OSError(f"a newer tilesat wrote it (schema {version}; this is {newest})")
            for migration in self._migrations[version:]:
                for statement in migration:
                    connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {newest}")

    def _abandon(self) -> None:
        with self.closed():
            pass
        if self._precious:
            return
        with suppress(OSError, sqlite3.Error), closing(sqlite3.connect(self._path)) as fresh:
            # Another process may have replaced the file already.
            if fresh.execute("PRAGMA quick_check(1)").fetchone() == ("ok",):
                return
        for suffix in ("", "-wal", "-shm"):
            with suppress(OSError):
                os.unlink(f"{self._path}{suffix}")


_databases: WeakSet[Database] = WeakSet()
_registering, _during_fork = threading.RLock(), ExitStack()


def _close_for_fork() -> None:
    """A child that inherits an open file believes that it holds the parent's locks. Its writes then
    go to a log that the parent deletes as it closes."""
    _registering.acquire()
    _during_fork.callback(_registering.release)
    for database in list(_databases):
        _during_fork.enter_context(database.closed())


os.register_at_fork(
    before=_close_for_fork, after_in_parent=_during_fork.close, after_in_child=_during_fork.close
)
