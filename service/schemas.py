"""Requests and results: the same objects in process and on the wire."""

import base64
import binascii
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from ..encoders.dialects import Dialect
from ..encoders.edits import Edit
from ..encoders.errors import InputError, Location


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    timeout_s: float | None = Field(None, gt=0, le=86_400, description="30 unless configured.")
    presolve: bool = Field(True, description="False hands Z3 the whole problem.")
    cache: bool = Field(True, description="False neither reads nor writes the result cache.")
    repair: bool = Field(False, description="Allow conversions through shared memory.")
    reswizzle: bool = Field(False, description="Allow changing a Gluon author's shared layouts.")
    alternatives: int = Field(0, ge=0, le=16, description="Also return this many best answers.")
    smt2: bool = Field(False, description="Return the whole problem as SMT-LIB.")
    edits: bool = Field(False, description="Return the answer as edits too, for a live module.")


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    module: str
    encoding: Literal["text", "base64"] = "text"
    target: str | None = Field(None, max_length=64)
    dialect: Dialect | None = Field(None, description="Read from the module unless given.")
    name: str = Field("<module>", max_length=4096, description="Names the module's own lines.")
    options: Options = Options()

    @classmethod
    def of(cls, module: str | bytes, **fields: Any) -> Self:
        if isinstance(module, str):
            return cls(module=module, **fields)
        return cls(module=base64.b64encode(module).decode(), encoding="base64", **fields)

    @property
    def content(self) -> str | bytes:
        if self.encoding == "text":
            return self.module
        try:
            return base64.b64decode("".join(self.module.split()), validate=True)
        except (binascii.Error, ValueError) as error:
            raise InputError("bad_encoding", f"the module is not base64: {error}") from None


class ConflictStep(BaseModel):
    rule: str
    message: str
    op: str
    location: Location | None = None


class Fix(BaseModel):
    message: str
    location: Location | None = None


class Conflict(BaseModel):
    summary: str
    constraints: list[ConflictStep]
    fixes: list[Fix] = []
    minimal: bool = Field(True, description="False if time ran out while shrinking the core.")


class Warning(BaseModel):
    code: str
    message: str
    location: Location | None = None

    def __str__(self) -> str:
        return f"{self.location}: {self.message}" if self.location else self.message


class Alternative(BaseModel):
    module: str
    cost: int
    stock: bool = Field(False, description="Whether this is the compiler's own answer.")
    edits: list[Edit] | None = None


class Result(BaseModel):
    id: str
    status: Literal["optimal", "feasible", "unsat", "unknown", "valid", "invalid"]
    dialect: Dialect
    target: str
    module: str | None = None
    cost: int | None = None
    lower_bound: int | None = None
    baseline_cost: int | None = None
    alternatives: list[Alternative] = []
    conflict: Conflict | None = None
    warnings: list[Warning] = []
    cached: bool = False
    stats: dict[str, Any] = {}
    smt2: str | None = None
    edits: list[Edit] | None = None
