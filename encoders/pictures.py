"""What each compiler's `pictures` module says of its layouts, so that they can be drawn.

An element is named by its row-major index.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from importlib import import_module
from typing import NamedTuple, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from ..solver.layouts import gf2
from ..solver.layouts.banks import BankModel
from ..solver.layouts.linear import LANE, REGISTER, LinearLayout
from ..solver.problem import Variable
from .dialects import Dialect
from .encoding import Encoding
from .ir.graph import Op, Type, Value

type Integers = NDArray[np.int64]


class Level(NamedTuple):
    """One coordinate of a holder, such as its lane: `values` has it for each element."""

    name: str
    size: int
    values: Integers


class Holders(NamedTuple):
    """One holder of each element. XOR any of `copies` into its levels to get the others."""

    levels: Sequence[Level]
    copies: Sequence[Sequence[int]] = ()


class Transfer(NamedTuple):
    """An op that moves a tensor between registers and `buffer`, which may be a view."""

    op: Op
    store: bool
    buffer: Value
    registers: Variable
    memory: Variable


class Memory(NamedTuple):
    """Where a shared buffer's elements lie, in bits from its start."""

    model: BankModel
    bits: int
    plain: Callable[[Integers], Integers]
    """With no swizzle and no padding."""
    placed: Callable[[Integers], Integers]


class Moves(NamedTuple):
    """What the first warp moves. `elements[i, lane]` are those of its i-th instruction."""

    elements: Integers
    matrix: bool = False
    """Each instruction is one 8x8 block of an ldmatrix or stmatrix, which may transpose it."""
    note: str | None = None


class Painter(Protocol):
    """The `pictures` module of a compiler's folder. None stands for nothing to draw."""

    def holders(self, layout: Hashable, type: Type, elements: Integers) -> Holders | None: ...

    def memory(self, encoding: Encoding, layout: Hashable, buffer: Value) -> Memory | None: ...

    def transfers(self, encoding: Encoding) -> Iterable[Transfer]: ...

    def moves(
        self, encoding: Encoding, transfer: Transfer, registers: Hashable, memory: Hashable
    ) -> Moves | None: ...


def painter(dialect: Dialect) -> Painter:
    return cast(Painter, import_module(f"{__package__}.{dialect}.pictures"))


def images(columns: Sequence[int], points: Integers) -> Integers:
    """A linear map over GF(2), of many points at once."""
    found = np.zeros_like(points)
    for bit, column in enumerate(columns):
        found ^= (points >> bit & 1) * column
    return found


def linear_moves(layout: LinearLayout, memory: Memory, length: int) -> Integers:
    """The `elements` of Moves, for vectors of `length` that lie together in memory."""
    own = layout.compact().columns(REGISTER)
    at = dict(zip(memory.placed(np.array(own, np.int64)) // memory.bits, own, strict=True))
    vector = [at.get(1 << bit, 0) for bit in range(gf2.log2(length))]
    # A transposing ldmatrix pairs the first registers, wherever they lie in memory.
    packed = vector if all(vector) else own[: len(vector)]
    starts, lanes, within = (
        np.array(gf2.elements(columns), np.int64)
        for columns in ([c for c in own if c not in packed], layout.columns(LANE), packed)
    )
    return starts[:, None, None] ^ lanes[:, None] ^ within


def bits_of(levels: Sequence[Level], name: str, mask: int) -> list[list[int]]:
    """The `copies` of holders that differ only in some bits of one level."""
    bits = [1 << bit for bit in range(mask.bit_length()) if mask >> bit & 1]
    return [[bit * (level.name == name) for level in levels] for bit in bits]
