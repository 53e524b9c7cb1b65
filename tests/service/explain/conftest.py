import pytest

from testkit.inputs import toy_compiler
from tilesat.encoders import dialects


@pytest.fixture
def toy(monkeypatch):
    """Stands the toy compiler in for every dialect, in this process."""
    monkeypatch.setattr(dialects, "compiler", lambda dialect: toy_compiler)
