"""Where the cache, history, jobs and tunings are kept: SQLite files, or Redis for many machines."""

from typing import NamedTuple

from ..settings import Settings
from .interface import Shelf
from .jobs import JobQueue, open_jobs
from .shelves import open_shelf
from .tunings import Tunings


class Store(NamedTuple):
    cache: Shelf
    history: Shelf
    jobs: JobQueue
    tunings: Tunings


def open_store(settings: Settings) -> Store:
    """Touches neither the disk nor the network until it is used."""
    return Store(
        open_shelf(settings, "cache", settings.cache_bytes, settings.cache_days),
        open_shelf(settings, "history", settings.history_bytes, settings.history_days),
        open_jobs(settings),
        Tunings(open_shelf(settings, "tunings", settings.tuning_bytes, durable=True)),
    )
