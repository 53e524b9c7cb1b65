"""Inline assembly. A register holds bits, as unsigned 32-bit integers."""

import re

import ml_dtypes
import numpy as np
from jax._src.lib.mlir import ir

from . import warps
from .machine import runs
from .values import THREADS, as_bytes, bytes_in, maximum, minimum, reinterpreted

_FLOATS = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
}
_ON_FLOATS = {
    "max": maximum,
    "min": minimum,
    "sub": np.subtract,
    "abs": np.abs,
    "ex2": np.exp2,
    "tanh": np.tanh,
}
_ATOMICS = {"add": np.add, "max": np.maximum, "min": np.minimum, "xor": np.bitwise_xor}
_WORDS = {"s32": np.int32, "u32": np.uint32, "b32": np.uint32}
_ATOMIC = re.compile(r"red\.\S+\.relaxed\.\w+\.(\w+)\S*\.(b?[fsub]\d+)(?:x2)? ")
_ORDERING = re.compile(r"fence|mbarrier\.(init|arrive)|prefetch|(commit|wait)_group")
_TENSOR_LOAD = re.compile(r"cp\.async\.bulk\.tensor\.\dd\.shared::cta\.global\.mbarrier")
_WGMMA = re.compile(r"wgmma\.mma_async\.sync\.aligned\.m64n(\d+)k16\.f32\.(b?f16)")


def _word(value):
    data = as_bytes(value)
    return np.pad(data, ((0, 0), (0, 4 - data.shape[1]))).view(np.uint32)[:, 0]


def _floats(word, type):
    name, packed, _ = type.partition("x")
    return as_bytes(word).view(_FLOATS[name])[:, : 2 if packed else 1]


def _convert(parts, sources):
    """Of two sources, the first goes to the upper half."""
    *_, to, source = parts
    dtype = _FLOATS[to.partition("x")[0]]
    floats = np.hstack([_floats(word, source) for word in sources[::-1]]).astype(np.float32)
    if "satfinite" in parts:
        largest = float(ml_dtypes.finfo(dtype).max)
        floats = floats.clip(-largest, largest)
    return _word(floats.astype(dtype))


def _permute(low, high, selector):
    nibbles = selector[:, None] >> np.arange(0, 16, 4) & 15
    chosen = np.take_along_axis(np.hstack([as_bytes(low), as_bytes(high)]), nibbles & 7, axis=1)
    return _word(np.where(nibbles & 8, (chosen >> 7) * 0xFF, chosen))


def _execute(statement, registers):
    opcode, operands = statement.split(None, 1)
    name, *parts = opcode.split(".")
    targets, *groups = (re.findall(r"[$\w]+", g) for g in re.findall(r"{.*?}|[$\w]+", operands))
    sources = [
        registers[source] if source in registers else np.full(THREADS, int(source, 0), np.uint32)
        for group in groups
        for source in group
    ]
    if name == "mov":
        result = sources[0] if len(sources) == 1 else sources[0] & 0xFFFF | sources[1] << 16
    elif name == "and":
        result = np.bitwise_and(*sources)
    elif name == "prmt":
        result = _permute(*sources)
    elif name == "cvt":
        result = _convert(parts, sources)
    elif name in _ON_FLOATS:
        result = _word(_ON_FLOATS[name](*(_floats(word, parts[-1]) for word in sources)))
    else:
        raise NotImplementedError(opcode)
    pieces = [result] if len(targets) == 1 else [result & 0xFFFF, result >> 16]
    registers.update(zip(targets, pieces, strict=True))


def _compute(op, text, operands):
    fields = re.fullmatch(r"!llvm\.struct<\((.*)\)>", str(op.result.type))
    types = [ir.Type.parse(name) for name in fields[1].split(", ")] if fields else [op.result.type]
    if not text:  # An optimization barrier. One register of each operand comes through.
        words = map(_word, operands)
    else:
        registers = {f"${n}": _word(value) for n, value in enumerate(operands, len(types))}
        for statement in re.findall(r"(?:^|[;{])\s*([a-z][^;]*\.[^;]*)(?=;)", text.strip()):
            _execute(statement, registers)
        words = (registers[f"${n}"] for n in range(len(types)))
    results = {
        (n,): reinterpreted(as_bytes(word)[:, : bytes_in(type)], type)
        for n, (word, type) in enumerate(zip(words, types, strict=True))
    }
    return results if fields else results[0,]


@runs("llvm.inline_asm")
def assembly(machine, op, *operands):
    text, memory = op.attributes["asm_string"].value, machine.memory
    if found := _WGMMA.search(text):
        return warps.multiply(machine, op, operands, int(found[1]), _FLOATS[found[2]])
    if "wgmma.mma_async" in text:
        raise NotImplementedError("wgmma of other types")
    if found := _ATOMIC.match(text):
        address, *registers = operands
        values = np.hstack(list(map(as_bytes, registers))).view((_FLOATS | _WORDS)[found[2]])
        return memory.update(address, values, _ATOMICS[found[1]])
    if text.startswith("bar.sync"):
        return memory.barrier()
    if text.startswith("mbarrier.try_wait"):
        return np.ones(THREADS, bool)  # Asynchronous work is done as it is issued.
    if text.lstrip().startswith("@$0"):  # Later releases of JAX put the predicate last.
        operands = *operands[1:], operands[0]
    if _TENSOR_LOAD.search(text):
        shared, key, barrier, *corner, issued = operands
        return warps.load_box(machine, op, shared, key, *corner, barrier, issued)
    if "cp.async.bulk.global.shared" in text:
        for far, near, size, issued in zip(*operands, strict=True):
            if issued:
                warps.copy_out(memory, memory.span(near, size, 16), memory.span(far, size, 16))
        return None
    return None if _ORDERING.search(text) else _compute(op, text, operands)
