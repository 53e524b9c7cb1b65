"""Changes to a module, as data. They apply to any copy of it, such as a compiler's live one.

Ops are named by `Op.index` and values by `Value.id`. Types and attributes are MLIR text.
"""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(slots=True)
class SetAttributes:
    """An attribute given as None is removed."""

    op: int
    attributes: dict[str, str | None]
    kind: Literal["set_attributes"] = "set_attributes"


@dataclass(slots=True)
class SetOperand:
    op: int
    position: int
    value: int
    kind: Literal["set_operand"] = "set_operand"


@dataclass(slots=True)
class SetType:
    value: int
    type: str
    kind: Literal["set_type"] = "set_type"


@dataclass(slots=True)
class Insert:
    """Adds an op before `before`, located at `like`. With no `name` it is a clone of `like`.

    `results` maps ids that no value has yet to their types, for later edits to use.
    A `loop` is an `scf.for`. Its `results` go on with its body's arguments, and the inserts
    that follow it, up to an `scf.yield`, are that body.
    """

    before: int
    like: int
    name: str | None
    operands: list[int]
    results: dict[int, str]
    attributes: dict[str, str] = field(default_factory=dict)
    kind: Literal["insert", "loop"] = "insert"


@dataclass(slots=True)
class Erase:
    """Earlier edits must have left the op's results unused."""

    op: int
    kind: Literal["erase"] = "erase"


type Edit = SetAttributes | SetOperand | SetType | Insert | Erase


@dataclass(slots=True)
class Carry:
    """An `scf.for` hands one more value from trip to trip. No answer has this edit.

    `argument` is an id that no value has yet. `yielded` may come of a later edit.
    """

    loop: int
    start: int
    argument: int
    yielded: int
    attributes: dict[str, str]
    """The loop's, with its properties."""
