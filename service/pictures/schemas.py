"""The request for a picture, and the picture. An element is named by its row-major index."""

from pydantic import BaseModel, ConfigDict, Field

from ...encoders.errors import Location
from ..schemas import Options

WINDOW = 256
"""The most rows, and columns, that one picture holds."""


class PictureRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    value: int = Field(ge=0, description="A value's id, as the option `view` gives it.")
    layout: str | None = Field(None, max_length=4096, description="The answer's, if unset.")
    options: Options = Field(Options(), description="Laid over those of the stored request.")
    access: int | None = Field(None, description="The index of a load or a store.")
    row: int = Field(0, ge=0, description="Where the window starts.")
    column: int = Field(0, ge=0)


class Level(BaseModel):
    name: str = Field(description="warp, lane and register; or vreg, sublane, lane and slot.")
    size: int
    values: list[int] = Field(description="For each element of the window, row by row.")


class Holders(BaseModel):
    """The tensor as a grid, with its last axis across and all others down. One axis is wrapped."""

    grid: tuple[int, int] = Field(description="Its rows and columns.")
    origin: tuple[int, int] = Field(description="The first row and column of the window.")
    window: tuple[int, int] = Field(description="The rows and columns that `levels` cover.")
    levels: list[Level]
    copies: list[list[int]] = Field(description="XOR any into a holder's levels to get another.")


class Instruction(BaseModel):
    addresses: list[int] = Field(description="The byte at which each lane starts.")
    phases: list[int] = Field(description="Of each lane. Only lanes of one phase can conflict.")
    conflicting: list[int] = Field(description="The lanes that must wait for one another.")
    wavefronts: int
    ideal: int = Field(description="The wavefronts that it would take with no conflict.")


class Placement(BaseModel):
    banks: int
    width: int = Field(description="The bytes that a lane moves with one instruction.")
    count: int = Field(description="Of one warp's instructions.")
    lines: dict[int, list[int]] = Field(
        description="The first lines of banks, and those that are accessed. For each 4-byte word, "
        "the first element in it, or -1."
    )
    instructions: list[Instruction] = Field(description="The first warp's first ones.")


class DrawnAccess(BaseModel):
    op_index: int
    op: str
    store: bool
    location: Location | None
    layout: str = Field(description="Of the registers.")


class Overlay(BaseModel):
    """One access to a tile in shared memory."""

    shape: list[int]
    bits: int
    model: str = Field(description="Of the banks.")
    matrix: bool = Field(False, description="Each instruction is a block of ldmatrix or stmatrix.")
    note: str | None = Field(None, description="About the conflicts that remain.")
    before: Placement = Field(description="With no swizzle and no padding.")
    after: Placement


class Banks(Overlay):
    buffer: int = Field(description="The id of the view that is drawn. Addresses start with it.")
    layout: str
    accesses: list[DrawnAccess] = Field(description="The loads and stores that `access` can name.")
    access: int | None
    no_access: str | None = Field(None, description="Why none is drawn.")


class ValuePicture(BaseModel):
    value: int
    shape: list[int]
    layout: str
    holders: Holders | None = None
    banks: Banks | None = Field(None, description="Of a buffer, or of a value's load or store.")
