"""What becomes of a test that needs something which `.ci/run` installs.

An optional package's tests skip wherever it is missing. A required program's fail in CI.
"""

import os
from importlib import metadata
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def missing_program(reason):
    """Skips the test, or fails it in CI, where a skip would hide a broken installation."""
    __tracebackhide__ = True
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def packages_with(package, venv, reason):
    """The `site-packages` of `venv`, or a skip if it lacks `package`.

    A failed install leaves an empty environment behind, so the folder alone proves nothing.
    """
    __tracebackhide__ = True
    for packages in (ROOT / venv).glob("lib/*/site-packages"):
        if any(metadata.distributions(name=package, path=[str(packages)])):
            return packages
    pytest.skip(reason)
