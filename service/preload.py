"""Imported once by the process that workers are forked from, so that each is ready at once."""

from . import tasks
from .calls import rules_version

__all__ = ["tasks"]

# Now, while the files are the ones that were imported: an upgrade may replace them at any time.
rules_version()
