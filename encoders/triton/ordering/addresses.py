"""Proves that two accesses can meet only element for element.

An address is read as a sum: a constant step along each axis, and terms that are the same for all
elements. What does not fit that form is not proved.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from functools import cache
from math import inf
from typing import NamedTuple

from ...ir.control import LOOPS, known_trips
from ...ir.graph import Op, Value
from ..indices.values import constant_integer, is_integral, is_pointer, pointee_bits
from ..model import GlobalAccess


class _Axis(NamedTuple):
    """An element's position along an axis of its tensor, counted from the last."""

    number: int


class _Trip(NamedTuple):
    loop: Op


class _Uniform(NamedTuple):
    """The same for all elements, and new on each trip of `loops`."""

    number: int
    loops: frozenset[Op]
    is_array: bool


type _Term = _Axis | _Trip | _Uniform | None
"""None stands for 1."""
type _Sum = frozenset[tuple[_Term, int]]

_SAME_VALUES = ("arith.extsi", "tt.splat", "tt.broadcast", "ttg.convert_layout")
_BELOW = 2
"""arith.cmpi's slt."""


def _sum(*parts: tuple[_Sum, int]) -> _Sum:
    total: Counter[_Term] = Counter()
    for terms, scale in parts:
        for term, factor in terms:
            total[term] += factor * scale
    return frozenset((term, factor) for term, factor in total.items() if factor)


def _single(term: _Term, factor: int = 1) -> _Sum:
    return frozenset([(term, factor)] if factor else [])


def _number(terms: _Sum) -> int | None:
    return sum(f for _, f in terms) if all(term is None for term, _ in terms) else None


def _loops(terms: _Sum) -> frozenset[Op]:
    varying = [t.loops for t, _ in terms if isinstance(t, _Uniform)]
    return frozenset(t.loop for t, _ in terms if isinstance(t, _Trip)).union(*varying)


