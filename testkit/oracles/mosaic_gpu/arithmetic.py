"""Ops that stay within a thread's registers."""

import math
import operator

import numpy as np
from jax._src.lib.mlir import ir

from .machine import runs
from .values import dtype_of, maximum, minimum, reinterpreted, shape_of, uniform, unsigned

_SIGNED = {
    "arith.addi arith.addf llvm.add": np.add,
    "arith.subi arith.subf": np.subtract,
    "arith.muli arith.mulf llvm.mul": np.multiply,
    "arith.divf": np.divide,
    "arith.divsi": lambda a, b: (a - np.fmod(a, b)) // b,
    "arith.remsi": np.fmod,
    "arith.negf": np.negative,
    "arith.maxsi": np.maximum,
    "arith.minsi": np.minimum,
    "arith.maximumf": maximum,
    "arith.minimumf": minimum,
    "arith.andi llvm.and": np.bitwise_and,
    "arith.ori llvm.or": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
    "arith.shli": np.left_shift,
    "arith.shrsi": np.right_shift,
    "math.absf math.absi": np.abs,
    "math.erf": np.vectorize(math.erf),
    "math.exp": np.exp,
    "math.exp2": np.exp2,
    "math.log": np.log,
    "math.log2": np.log2,
    "math.roundeven": np.rint,
    "math.rsqrt": lambda x: 1 / np.sqrt(x),
    "math.sqrt": np.sqrt,
    "math.tanh": np.tanh,
    "math.sin": np.sin,
    "math.cos": np.cos,
    "arith.extf arith.truncf arith.extsi arith.trunci arith.sitofp arith.fptosi": np.asarray,
    "arith.index_cast llvm.ptrtoint llvm.inttoptr llvm.addrspacecast": np.asarray,
}
_UNSIGNED = {
    "arith.divui": np.floor_divide,
    "arith.remui": np.remainder,
    "arith.maxui": np.maximum,
    "arith.minui": np.minimum,
    "arith.shrui llvm.lshr": np.right_shift,
    "arith.extui arith.uitofp arith.index_castui": np.asarray,
}
_ORDERS = (operator.lt, operator.le, operator.gt, operator.ge)


def _elementwise(function, read):
    return lambda _, op, *xs: function(*map(read, xs)).astype(dtype_of(op.result.type))


for _table, _read in ((_SIGNED, np.asarray), (_UNSIGNED, unsigned)):
    for _names, _function in _table.items():
        runs(*_names.split())(_elementwise(_function, _read))


@runs("arith.constant", "llvm.mlir.constant")
def constant(machine, op):
    value, type = op.attributes["value"], op.result.type
    if isinstance(value, ir.DenseElementsAttr):
        value = value.get_splat_value()
    return np.full(shape_of(type), np.array(value.value).astype(dtype_of(type)))


@runs("llvm.mlir.undef")
def undefined(machine, op):
    type = op.result.type
    if str(type).startswith("!llvm.struct"):
        return {}
    return np.full(shape_of(type), -1).astype(dtype_of(type))


@runs("arith.cmpi")
def compare_integers(machine, op, *pair):
    predicate = op.attributes["predicate"].value
    compare = (operator.eq, operator.ne, *_ORDERS, *_ORDERS)[predicate]
    return compare(*(map(unsigned, pair) if predicate >= 6 else pair))


@runs("arith.cmpf")
def compare_floats(machine, op, a, b):
    """Predicates 1 to 6 are false of a NaN, and 8 to 13 true."""
    predicate, neither_nan = op.attributes["predicate"].value, (a == a) & (b == b)
    holds = [False, a == b, a > b, a >= b, a < b, a <= b, a != b, True]
    return holds[predicate] & neither_nan if predicate <= 7 else holds[predicate % 7] | ~neither_nan


@runs("arith.select")
def select(machine, op, condition, a, b):
    return np.where(condition.T, a.T, b.T).T


@runs("arith.bitcast", "llvm.bitcast", "vector.bitcast")
def bitcast(machine, op, value):
    return reinterpreted(value, op.result.type)


@runs("vector.broadcast")
def broadcast(machine, op, value):
    return np.broadcast_to(value.reshape(len(value), -1), shape_of(op.result.type))


@runs("vector.extract", "llvm.extractelement")
def extract(machine, op, vector, index=None):
    return vector[:, op.attributes["static_position"][0] if index is None else uniform(index)]


def _inserted(vector, index, element):
    vector = vector.copy()
    vector[:, index] = element
    return vector


@runs("vector.insert")
def insert(machine, op, element, vector):
    return _inserted(vector, op.attributes["static_position"][0], element)


@runs("llvm.insertelement")
def insert_element(machine, op, vector, element, index):
    return _inserted(vector, uniform(index), element)


@runs("vector.extract_strided_slice")
def extract_slice(machine, op, vector):
    start, size = (op.attributes[name][0].value for name in ("offsets", "sizes"))
    return vector[:, start : start + size]


@runs("vector.shuffle")
def shuffle(machine, op, *vectors):
    return np.hstack(vectors)[:, list(op.attributes["mask"])]


@runs("llvm.insertvalue")
def insert_field(machine, op, struct, value):
    return {**struct, tuple(op.attributes["position"]): value}


@runs("llvm.extractvalue")
def extract_field(machine, op, struct):
    return struct[tuple(op.attributes["position"])]
