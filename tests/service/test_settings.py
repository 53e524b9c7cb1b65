from pathlib import Path

import pytest

from testkit.harness.servers import run_tilesat
from testkit.inputs.small_modules import squares
from tilesat.clients import Client
from tilesat.service.settings import Settings


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("TILESAT_DATA_DIR")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.mark.parametrize("typed", ["~/x", "$HOME/x", "${HOME}/x", "home/x"])
def test_a_path_means_what_a_shell_would_make_of_it(home, monkeypatch, typed):
    monkeypatch.setenv("XDG_CACHE_HOME", typed)
    assert Settings().data_dir == home / "x" / "tilesat"
    monkeypatch.setenv("TILESAT_DATA_DIR", typed)
    settings = Settings(token_file=Path(typed))
    assert settings.data_dir == settings.token_file == home / "x"


def test_so_does_that_of_a_certificate(monkeypatch):
    monkeypatch.setenv("HOME", "/h")
    run = run_tilesat("serve", "--tls-cert=~/absent.pem", timeout=120)
    assert run.returncode == 2 and "/h/absent.pem" in run.stderr


def test_a_home_that_is_not_known_makes_no_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TILESAT_DATA_DIR", "~nobody-of-this-name/x")
    assert Client().solve(squares()).status == "optimal"
    assert not list(tmp_path.iterdir())
