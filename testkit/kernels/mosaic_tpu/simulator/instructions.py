"""What each op computes. A register is 8x128, or 8x128xP with P elements packed in a word."""

import re

import numpy as np

from .memory import DTYPES, POISON, Buffer

INSTRUCTIONS = {}


def instruction(*names):
    def register(function):
        INSTRUCTIONS.update(dict.fromkeys(names, function))
        return function

    return register


def dtype(op):
    return DTYPES[op.results[0].type.element]


def words(register):
    return np.ascontiguousarray(register).view(np.uint32).reshape(8, 128)


def from_words(bits, kind):
    return np.ascontiguousarray(bits).view(DTYPES[kind.element]).reshape(kind.shape)


def rows(register):
    """Packed elements as the consecutive rows that they stand for."""
    return register.reshape(8, 128, -1).transpose(0, 2, 1).reshape(-1, 128)


def from_rows(array, kind):
    return array.reshape(8, -1, 128).transpose(0, 2, 1).reshape(kind.shape)


def _unsigned(function):
    def apply(left, right):
        kind = left.dtype.str.replace("i", "u")
        return function(left.view(kind), right.view(kind)).view(left.dtype)

    return apply


_POINTWISE = {
    np.add: "arith.addf arith.addi",
    np.subtract: "arith.subf arith.subi",
    np.multiply: "arith.mulf arith.muli",
    np.divide: "arith.divf",
    np.maximum: "arith.maximumf arith.maxsi",
    np.minimum: "arith.minimumf arith.minsi",
    np.negative: "arith.negf",
    np.bitwise_and: "arith.andi",
    np.bitwise_or: "arith.ori",
    np.bitwise_xor: "arith.xori",
    np.left_shift: "arith.shli",
    np.right_shift: "arith.shrsi",
    _unsigned(np.right_shift): "arith.shrui",
    np.abs: "math.absf",
    np.exp: "math.exp",
    np.log: "math.log",
    np.sqrt: "math.sqrt",
    np.tanh: "math.tanh",
    np.rint: "math.roundeven",
    (lambda x: 1 / np.sqrt(x)): "math.rsqrt",
    (lambda x: 1 / (1 + np.exp(-x))): "tpu.logistic",
    np.asarray: "arith.extui arith.index_cast tpu.assume_multiple tpu.sitofp tpu.fptosi",
}
for _function, _names in _POINTWISE.items():
    instruction(*_names.split())(lambda op, *xs, f=_function: np.asarray(f(*xs)).astype(dtype(op)))

_INTEGER_ORDERS = [np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal]
_FLOAT_ORDERS = {1: np.equal, 2: np.greater, 3: np.greater_equal, 4: np.less, 5: np.less_equal}
_REDUCTIONS = {"sum": np.sum, "max": np.max, "min": np.min, "arg_max": np.argmax}


@instruction("arith.cmpi")
def _(op, left, right):
    return _INTEGER_ORDERS[op.integer("predicate")](left, right)


@instruction("arith.cmpf")
def _(op, left, right):
    return _FLOAT_ORDERS[op.integer("predicate")](left, right)


@instruction("arith.select")
def _(op, mask, yes, no):
    return np.where(mask.reshape(mask.shape + (1,) * (yes.ndim - mask.ndim)), yes, no)


@instruction("arith.constant")
def _(op):
    literal = re.match(r"(?:dense<)?([^ >]+)", op.attributes["value"])[1]
    kind, shape = np.dtype(dtype(op)), op.result.type.shape
    if literal.startswith("0x"):
        return np.full(shape, int(literal, 16), f"u{kind.itemsize}").view(kind)
    return np.full(shape, literal == "true" if kind == np.bool_ else float(literal)).astype(kind)


@instruction("arith.bitcast", "tpu.bitcast_vreg")
def _(op, register):
    return from_words(words(register), op.result.type)


@instruction("vector.broadcast")
def _(op, scalar):
    return np.broadcast_to(scalar, op.result.type.shape)


@instruction("tpu.iota")
def _(op):
    shape, axes = op.result.type.shape, list(op.integers("dimensions"))
    return np.ravel_multi_index(np.indices(shape)[axes], [shape[a] for a in axes]).astype(dtype(op))


@instruction("tpu.create_mask")
def _(op, top, left, bottom, right):
    mask = np.zeros(op.result.type.shape, bool)
    mask[top:bottom, left:right] = True
    return mask


