"""Values by key, bounded in bytes and in age."""

from ...settings import Settings
from ..interface import Shelf

DAY_S = 86_400


def open_shelf(
    settings: Settings, name: str, max_bytes: int, days: float = 3650, *, durable: bool = False
) -> Shelf:
    """`<name>.sqlite` in the data folder, or the keys `tilesat:1:<name>:*` of the broker.

    A `durable` file is synced at each write.
    """
    if settings.broker:
        from ..scripts import connect
        from .redis import RedisShelf

        return RedisShelf(connect(settings.broker), name, max_bytes, days * DAY_S)
    from .sqlite import SqliteShelf

    return SqliteShelf(settings.data_dir / f"{name}.sqlite", max_bytes, days * DAY_S, durable)
