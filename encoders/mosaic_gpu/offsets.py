"""What is known about dynamic indices, and about where a view starts in its buffer."""

from collections.abc import Iterator
from math import gcd, lcm
from typing import NamedTuple

from ..ir.graph import Op, Value
from .launch import is_only_block
from .refs import DYNAMIC_OFFSET, ref_of

_DEPTH = 11
"""As far as JAX's lowering looks."""
_EITHER = ("arith.select", "arith.maxsi", "arith.minsi", "arith.maxui", "arith.minui")
_SIGNS = {"arith.addi": 1, "arith.subi": -1}
_VIEWS = (
    "memref.cast",
    "memref.transpose",
    "memref.expand_shape",
    "memref.collapse_shape",
    "mosaic_gpu.with_transforms",
    "mosaic_gpu.get_cluster_ref",
)


class Congruence(NamedTuple):
    """The integers `rest + k * step`. A step of 0 is a constant."""

    rest: int
    step: int

    @property
    def multiple(self) -> int:
        return gcd(self.rest, self.step)

    def plus(self, other: "Congruence") -> "Congruence":
        return Congruence(self.rest + other.rest, gcd(self.step, other.step))

    def times(self, other: "Congruence") -> "Congruence":
        step = gcd(self.step * other.step, self.step * other.rest, self.rest * other.step)
        return Congruence(self.rest * other.rest, step)

    def modulo(self, period: int) -> "Congruence":
        step = gcd(self.step, period)
        return Congruence(self.rest % step, step)


ZERO, UNKNOWN = Congruence(0, 0), Congruence(0, 1)


class Start(NamedTuple):
    """A view's first element in the untiled buffer: along the unit-stride axis, and the rest."""

    minor: Congruence
    major: Congruence


ORIGIN = Start(ZERO, ZERO)


def _outside(value: Value) -> Value:
    """A warp_map's arguments are its operands."""
    while value.is_argument and value.owner.name == "mosaic_gpu.warp_map":
        value = value.owner.operands[value.position]
    return value


def _two_power(multiple: int) -> int:
    return multiple & -multiple


class Offsets:
    def __init__(self) -> None:
        self._congruences: dict[tuple[Value, bool, int], Congruence] = {}
        self._cuts: dict[Op, tuple[int, ...]] = {}
        self._starts: dict[Value, Start] = {}

    def congruence(
        self, value: Value | int, as_jax: bool = False, depth: int = _DEPTH
    ) -> Congruence:
        """With `as_jax`, only the multiples that the lowering can prove too."""
        if isinstance(value, int):
            return Congruence(value, 0)
        key = _outside(value), as_jax, depth
        if key not in self._congruences:
            is_integer = depth and key[0].type.kind == "scalar"
            self._congruences[key] = self._derive(*key) if is_integer else UNKNOWN
        return self._congruences[key]

    def _derive(self, value: Value, as_jax: bool, depth: int) -> Congruence:
        op, name = value.owner, value.owner.name

        def operand(position: int) -> Congruence:
            return self.congruence(op.operands[position], as_jax, depth - 1)

        if value.is_argument:
            if name == "scf.for" and value.position == 0 and not as_jax:
                return operand(0).plus(Congruence(0, operand(2).multiple))
            return UNKNOWN
        if name == "arith.constant":
            return Congruence(op.integer("value"), 0)
        if name == "gpu.block_id" and not as_jax and is_only_block(op):
            return ZERO
        if name == "arith.shli" and not as_jax:
            shift = operand(1)
            is_known = shift.step == 0 and 0 <= shift.rest < value.type.bits
            return operand(0).times(Congruence(1 << shift.rest, 0) if is_known else UNKNOWN)
        # The lowering has erased a promise by the time that it looks for one.
        if name == "arith.index_cast" or (as_jax and name == "mosaic_gpu.assume_multiple"):
            return operand(0)
        if name == "mosaic_gpu.assume_multiple":
            return Congruence(0, lcm(op.integer("multiple"), operand(0).multiple))
        if name == "arith.trunci":
            return Congruence(0, _two_power(operand(0).multiple))
        if name == "arith.andi":
            return Congruence(0, _two_power(lcm(operand(0).multiple, operand(1).multiple)))
        if name == "arith.muli":
            left, right = operand(0), operand(1)
            return (
                Congruence(0, lcm(left.multiple, right.multiple)) if as_jax else left.times(right)
            )
        if name in _SIGNS and not as_jax:
            return operand(0).plus(operand(1).times(Congruence(_SIGNS[name], 0)))
        if name in (*_EITHER, *_SIGNS, "arith.remsi", "arith.remui"):
            return Congruence(0, gcd(operand(-1).multiple, operand(-2).multiple))
        return UNKNOWN

    def cuts(self, op: Op) -> tuple[int, ...]:
        """For each axis of a subview or a copy, what both of its edges are multiples of."""
        if op not in self._cuts:
            self._cuts[op] = tuple(
                gcd(size, self.congruence(offset).multiple) for size, offset in _extents(op)
            )
        return self._cuts[op]

    def start(self, ref: Value) -> Start:
        ref = _outside(ref)
        chain = []
        while ref not in self._starts and not ref.is_argument:
            if ref.owner.name != "memref.subview" and ref.owner.name not in _VIEWS:
                break
            chain.append(ref)
            ref = _outside(ref.owner.operands[0])
        dynamic = any("offset: ?" in parameter for parameter in ref.type.parameters)
        start = self._starts.get(ref, Start(ZERO, UNKNOWN) if dynamic else ORIGIN)
        for view in reversed(chain):
            if view.owner.name == "memref.subview":
                start = self._moved(start, view.owner)
            self._starts[view] = start
        return start

    def _moved(self, start: Start, subview: Op) -> Start:
        minor, major = start
        strides = ref_of(subview.operands[0].type).strides
        for offset, stride in zip(subview_offsets(subview), strides, strict=True):
            if stride == 1:
                minor = minor.plus(self.congruence(offset))
            else:
                major = major.plus(self.congruence(offset).times(Congruence(stride, 0)))
        return Start(minor, major)


def _extents(op: Op) -> Iterator[tuple[int, Value | int]]:
    if op.name == "memref.subview":
        sizes, whole = op.integers("static_sizes"), op.operands[0].type.shape
        for size, limit, offset in zip(sizes, whole, subview_offsets(op), strict=True):
            yield gcd(size, limit) if size >= 0 else 1, offset
        return
    indices = op.segments()[3 if op.name == "mosaic_gpu.async_load" else 2]
    for length, index in zip(op.integers("slice_lengths"), indices, strict=True):
        if length != -1:  # An indexed axis is not in the buffer, and a gather starts anywhere.
            yield length, 0 if index.type.kind == "vector" else index


def subview_offsets(subview: Op) -> list[Value | int]:
    dynamic = iter(subview.operands[1:])
    return [next(dynamic) if n == DYNAMIC_OFFSET else n for n in subview.integers("static_offsets")]