@instruction("tpu.create_subelement_mask")
def _(op):
    start, end, kind = op.integer("from"), op.integer("to"), op.result.type
    row = np.arange(kind.size // 128)[:, None].repeat(128, 1)
    inside = (row >= min(start, end)) & (row < max(start, end))
    return from_rows(inside if start <= end else ~inside, kind)


@instruction("tpu.mask_cast")
def _(op, mask):
    parts, packing = mask.reshape(8, 128, -1), op.result.type.size // 1024
    chosen = np.arange(packing) * parts.shape[2] // packing
    return parts[:, :, chosen].reshape(op.result.type.shape)


@instruction("tpu.dynamic_rotate")
def _(op, register, amount):
    assert "stride" not in op.attributes
    return np.roll(register, int(amount), op.integer("dimension"))


@instruction("tpu.gather")
def _(op, register):
    return np.take(register, op.integers("indices"), op.integer("dimension"))


@instruction("tpu.dynamic_gather")
def _(op, register, indices):
    [axis] = op.integers("dimensions")
    return np.take_along_axis(register, indices % register.shape[axis], axis)


@instruction("tpu.sublane_shuffle")
def _(op, left, right):
    return np.concatenate([left, right])[list(op.integers("pattern"))]


@instruction("tpu.broadcast_in_sublanes")
def _(op, register):
    source = rows(register)
    row = np.arange(len(source))
    column = source[row, (op.integer("lane") + row) % 128]
    return from_rows(column[:, None].repeat(128, 1), op.result.type)


@instruction("tpu.all_reduce")
def _(op, register):
    reduce = _REDUCTIONS[re.search(r"<(\w+)>", op.attributes["kind"])[1]]
    result = reduce(register, op.integer("dim"), keepdims=True).astype(dtype(op))
    return np.broadcast_to(result, register.shape)


def _part(op, parts, index, count):
    """Which of a packed register's rows make up one unpacked register."""
    if "interleaved" in op.attributes.get("pack_format", ""):
        return slice(index, None, parts)
    return slice(index * count, (index + 1) * count)


@instruction("tpu.pack_subelements", "tpu.pack_vmsk")
def _(op, *sources):
    kind = op.result.type
    packed = np.full((kind.size // 128, 128), np.nan if "f" in kind.element else -1, dtype(op))
    for position, source in zip(op.integers("positions"), map(rows, sources), strict=True):
        packed[_part(op, len(packed) // len(source), position, len(source))] = source
    return from_rows(packed, kind)


@instruction("tpu.unpack_subelements")
def _(op, register):
    source, count = rows(register), op.result.type.size // 128
    part = source[_part(op, len(source) // count, op.integer("index"), count)].astype(dtype(op))
    if op.attributes.get("integer_extended") == "false":
        # The element stays at the low end of its new word, and the other bits are undefined.
        part = part | (-1 << op.operands[0].type.bits)
    return from_rows(part, op.result.type)


@instruction("tpu.roll_vectors")
def _(op, *registers):
    *leading, height, width = op.result.type.shape
    tiles = np.stack([rows(register) for register in registers])
    tall, across = tiles.shape[1], -(-width // 128)
    grid = tiles.reshape(*leading, -1, across, tall, 128).swapaxes(-2, -3)
    return grid.reshape(*leading, -1, across * 128)[..., :height, :width]


@instruction("tpu.unroll_vectors")
def _(op, array):
    kind = op.results[0].type
    tall = kind.size // 128
    padded = np.pad(array, [(0, -array.shape[0] % tall), (0, -array.shape[1] % 128)])
    tiles = padded.reshape(-1, tall, padded.shape[1] // 128, 128).swapaxes(1, 2)
    return [from_rows(tile, kind) for tile in tiles.reshape(-1, tall, 128)]


@instruction("tpu.transpose")
def _(op, array):
    return array.transpose(op.integers("permutation"))


@instruction("tpu.matmul")
def _(op, left, right, accumulator):
    axes = re.findall(r"\[(\d)\]", op.attributes["dimension_numbers"])[:2]
    product = np.tensordot(np.float32(left), np.float32(right), [int(axis) for axis in axes])
    return accumulator + product


@instruction("memref.alloca", "tpu.internal_scratch")
def _(op):
    return Buffer.allocate(op.result.type)


@instruction("tpu.reinterpret_cast", "tpu.memref_bitcast", "tpu.memref_reshape")
@instruction("tpu.memref_slice", "tpu.memref_squeeze")
def _(op, buffer, *start):
    return buffer.view(op.result.type, start)


@instruction("memref.load")
def _(op, buffer, *index):
    return np.asarray(buffer.read()[index])


@instruction("tpu.enqueue_dma")
def _(op, source, target, semaphore):
    target.write(source.read())


@instruction("tpu.wait_dma2", "tpu.prng_set_seed_32")
def _(op, *_):
    pass


def _sublanes(op, buffer, index):
    enabled = np.array(
        [x == "true" for x in re.findall("true|false", op.attributes["sublane_mask"])]
    )
    if "sublane_offsets" in op.attributes:
        steps = np.array(op.integers("sublane_offsets"))
    else:
        steps = np.arange(8) * (
            op.integer("sublane_stride") if "sublane_stride" in op.attributes else 1
        )
    return enabled, (buffer.sublane(index) + steps)[enabled]


@instruction("tpu.load", "tpu.shuffled_load")
def _(op, buffer, *index):
    enabled, addresses = _sublanes(op, buffer, index)
    register = np.full((8, 128), POISON, np.uint32)
    register[enabled] = buffer.words[addresses]
    return from_words(register, op.result.type)


@instruction("tpu.store", "tpu.shuffled_store")
def _(op, register, buffer, *rest):
    rank = len(buffer.kind.shape)
    enabled, addresses = _sublanes(op, buffer, rest[:rank])
    bits = np.full((8, 128), POISON, np.uint32)
    for mask in rest[rank:]:
        bits = words(-mask.astype(f"i{4 * 1024 // mask.size}"))
    old, new = buffer.words[addresses], words(register)[enabled]
    buffer.words[addresses] = new & bits[enabled] | old & ~bits[enabled]
