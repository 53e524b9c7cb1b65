"""What becomes of a test that needs something which `.ci/run` installs."""

import os

import pytest


def missing(reason):
    """Skips the test, or fails it in CI, where a skip would hide a broken installation."""
    __tracebackhide__ = True
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
