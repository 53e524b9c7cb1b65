"""A module as plain ops, values and types. Rules read it and never change it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod

from ..errors import Location
from .locator import Locator

DYNAMIC = -1

_SHAPED = re.compile(r"([!\w.]+)<((?:(?:\d+|\?)x)*)(.*)>", re.DOTALL)
_SHAPED_KINDS = ("vector", "memref", "tensor", "!ttg.memdesc")
_BRACKET_OR_COMMA = re.compile(r'"(?:[^"\\]|\\.)*"|->|[<>()\[\]{},]')
_LIBRARY_FRAME = re.compile(r"(site|dist)-packages[/\\]|(^|/)(jax/_src|triton/language)/")
_PLAIN_WIDTHS = {"index": 64, "tf32": 32}
_MOST_HOPS = 4


def split_commas(text: str) -> list[str]:
    """Splits at the commas that no bracket or string encloses."""
    parts, depth, start = [], 0, 0
    for token in _BRACKET_OR_COMMA.finditer(text):
        if token[0] == "," and not depth:
            parts.append(text[start : token.start()].strip())
            start = token.end()
        depth += (token[0] in "<([{") - (token[0] in (">", ")", "]", "}"))
    return [*parts, text[start:].strip()] if text.strip() else []


@dataclass(frozen=True, slots=True, eq=False)
class Type:
    """`memref<8x?xf32, 3>` has kind "memref", shape (8, DYNAMIC), element "f32", parameters ("3",).

    A type with no shape has the kind "scalar", and is its own element.
    """

    text: str
    kind: str
    shape: tuple[int, ...]
    element: str
    parameters: tuple[str, ...]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Type) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __str__(self) -> str:
        """As an author would say it: `64x128 f32`."""
        return f"{'x'.join(map(str, self.shape))} {self.element}".strip()

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def bits(self) -> int:
        return element_bits(self.element)


@lru_cache(1 << 10)
def element_bits(element: str) -> int:
    """Pointers and other opaque elements count as 64 bits."""
    number = re.match(r"(?:[su]?i|b?f)(\d+)", element)
    return int(number[1]) if number else _PLAIN_WIDTHS.get(element, 64)


@lru_cache(1 << 12)
def parse_type(text: str) -> Type:
    shaped = _SHAPED.fullmatch(text)
    if shaped is None or shaped[1] not in _SHAPED_KINDS:
        return Type(text, "scalar", (), text, ())
    shape = tuple(DYNAMIC if n == "?" else int(n) for n in shaped[2].split("x")[:-1])
    element, *parameters = split_commas(shaped[3])
    return Type(text, shaped[1], shape, element, tuple(parameters))


@dataclass(slots=True, eq=False, repr=False)
class Value:
    id: int
    type: Type
    owner: "Op"
    """The op that it is a result of or, for a block's argument, the op that holds the block."""
    position: int
    is_argument: bool
    uses: list[tuple["Op", int]]
    """Each op that takes it, with the position among that op's operands."""

    def __repr__(self) -> str:
        return f"<value {self.id}: {self.type.text}>"


@dataclass(slots=True, eq=False)
class Block:
    arguments: tuple[Value, ...]
    ops: list["Op"]


@dataclass(slots=True, eq=False, repr=False)
class Op:
    index: int
    """The position in a pre-order walk, in which the module itself is 0."""
    name: str
    parent: "Op | None"
    attributes: Mapping[str, str]
    """Attributes and properties, as MLIR prints them."""
    locator: Locator
    operands: tuple[Value, ...] = ()
    results: tuple[Value, ...] = ()
    regions: Sequence[Sequence[Block]] = ()

    def __repr__(self) -> str:
        return f"<op {self.index}: {self.name}>"

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only

    @property
    def frames(self) -> tuple[Location, ...]:
        """The source locations that led to this op, innermost first."""
        return self.locator.frames(self.index)

    @property
    def user_frames(self) -> tuple[Location, ...]:
        return tuple(frame for frame in self.frames if not _LIBRARY_FRAME.search(frame.file))

    @property
    def location(self) -> Location | None:
        """The innermost frame that is the user's, or failing that the innermost."""
        return next(iter(self.user_frames or self.frames), None)

    @property
    def nearest_location(self) -> Location | None:
        """Its own or, for an op at `loc(unknown)`, where its result is first used."""
        op, location = self, self.location
        for _ in range(_MOST_HOPS):
            users = [user for result in op.results for user, _ in result.uses]
            location = location or next(filter(None, (user.location for user in users)), None)
            if location or not users:
                break
            op = users[0]
        return location

    def ancestors(self) -> Iterator["Op"]:
        op = self.parent
        while op is not None:
            yield op
            op = op.parent

    @property
    def siblings(self) -> list["Op"]:
        """The ops of its block, itself among them."""
        blocks = (
            (block for region in self.parent.regions for block in region) if self.parent else ()
        )
        return next((block.ops for block in blocks if self in block.ops), [self])

    @property
    def following(self) -> "Op":
        """The next op of its block. A terminator has none."""
        block = self.siblings
        return block[block.index(self) + 1]

    def descendants(self) -> Iterator["Op"]:
        for op in (op for region in self.regions for block in region for op in block.ops):
            yield op
            yield from op.descendants()

    @property
    def end(self) -> int:
        """The index of the last op inside it or, with none, its own."""
        lasts = [block.ops[-1] for region in self.regions for block in region if block.ops]
        return lasts[-1].end if lasts else self.index

    def integer(self, name: str) -> int:
        """Reads `3 : i32`, or a Boolean as 0 or 1."""
        text = self.attributes[name].partition(" ")[0]
        return int(text == "true") if text in ("true", "false") else int(text)

    def integers(self, name: str) -> tuple[int, ...]:
        """Reads `array<i64: 1, 2>` or `[1 : i32, 2 : i32]`."""
        return _integers(self.attributes[name])

    def flag(self, name: str) -> bool:
        """Whether a unit or Boolean attribute is there and not false."""
        return self.attributes.get(name, "false") != "false"

    def segments(self) -> list[tuple[Value, ...]]:
        """The operands, grouped by `operandSegmentSizes`."""
        operands = iter(self.operands)
        return [
            tuple(next(operands) for _ in range(n)) for n in self.integers("operandSegmentSizes")
        ]


@lru_cache(1 << 12)
def _integers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"(?<!\w)-?\d+", text)))


@dataclass(frozen=True, slots=True)
class Graph:
    ops: Sequence[Op]
    """In pre-order: `ops[0]` is the module."""
    values: Sequence[Value]
