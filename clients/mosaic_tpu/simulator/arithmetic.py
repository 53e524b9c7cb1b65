"""Ops that compute, or make, each element by itself. Reductions and the matrix unit too."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np

from ....encoders.ir.graph import Op
from .memory import Array
from .registers import dtype, from_rows, instruction, keyword

type _Function = Callable[..., Array]


def _unsigned(function: _Function) -> _Function:
    return lambda *xs: function(*[x.view(x.dtype.str.replace("i", "u")) for x in xs])


def _quotient(left: Array, right: Array) -> Array:
    return (left - np.fmod(left, right)) // right


_POINTWISE: dict[_Function, str] = {
    np.add: "arith.addf arith.addi",
    np.subtract: "arith.subf arith.subi",
    np.multiply: "arith.mulf arith.muli",
    np.divide: "arith.divf",
    _quotient: "arith.divsi",
    np.fmod: "arith.remsi arith.remf",
    _unsigned(np.floor_divide): "arith.divui",
    _unsigned(np.remainder): "arith.remui",
    np.maximum: "arith.maximumf arith.maxsi",
    np.minimum: "arith.minimumf arith.minsi",
    _unsigned(np.maximum): "arith.maxui",
    _unsigned(np.minimum): "arith.minui",
    np.negative: "arith.negf",
    np.bitwise_and: "arith.andi",
    np.bitwise_or: "arith.ori",
    np.bitwise_xor: "arith.xori",
    np.left_shift: "arith.shli",
    np.right_shift: "arith.shrsi",
    _unsigned(np.right_shift): "arith.shrui",
    np.abs: "math.absf math.absi",
    np.exp: "math.exp",
    np.exp2: "math.exp2",
    np.log: "math.log",
    np.log1p: "math.log1p",
    np.sin: "math.sin",
    np.cos: "math.cos",
    np.sqrt: "math.sqrt",
    np.tanh: "math.tanh",
    np.floor: "math.floor",
    np.ceil: "math.ceil",
    np.trunc: "math.trunc",
    np.rint: "math.roundeven",
    (lambda x: 1 / np.sqrt(x)): "math.rsqrt",
    (lambda x: 1 / (1 + np.exp(-x))): "tpu.logistic",
    _unsigned(np.asarray): "arith.extui arith.index_castui arith.uitofp",
    np.asarray: "arith.index_cast tpu.assume_multiple tpu.sitofp arith.sitofp arith.fptosi",
}
_INTEGER_ORDERS: list[_Function] = [np.less, np.less_equal, np.greater, np.greater_equal]
_INTEGER_ORDERS = [np.equal, np.not_equal, *_INTEGER_ORDERS, *map(_unsigned, _INTEGER_ORDERS)]
_FLOAT_ORDERS: dict[int, _Function] = {
    1: np.equal,
    2: np.greater,
    3: np.greater_equal,
    4: np.less,
    5: np.less_equal,
    6: lambda left, right: (left < right) | (left > right),
    13: np.not_equal,
}
_REDUCTIONS: dict[str, _Function] = {
    "sum": np.sum,
    "max": np.max,
    "min": np.min,
    "arg_max": np.argmax,
    "arg_min": np.argmin,
}


def _pointwise(function: _Function, op: Op, *operands: Array) -> Array:
    return np.asarray(function(*operands)).astype(dtype(op))


for _function, _names in _POINTWISE.items():
    instruction(*_names.split())(partial(_pointwise, _function))


@instruction("tpu.fptosi")
def _to_integer(op: Op, register: Array) -> Array:
    rounds = keyword(op, "rounding_mode") == "to_nearest_even"
    return (np.rint(register) if rounds else register).astype(dtype(op))


@instruction("arith.cmpi", "arith.cmpf")
def _compare(op: Op, left: Array, right: Array) -> Array:
    orders = _INTEGER_ORDERS if op.name == "arith.cmpi" else _FLOAT_ORDERS
    return orders[op.integer("predicate")](left, right)


@instruction("arith.select")
def _select(op: Op, mask: Array, yes: Array, no: Array) -> Array:
    return np.where(mask.reshape(mask.shape + (1,) * (yes.ndim - mask.ndim)), yes, no)


@instruction("arith.constant")
def _constant(op: Op) -> Array:
    literal = re.split("[ >]", op.attributes["value"].removeprefix("dense<"))[0]
    kind, shape = np.dtype(dtype(op)), op.result.type.shape
    if literal.startswith("0x"):
        return np.full(shape, int(literal, 16), f"u{kind.itemsize}").view(kind)
    return np.full(shape, literal == "true" if kind == np.bool_ else float(literal)).astype(kind)


@instruction("vector.broadcast")
def _broadcast(op: Op, scalar: Array) -> Array:
    return np.broadcast_to(scalar, op.result.type.shape)


@instruction("tpu.iota")
def _iota(op: Op) -> Array:
    shape, axes = op.result.type.shape, list(op.integers("dimensions"))
    counted = tuple(np.indices(shape)[axes])
    return np.asarray(np.ravel_multi_index(counted, [shape[a] for a in axes]), dtype(op))


@instruction("tpu.create_mask")
def _mask(op: Op, top: Array, left: Array, bottom: Array, right: Array) -> Array:
    mask = np.zeros(op.result.type.shape, bool)
    mask[top:bottom, left:right] = True
    return mask


@instruction("tpu.create_subelement_mask")
def _subelement_mask(op: Op) -> Array:
    start, end, kind = op.integer("from"), op.integer("to"), op.result.type
    row = np.arange(kind.size // 128)[:, None].repeat(128, 1)
    inside = (row >= min(start, end)) & (row < max(start, end))
    return from_rows(inside if start <= end else ~inside, kind)


@instruction("tpu.all_reduce")
def _reduce(op: Op, register: Array) -> Array:
    result = _REDUCTIONS[keyword(op, "kind")](register, op.integer("dim"), keepdims=True)
    return np.broadcast_to(result.astype(dtype(op)), register.shape)


@instruction("tpu.matmul")
def _matmul(op: Op, left: Array, right: Array, accumulator: Array) -> Array:
    first, second, *_ = map(int, re.findall(r"\[(\d)\]", op.attributes["dimension_numbers"]))
    factors = left.astype(accumulator.dtype), right.astype(accumulator.dtype)
    return accumulator + np.tensordot(*factors, (first, second))
