"""One SQLite file, shared by threads and processes, at a known schema version.

It has a rollback journal. A write-ahead log needs a file that is mapped into memory, and in a home
folder that several hosts share, one host truncates that under another, which dies of SIGBUS. A log
would also go on holding what has been deleted.
"""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from weakref import WeakSet

from .interface import StoreError

type Migration = Sequence[str]
"""Statements. A file's `user_version` is the number of migrations that it has been through."""

_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_SETUP = """
    -- A file that is still in WAL mode is read, and converted, with nothing mapped.
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = TRUNCATE;
    PRAGMA locking_mode = NORMAL;
    PRAGMA secure_delete = ON;
"""


def _create_privately(path: Path) -> None:
    """Modules are source code. SQLite gives a journal the mode of its file."""
    for folder in reversed(path.parents):
        if not folder.exists():
            if folder.name.startswith("~"):
                raise OSError(f"{folder.name} stands for a home folder that is not known")
            folder.mkdir(0o700, exist_ok=True)
    with suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)


class Database:
    """A file that is not `synced` at each commit survives a killed process, but not a power cut.

    Unless it is `precious`, a file is started anew if it is damaged, as by hosts that do not see
    each other's locks.

    A lock is waited for once. After that a locked file fails at once, until a write gets through.
    """

    def __init__(
        self,
        path: Path,
        migrations: Sequence[Migration],
        *,
        precious: bool,
        synced: bool = False,
        patience_s: float = 1,
    ) -> None:
        self._path, self._migrations, self._precious = path.absolute(), migrations, precious
        self._synced = synced
        self._patience_s = self._wait_s = patience_s
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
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
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                if code == sqlite3.SQLITE_BUSY:
                    self._wait_s = 0
                elif code in _DAMAGED and not self._precious:
                    self._discard()
                self._close()  # The path may lead to another file by now.
                raise StoreError(f"{self._path}: {error}") from error

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self.reading() as connection, connection:
            connection.execute("BEGIN EXCLUSIVE")
            if not self._wait_s:
                self._wait_s = self._patience_s
                connection.execute(f"PRAGMA busy_timeout = {1000 * self._wait_s:.0f}")
            yield connection

    @contextmanager
    def closed(self) -> Iterator[None]:
        with self._lock:
            self._close()
            yield

    def _close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None

    def _open(self) -> sqlite3.Connection:
        _create_privately(self._path)
        self._inode = self._path.stat().st_ino
        connection = sqlite3.connect(
            f"{self._path.as_uri()}?mode=rw",  # A file that SQLite created would be public.
            self._wait_s,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        try:
            connection.executescript(_SETUP)
            connection.execute(f"PRAGMA synchronous = {'FULL' if self._synced else 'OFF'}")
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

    def _discard(self) -> None:
        with suppress(OSError):
            # Another process may have replaced the file already.
            if self._path.stat().st_ino == self._inode:
                for suffix in ("-journal", "-wal", ""):
                    Path(f"{self._path}{suffix}").unlink(missing_ok=True)


_databases: WeakSet[Database] = WeakSet()
_registering, _during_fork = threading.RLock(), ExitStack()


def _close_for_fork() -> None:
    """A child that inherits an open file believes that it holds the parent's locks."""
    _registering.acquire()
    _during_fork.callback(_registering.release)
    for database in list(_databases):
        _during_fork.enter_context(database.closed())


os.register_at_fork(
    before=_close_for_fork, after_in_parent=_during_fork.close, after_in_child=_during_fork.close
)
