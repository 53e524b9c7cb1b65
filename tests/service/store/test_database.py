import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest

from tilesat.service.store.database import Database
from tilesat.service.store.interface import StoreError

FIRST = ("CREATE TABLE notes (text)", "INSERT INTO notes VALUES ('kept')")
SECOND = ("ALTER TABLE notes ADD COLUMN author DEFAULT 'nobody'",)


def read(path, migrations, query="SELECT * FROM notes", precious=False):
    with Database(path, migrations, precious=precious).reading() as connection:
        return connection.execute(query).fetchall()


def test_every_file_and_folder_that_is_made_is_private(tmp_path):
    umask = os.umask(0)
    try:
        read(tmp_path / "new" / "100% ?#" / "notes.sqlite", [FIRST])
    finally:
        os.umask(umask)
    modes = [path.stat().st_mode & 0o777 for path in sorted(tmp_path.rglob("*"))]
    assert modes == [0o700, 0o700, 0o600, 0o600]


def test_a_file_with_a_write_ahead_log_opens_whole_and_nothing_is_mapped(tmp_path):
    with closing(sqlite3.connect(tmp_path / "f", isolation_level=None)) as earlier:
        for statement in ("PRAGMA journal_mode = WAL", *FIRST, "PRAGMA user_version = 1"):
            earlier.execute(statement)
        # As a killed process leaves it, with its rows still in the log.
        for suffix in ("", "-wal"):
            shutil.copy(tmp_path / f"f{suffix}", tmp_path / f"left{suffix}")
    (tmp_path / "left-shm").symlink_to(tmp_path / "no" / "such" / "file")
    with Database(tmp_path / "left", [FIRST], precious=True).reading() as connection:
        assert connection.execute("SELECT * FROM notes").fetchall() == [("kept",)]
        assert str(tmp_path) not in Path("/proc/self/maps").read_text()
        assert read(tmp_path / "left", [FIRST], "PRAGMA secure_delete") == [(1,)]
    assert not (tmp_path / "left-wal").exists()


@pytest.mark.parametrize(
    "hold", ["BEGIN IMMEDIATE", "BEGIN EXCLUSIVE", "BEGIN; SELECT * FROM notes"]
)
def test_a_lock_is_waited_for_once(tmp_path, monkeypatch, hold):
    database = Database(tmp_path / "f", [FIRST], precious=False, patience_s=0.05)
    waits, connect = [], sqlite3.connect

    def write():
        with database.writing() as connection:
            connection.execute(FIRST[1])
            return connection.execute("PRAGMA busy_timeout").fetchone()[0]

    def noting_the_wait(path, wait_s, **more):
        waits.append(wait_s)
        return connect(path, wait_s, **more)

    assert write() == 50
    monkeypatch.setattr(sqlite3, "connect", noting_the_wait)
    with closing(connect(tmp_path / "f")) as other:
        other.executescript(hold)
        for _ in range(3):
            with pytest.raises(StoreError, match="locked"):
                write()
    assert (write(), waits) == (50, [0, 0, 0])


def test_a_file_that_another_process_started_anew_is_followed(tmp_path):
    database = Database(tmp_path / "f", [FIRST], precious=False)
    with database.reading():
        (tmp_path / "f").unlink()
    read(tmp_path / "f", [FIRST])
    for _ in range(2):
        with suppress(StoreError), database.writing() as connection:
            connection.execute("INSERT INTO notes VALUES ('new')")
    assert ("new",) in read(tmp_path / "f", [FIRST])


def test_an_older_file_is_migrated_with_its_data(tmp_path):
    read(tmp_path / "f", [FIRST])
    assert read(tmp_path / "f", [FIRST, SECOND]) == [("kept", "nobody")]
    assert read(tmp_path / "f", [FIRST, SECOND], "PRAGMA user_version") == [(2,)]


def test_a_failed_migration_changes_nothing(tmp_path):
    read(tmp_path / "f", [FIRST])
    with pytest.raises(StoreError):
        read(tmp_path / "f", [FIRST, (*SECOND, "not SQL")])
    assert read(tmp_path / "f", [FIRST]) == [("kept",)]


def test_a_newer_file_is_refused_and_left_alone(tmp_path):
    read(tmp_path / "f", [FIRST, SECOND])
    with pytest.raises(StoreError, match="a newer tilesat wrote it"):
        read(tmp_path / "f", [FIRST])
    assert read(tmp_path / "f", [FIRST, SECOND]) == [("kept", "nobody")]


@pytest.mark.parametrize("precious", [False, True])
def test_a_damaged_file_is_started_anew_unless_it_is_precious(tmp_path, precious):
    (path := tmp_path / "f").write_bytes(rubbish := b"rubbish" * 1000)
    with pytest.raises(StoreError, match="not a database"):
        read(path, [FIRST], precious=precious)
    if precious:
        assert path.read_bytes() == rubbish
    else:
        assert read(path, [FIRST]) == [("kept",)]
