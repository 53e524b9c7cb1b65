import pytest

from tilesat.service.store.database import Database
from tilesat.service.store.interface import StoreError

FIRST = ("CREATE TABLE notes (text)", "INSERT INTO notes VALUES ('kept')")
SECOND = ("ALTER TABLE notes ADD COLUMN author DEFAULT 'nobody'",)


def read(path, migrations, query="SELECT * FROM notes", precious=False):
    with Database(path, migrations, precious=precious).reading() as connection:
        return connection.execute(query).fetchall()


def test_a_file_is_private_and_in_wal_mode(tmp_path):
    path = tmp_path / "new" / "notes.sqlite"
    assert read(path, [FIRST], "PRAGMA journal_mode") == [("wal",)]
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)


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
