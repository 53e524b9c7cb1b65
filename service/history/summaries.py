"""A request's row in the history."""

from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any, Self

from pydantic import BaseModel, Field, model_validator

from ...encoders.dialects import Dialect
from ...encoders.ir.locator import unescaped
from .. import reports
from ..calls import Verb
from ..errors import Problem
from ..names import ANONYMOUS, identify
from ..schemas import Result
from ..store.interface import Shelf

FAILED = "-error"
"""Ends the id of a request that had no result."""
_UNNAMED = "<module>"
_LONGEST_REASON = 1000


def solve_key(owner: str, solve_id: str) -> str:
    return f"{owner}:solve:{solve_id}"


class Outcome(BaseModel):
    """The few fields of a result that are worth reading out of its JSON."""

    status: str = Field(description="The result's, or `error` if there is none.")
    dialect: Dialect | None = None
    target: str = ""
    cost: int | None = None
    lower_bound: int | None = None
    baseline_cost: int | None = None
    cached: bool = False


class Summary(Outcome):
    """Rows with no `outcome` are of the first format, which has none of the fields below it."""

    id: str
    verb: Verb
    name: str = Field(description="The request's name: usually a path.")
    kernel: str | None = Field(description="The function's name, if the module gives it.")
    seconds: float = Field(description="How long the request took when it was stored.")
    at: datetime = Field(description="When it was stored or, in a listing, last asked for.")
    outcome: reports.Outcome | None = None
    reason: str | None = None
    waste: int | None = None
    predicted_gain: float | None = None
    files: list[str] = Field([], description="The source files that the module names.")
    line: int | None = Field(None, description="The first that it names, in the first file.")
    error: Problem | None = None

    @model_validator(mode="after")
    def _upgrade(self) -> Self:
        if self.outcome is None:
            cost, stock = self.cost, self.baseline_cost
            self.kernel = self.kernel and unescaped(self.kernel)
            self.outcome = "failed" if cost is None else "kept" if cost == stock else "changed"
            self.predicted_gain = stock / cost if cost and stock else None
        return self

    @classmethod
    def of(cls, module: str, ended: Result | Problem, name: str, **fields: Any) -> Self:
        report = reports.KernelReport(name=name, compiler=None, outcome="failed")
        if isinstance(ended, Problem):
            report.status, report.reason, fields["error"] = "error", ended.detail, ended
        else:
            # The answer is text even where the request was bytecode.
            module, fields["dialect"] = module or ended.module or "", ended.dialect
            report = report.solved(ended)
        report.reason = report.reason and report.reason[:_LONGEST_REASON]
        identity = identify(module)
        if identity.kernel == ANONYMOUS and name.isidentifier():
            identity = identity._replace(kernel=name)
        known = report.model_dump(exclude_none=True) | identity._asdict()
        return cls.model_validate(known | fields | {"at": datetime.now(UTC)})

    @classmethod
    def read(cls, shelf: Shelf, owner: str, ids: list[str]) -> list[Self | None]:
        labels = shelf.labels([solve_key(owner, solve_id) for solve_id in ids])
        return [cls.model_validate_json(label) if label else None for label in labels]

    def report(self) -> reports.KernelReport:
        """As a kernel of a batch, whose requests are told apart by their names."""
        name = PurePath(self.name).name if self.name != _UNNAMED else self.kernel or self.id
        named = {"name": name, "file": next(iter(self.files), None), "compiler": self.dialect}
        return reports.KernelReport.model_validate(dict(self) | named | {"solve_id": self.id})


class Listed(Summary):
    hits: int = Field(0, description="How often the cache has answered it since it was stored.")
