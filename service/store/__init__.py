"""Where the cache, the history and the jobs are kept: SQLite files, or Redis for many machines."""

from ..settings import Settings
from .interface import Store

DAY_S = 86_400


def open_store(settings: Settings) -> Store:
    """Touches neither the disk nor the network until it is used."""
    cache_age_s, history_age_s = 3650 * DAY_S, settings.history_days * DAY_S
    if settings.broker:
        from .redis import RedisJobs, RedisShelf, connect

        redis = connect(settings.broker)
        return Store(
            RedisShelf(redis, "cache", settings.cache_bytes, cache_age_s),
            RedisShelf(redis, "history", settings.history_bytes, history_age_s),
            RedisJobs(redis, settings.job_days * DAY_S),
        )
    from .sqlite import SqliteJobs, SqliteShelf

    folder = settings.data_dir
    return Store(
        SqliteShelf(folder / "cache.sqlite", settings.cache_bytes, cache_age_s),
        SqliteShelf(folder / "history.sqlite", settings.history_bytes, history_age_s),
        SqliteJobs(folder / "jobs.sqlite", settings.job_days * DAY_S),
    )