class Addresses:
    def __init__(self, values: list[Value]) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._sums: dict[Value, _Sum | None] = {}
        for value in values:
            if is_integral(value):
                found = self._computed(value)
                if found is None and value.type.size == 1:
                    loops = [
                        op for op in (value.owner, *value.owner.ancestors()) if op.name in LOOPS
                    ]
                    is_array = value.owner.name == "tt.func" and is_pointer(value)
                    found = self._uniform(value, frozenset(loops), is_array)
                self._sums[value] = found
        self._is_one_to_one = cache(self._tells_elements_apart)

    def _uniform(self, meaning: Hashable, loops: frozenset[Op], is_array: bool = False) -> _Sum:
        number = self._numbers.setdefault(meaning, len(self._numbers))
        return _single(_Uniform(number, loops, is_array))

    def _computed(self, value: Value) -> _Sum | None:
        op = value.owner
        if value.is_argument:
            return self._counter(op) if op.name == "scf.for" and not value.position else None
        if op.name == "arith.constant":
            number = constant_integer(op)
            return None if number is None else _single(None, number)
        if op.name == "tt.make_range":
            steps = _single(_Axis(0), int(value.type.size > 1))
            return steps | _single(None, op.integer("start"))
        operands = [known for v in op.operands if (known := self._sums.get(v)) is not None]
        if not operands or len(operands) < len(op.operands):
            return None
        if op.name in _SAME_VALUES:
            return operands[0]
        if op.name == "tt.expand_dims":
            new = len(value.type.shape) - 1 - op.integer("axis")
            return frozenset(
                (_Axis(t.number + 1) if isinstance(t, _Axis) and t.number >= new else t, factor)
                for t, factor in operands[0]
            )
        if op.name in ("arith.addi", "arith.subi", "tt.addptr"):
            return _sum((operands[0], 1), (operands[1], -1 if op.name == "arith.subi" else 1))
        for terms, other in (operands, operands[::-1]) if op.name == "arith.muli" else ():
            if (scale := _number(other)) is not None:
                return _sum((terms, scale))
        uniform = not any(isinstance(term, _Axis) for terms in operands for term, _ in terms)
        if uniform and op.name.startswith("arith.") and len(op.results) == 1:
            # Triton computes one index again in each layout, so a term goes by its meaning.
            types = [v.type.element for v in (value, *op.operands)]
            meaning = op.name, op.attributes.get("predicate"), *types, *operands
            return self._uniform(meaning, frozenset().union(*map(_loops, operands)))
        return None

    def _counter(self, loop: Op) -> _Sum | None:
        start, _, step = map(self._sums.get, loop.operands[:3])
        if start is None or step is None or (size := _number(step)) is None:
            return None
        return _sum((start, 1), (_single(_Trip(loop)), size))

    def _of(self, access: GlobalAccess) -> _Sum | None:
        parts = [self._sums.get(v) for v in dict.fromkeys([access.pointer, access.addresses])]
        known = [(part, 1) for part in parts if part is not None]
        return _sum(*known) if len(known) == len(parts) else None

    def _bounds(self, mask: Value | None) -> Iterator[tuple[_Sum, int]]:
        """Each sum that the mask keeps below a number."""
        pending, seen = [mask] if mask else [], set()
        while pending:
            if (mask := pending.pop()).is_argument or mask in seen:
                continue
            seen.add(mask)
            if (op := mask.owner).name in (*_SAME_VALUES, "arith.andi"):
                pending += op.operands
            elif op.name == "arith.cmpi" and op.integer("predicate") == _BELOW:
                index, limit = map(self._sums.get, op.operands)
                if index and limit and (number := _number(limit)) is not None:
                    yield index, number

    def _tells_elements_apart(
        self,
        terms: _Sum,
        shape: tuple[int, ...],
        bounds: frozenset[tuple[_Sum, int]],
        loop: Op | None,
    ) -> bool:
        """Whether each step is longer than all shorter steps can reach together."""
        steps: list[tuple[int, float, _Term]] = []
        for term, factor in terms:
            if isinstance(term, _Axis):
                steps.append((factor, shape[~term.number], term))
            elif isinstance(term, _Trip) and loop in (term.loop, *term.loop.ancestors()):
                steps.append((factor, known_trips(term.loop) or inf, term))
            elif isinstance(term, _Uniform) and loop in term.loops:
                return False
        if sum(isinstance(term, _Axis) for *_, term in steps) < sum(size > 1 for size in shape):
            return False
        reach, so_far = 0.0, frozenset[tuple[_Term, int]]()
        for factor, count, term in sorted(steps, key=lambda step: step[:2]):
            if factor <= reach:
                return False
            reach, so_far = reach + factor * (count - 1), so_far | _single(term, factor)
            reach = min([reach, *[limit - 1 for index, limit in bounds if index == so_far]])
        return True

    def share_an_array(self, first: GlobalAccess, second: GlobalAccess) -> bool:
        return self._arrays(first) == self._arrays(second)

    def _arrays(self, access: GlobalAccess) -> _Sum:
        return frozenset(
            (t, f) for t, f in self._of(access) or () if isinstance(t, _Uniform) and t.is_array
        )

    def meet_in_place(self, first: GlobalAccess, second: GlobalAccess, loop: Op | None) -> bool:
        """Whether an element of one has the address of no other element of the other, if their
        arrays are one. With a `loop`, they may be on different trips of it."""
        mine, theirs, shape = self._of(first), self._of(second), first.addresses.type.shape
        if mine is None or theirs is None or shape != second.addresses.type.shape:
            return False
        if pointee_bits(first.pointer) != pointee_bits(second.pointer):
            return False
        if mine - self._arrays(first) != theirs - self._arrays(second):
            return False
        bounds = frozenset(self._bounds(first.mask)).intersection(self._bounds(second.mask))
        return self._is_one_to_one(mine, shape, bounds, loop)
