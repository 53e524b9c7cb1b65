"""Which rows of the history a listing holds, and in what order."""

import heapq
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice, takewhile
from typing import Literal

from pydantic import BaseModel, Field

from ...encoders.dialects import Dialect
from ..store.interface import FAR_FUTURE, Shelf
from .summaries import Listed

_FIRST_READ, _LARGEST_READ = 64, 1024

_ORDERS: dict[str, Callable[[Listed], float | None]] = {
    "recent": lambda row: row.at.timestamp(),
    "seconds": lambda row: row.seconds,
    "cost": lambda row: row.cost,
    "gain": lambda row: row.predicted_gain,
    "failure": lambda row: (row.outcome == "failed") + (row.status == "error"),
}


def labels(shelf: Shelf, owner: str, before: float) -> Iterator[tuple[float, str, int]]:
    """All of `recent`, read as it is needed."""
    size = _FIRST_READ
    while True:
        yield from (rows := shelf.recent(owner, before, size))
        if len(rows) < size:
            return
        before, size = rows[-1][0], min(2 * size, _LARGEST_READ)


class Page(BaseModel):
    solves: list[Listed]
    next: float | None = Field(description="In the default order, the next page's `before`.")
    more: bool = Field(description="Whether more solves match than the limit allows.")


class Search(BaseModel):
    limit: int = Field(50, ge=1, le=1000)
    before: float = Field(FAR_FUTURE, ge=0, le=FAR_FUTURE, description="A `next`.")
    q: str = Field("", description="Words, each part of the id, name, function, a file or error.")
    status: str | None = Field(
        None, description="A result's, `error`, or `failed` for any failure."
    )
    dialect: Dialect | None = None
    within_s: float = Field(FAR_FUTURE, gt=0, description="Last asked for at most this long ago.")
    min_seconds: float = Field(0, ge=0, description="Took at least this long.")
    min_gain: float = Field(0, ge=0, description="Of `predicted_gain`: 1.1 for a tenth faster.")
    sort: Literal["recent", "seconds", "cost", "gain", "failure"] = "recent"
    ascending: bool = False

    def page(self, rows: Iterable[tuple[float, str, int]]) -> Page:
        """`rows` come newest first."""
        oldest = time.time() - self.within_s
        found = self._matches(takewhile(lambda row: row[0] > oldest, rows))
        if natural := self.sort == "recent" and not self.ascending:
            first = list(islice(found, self.limit + 1))
        else:
            first = heapq.nsmallest(self.limit + 1, found, lambda match: self._rank(match[1]))
        more, first = len(first) > self.limit, first[: self.limit]
        last = first[-1][0] if more and natural else None
        return Page(solves=[row for _, row in first], next=last, more=more)

    def _matches(self, rows: Iterable[tuple[float, str, int]]) -> Iterator[tuple[float, Listed]]:
        words = self.q.casefold().split()
        for used, label, hits in rows:
            row = Listed.model_validate_json(label)
            code = row.error.code if row.error else ""
            text = " ".join((row.id, row.name, row.kernel or "", *row.files, code)).casefold()
            if (
                all(word in text for word in words)
                and self.status in (None, row.status, row.outcome)
                and self.dialect in (None, row.dialect)
                and row.seconds >= self.min_seconds
                and (row.predicted_gain or 0) >= self.min_gain
            ):
                row.at, row.hits = datetime.fromtimestamp(used, UTC), hits
                yield used, row

    def _rank(self, row: Listed) -> tuple[bool, float]:
        """Rows without the figure come last, either way."""
        figure = _ORDERS[self.sort](row)
        return figure is None, (figure or 0) * (1 if self.ascending else -1)
