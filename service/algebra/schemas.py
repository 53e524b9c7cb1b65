"""The requests and results of `layout` and `swizzle`."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

type Family = Literal["linear", "tma", "wgmma", "triton", "cute", "padding"]


class Picture(BaseModel):
    """At most the top left 64x64 cells of `rows` by `columns`."""

    title: str
    rows: int
    columns: int
    labels: list[list[str]]
    colours: list[list[int]] = Field(description="From 0 to 7.")
    svg: str


class LayoutRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    expression: str = Field(examples=["composition((10,2):(16,4), (3,4):(1,5))"])


class LayoutResult(BaseModel):
    kind: Literal["layout", "composed", "swizzle", "linear", "value"]
    text: str = Field(description="The value, in a form that can be evaluated again.")
    shape: Any = Field(None, description="Nested lists; for a linear layout, its outputs' sizes.")
    stride: Any = None
    size: int | None = None
    cosize: int | None = None
    bases: dict[str, list[list[int]]] | None = Field(None, description="Of a linear layout.")
    picture: Picture | None = None


class SwizzleRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    shape: list[int] = Field(examples=[[128, 128]])
    dtype: str = Field("f16", max_length=32, description="Such as bf16, f32 or i8, or its bits.")
    writes: list[str] = Field([], examples=[["rows"]])
    reads: list[str] = Field([], examples=[["columns"]])
    family: Family = "linear"
    target: str = Field("sm_90a", max_length=64)
    order: list[int] | None = Field(
        None, description="The axes, fastest first; row-major if unset."
    )
    warps: int = Field(4, ge=1, le=32, description="Of the accesses that are given by name.")
    before: str | None = Field(None, description="A CuTe layout to compare with; plain if unset.")
    timeout_s: float = Field(10, gt=0, le=600)


class Traffic(BaseModel):
    """Of all warps together."""

    wavefronts: int
    conflicts: int = Field(description="The wavefronts that are due to bank conflicts.")
    instructions: int
    vector: int = Field(description="The elements that a lane moves at once.")


class AccessReport(BaseModel):
    access: str
    store: bool
    weight: int
    before: Traffic
    after: Traffic


class SwizzleResult(BaseModel):
    status: Literal["optimal", "feasible"] = Field(description="Within the family.")
    family: Family
    banks: str = Field(description="The bank model.")
    kind: str = Field(description="plain, tma, triton, cute, padding or linear.")
    parameters: list[int]
    cute: str
    cute_cpp: str
    gluon: str
    pallas: str | None = Field(description="Null where Pallas cannot say this layout.")
    notes: list[str]
    accesses: list[AccessReport]
    wavefronts_before: int
    wavefronts: int
    lower_bound: int
    bytes: int
    picture_before: Picture
    picture: Picture
