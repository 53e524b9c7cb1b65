"""Requests and results: the same objects in process and on the wire.

Where a result's field is `| str`, a newer server may have words that are not listed here.
"""

import base64
import binascii
import hashlib
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator

from ..encoders.dialects import Dialect
from ..encoders.errors import InputError, Location
from ..encoders.ir.edits import Edit


class Force(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    value: int = Field(ge=0, description="A value's id, as `view` and `why` give it.")
    layout: str = Field(max_length=4096, description="The name of one of its candidates.")


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    timeout_s: float | None = Field(None, gt=0, le=86_400, description="30 unless configured.")
    presolve: bool = Field(True, description="False hands Z3 the whole problem.")
    cache: bool = Field(True, description="False reads no cached result, and stores nothing.")
    repair: bool | None = Field(
        None,
        description="Allow conversions through shared memory, or forbid them. Unless given, Mosaic "
        "GPU has them where no annotation is part of a conflict.",
    )
    reswizzle: bool = Field(False, description="Allow changing a Gluon author's shared layouts.")
    bitwise: bool = Field(False, description="Keep the order of stock's floating-point sums.")
    alternatives: int = Field(0, ge=0, le=16, description="Also return this many best answers.")
    smt2: bool = Field(False, description="Return the whole problem as SMT-LIB.")
    edits: bool = Field(False, description="Return the answer as edits too, for a live module.")
    view: bool = Field(False, description="Return the ops, values, layouts and charges as data.")
    force: tuple[Force, ...] = Field((), description="Layouts to insist on. In a query: 7=A;9=B.")
    set_aside: tuple[int, ...] = Field((), description="Ops whose annotations may be changed: 3,8.")
    value: str | None = Field(
        None,
        max_length=4096,
        coerce_numbers_to_str=True,
        description="For why: a value's id, or FILE:LINE[:COLUMN] for the values defined there.",
    )
    layout: str | None = Field(None, max_length=4096, description="For why: a layout to try.")

    @field_validator("force", mode="before")
    @classmethod
    def _read_forces(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        pairs = [part.partition("=") for part in given.split(";") if part]
        return [{"value": value, "layout": layout} for value, _, layout in pairs]

    @field_validator("set_aside", mode="before")
    @classmethod
    def _read_ops(cls, given: Any) -> Any:
        return [part for part in given.split(",") if part] if isinstance(given, str) else given


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    module: str
    encoding: Literal["text", "base64"] = "text"
    target: str | None = Field(None, max_length=64, coerce_numbers_to_str=True)
    dialect: Dialect | None = Field(None, description="Read from the module unless given.")
    name: str = Field("<module>", max_length=4096, description="Names the module's own lines.")
    options: Options = Options()

    @classmethod
    def of(cls, module: str | bytes, **fields: Any) -> Self:
        if isinstance(module, str):
            return cls(module=module, **fields)
        return cls(module=base64.b64encode(module).decode(), encoding="base64", **fields)

    @property
    def id(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]

    @property
    def content(self) -> str | bytes:
        if self.encoding == "text":
            return self.module
        try:
            return base64.b64decode("".join(self.module.split()), validate=True)
        except (binascii.Error, ValueError) as error:
            raise InputError("bad_encoding", f"the module is not base64: {error}") from None


class TimeLimits(BaseModel):
    timeout_s: float = Field(30.0, description="Of a solve that names no limit.")
    queue_timeout_s: float = Field(0.0, description="Of the wait for a worker.")


class About(TimeLimits):
    """What a server says of itself."""

    rules: str = Field("", description="Changes with any upgrade that may change an answer.")
    max_module_bytes: int | None = None


class Place(BaseModel):
    """An op, and where it was written."""

    op: str
    op_index: int = Field(0, description="Its position in a pre-order walk of the module.")
    location: Location | None = None
    callers: list[Location] = Field([], description="The author's calls that led there.")


class ConflictStep(Place):
    """One constraint, or a run of constraints that only pass a layout along."""

    rule: str
    message: str
    annotation: bool = Field(False, description="Whether the author wrote it.")
    ops: list[int] = Field([], description="The indices of all the ops in this step.")
    values: list[int] = Field([], description="The ids of the values that it constrains.")


class Fix(BaseModel):
    message: str
    location: Location | None = None
    cost: int | None = Field(None, description="What the kernel then costs.")
    options: dict[str, Any] = Field({}, description="Lay these over the request's to try it.")
    code: list[str] = Field([], description="The Python that it asks for, as it can be typed.")


class Conflict(BaseModel):
    """Why no layouts exist or, from `check`, the rules that the module's layouts break."""

    summary: str
    constraints: list[ConflictStep]
    fixes: list[Fix] = []
    minimal: bool = Field(True, description="False if time ran out while shrinking the core.")
    all_fixes: bool = Field(True, description="False if time ran out while trying fixes.")
    miscompiles: bool = Field(False, description="The compiler may accept it, and get it wrong.")


class Charge(Place):
    """One item of a cost: a conversion, a bank conflict, an uncoalesced access."""

    rule: str
    message: str
    cost: int
    conversion: bool = False
    values: list[int] = []
    layouts: list[str] = Field([], description="For a conversion: from, and to.")
    best_cost: int | None = Field(None, description="What the best answer pays for this item.")
    best_layouts: list[str] | None = None


class WhatIf(BaseModel):
    """The best answer in which one value has another layout."""

    layout: str
    status: Literal["optimal", "feasible", "unsat", "unknown"]
    cost: int | None = None
    extra_cost: int | None = None
    charges: list[Charge] = Field([], description="The items whose cost changes, either way.")
    conflict: Conflict | None = None
    options: dict[str, Any] = Field({}, description="Lay these over the request's to solve so.")


class Why(Place):
    value: int
    type: str
    layout: str
    summary: str
    constraints: list[ConflictStep] = Field([], description="What rules out `ruled_out`.")
    ruled_out: list[str] = []
    runner_up: WhatIf | None = Field(None, description="The cheapest of the other layouts.")
    what_if: WhatIf | None = Field(None, description="The layout that the request named.")


class OpView(BaseModel):
    index: int
    name: str
    parent: int | None
    location: Location | None
    callers: list[Location] = []
    line: int | None = Field(description="Its line in the view's `ir`, from 1.")
    operands: list[int]
    results: list[int]
    arguments: list[int] = Field(description="The arguments of its blocks.")
    annotation: bool = Field(description="Whether `set_aside` takes it.")


class ValueView(BaseModel):
    id: int
    op: int
    type: str
    layout: str | None = None
    stock_layout: str | None = None
    candidates: int | None = Field(None, description="An index into the view's `candidates`.")


class UseView(BaseModel):
    """An op that takes a value in another layout than the value has."""

    value: int
    op: int
    layout: str


class View(BaseModel):
    ir: str = Field(description="The module as it was read, before any edit, in generic form.")
    ops: list[OpView]
    values: list[ValueView] = Field(description="All of them, by id. Scalars have no layout.")
    candidates: list[list[str]]
    uses: list[UseView] = []
    charges: list[Charge] = []
    stock_charges: list[Charge] | None = None


class Warning(BaseModel):
    code: str
    message: str
    location: Location | None = None

    def __str__(self) -> str:
        return f"{self.location}: {self.message}" if self.location else self.message


class Choice(BaseModel):
    """Whether the compiler's own layouts stay, which is decided after solving."""

    stock: bool = Field(description="Whether the result's module has the compiler's own layouts.")
    reason: Literal["cheapest", "faster", "fits", "margin", "veto"] | str
    message: str
    speedup: float = Field(description="Predicted for the result's module, over the compiler's.")
    cheapest_cost: int = Field(description="Of the cheapest answer that the search found.")


class Hint(Place):
    """An edit of the kernel's source, with which the compiler alone finds these layouts."""

    kind: Literal["layout_cast", "load", "store", "transforms"] | str
    code: str = Field(description="The layout or the transforms, as Python.")
    message: str


class Alternative(BaseModel):
    module: str
    cost: int
    stock: bool = Field(False, description="Whether this is the compiler's own answer.")
    speedup: float | None = Field(None, description="Predicted, over the compiler's own answer.")
    edits: list[Edit] | None = None


class Result(BaseModel):
    id: str
    status: Literal["optimal", "feasible", "unsat", "unknown", "valid", "invalid"]
    dialect: Dialect | str
    target: str
    module: str | None = None
    cost: int | None = None
    lower_bound: int | None = None
    baseline_cost: int | None = None
    choice: Choice | None = None
    alternatives: list[Alternative] = []
    conflict: Conflict | None = None
    warnings: list[Warning] = []
    cached: bool = False
    stats: dict[str, Any] = {}
    smt2: str | None = None
    edits: list[Edit] | None = None
    optimum: int | None = Field(None, description="From check: the cost of the best layouts found.")
    charges: list[Charge] = Field([], description="From check: the items of `cost`, dearest first.")
    why: list[Why] = []
    hints: list[Hint] | None = Field(None, description="From hints. Null if none can do it.")
    view: View | None = None

    @property
    def waste(self) -> int | None:
        """What is paid for conversions, and by ops whose layouts are not the best for them."""
        floor = self.stats.get("floor")
        return None if self.cost is None or floor is None else max(self.cost - floor, 0)
