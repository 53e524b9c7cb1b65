"""What threads do together: shuffles, ldmatrix and stmatrix, TMA and the tensor cores."""

from typing import NamedTuple

import numpy as np

from ..hopper import WARP, Fault, described, fragment, matrix_halves, swizzled
from .machine import runs
from .values import THREAD, THREADS, as_bytes, reinterpreted, uniform

_LANE, _FIRST_LANE = THREAD % WARP, THREAD // WARP * WARP
_ROW_BYTES = 16
_TMA_ELEMENT_BYTES = {1: 1, 2: 2, 3: 4, 4: 8, 5: 2, 6: 4, 7: 2, 9: 4, 10: 8}


def _enum(op, name):
    return str(op.attributes[name]).partition("<")[2][:-1]


@runs(
    "nvvm.fence.proxy",
    "nvvm.wgmma.fence.aligned",
    "nvvm.cp.async.bulk.commit.group",
    "nvvm.cp.async.bulk.wait_group",
    "nvvm.mbarrier.arrive.expect_tx",
    "nvvm.mbarrier.try_wait.parity",
)
def wait(machine, op, *_):
    """Asynchronous work is done as it is issued."""


@runs("nvvm.elect.sync")
def elect(machine, op):
    return _LANE == 0


@runs("nvvm.shfl.sync")
def shuffle(machine, op, _mask, value, lane, _clamp):
    source = {"idx": lane, "bfly": _LANE ^ lane}[_enum(op, "kind")]
    return value[_FIRST_LANE + source % WARP]


@runs("nvvm.redux.sync")
def reduce_lanes(machine, op, value, mask):
    combine = {"add": np.add, "max": np.maximum, "min": np.minimum}[_enum(op, "kind")]
    members = mask[:, None] >> np.arange(WARP) & 1 == 1
    lanes = value.reshape(-1, WARP)[THREAD // WARP]
    totals = [combine.reduce(row[chosen]) for row, chosen in zip(lanes, members, strict=True)]
    return np.array(totals).astype(value.dtype)


def _matrix_halves(op, rows, matrix):
    """Eight lanes name a matrix's rows."""
    if _enum(op, "eltType") != "b16":
        raise NotImplementedError("8-bit matrices")
    rows = rows.reshape(-1, 4, 8)[THREAD // WARP, matrix]
    if (rows % _ROW_BYTES).any():
        raise Fault("a row of a matrix is not aligned")
    return matrix_halves(rows, _enum(op, "layout") == "col")


@runs("nvvm.ldmatrix")
def load_matrices(machine, op, rows):
    registers = {}
    for matrix in range(op.attributes["num"].value):
        halves = [machine.memory.load(at, 2, 2) for at in _matrix_halves(op, rows, matrix)]
        registers[matrix,] = np.hstack(halves).view(np.int32)[:, 0]
    return registers if len(registers) > 1 else registers[0,]


@runs("nvvm.stmatrix")
def store_matrices(machine, op, rows, *registers):
    for matrix, register in enumerate(registers):
        halves = np.hsplit(as_bytes(register), 2)
        for at, half in zip(_matrix_halves(op, rows, matrix), halves, strict=True):
            machine.memory.store(at, half, 2)


class TensorMap(NamedTuple):
    base: int
    element_bytes: int
    shape: np.ndarray
    strides: np.ndarray
    box: np.ndarray
    swizzle: int


@runs("func.call")
def make_tensor_map(machine, op, key, base, element, rank, shape, strides, swizzle, box):
    def array(pointer):
        return machine.memory.bytes[pointer[0] :][: 8 * uniform(rank)].view(np.int64).copy()

    arrays, element_bytes = map(array, (shape, strides, box)), _TMA_ELEMENT_BYTES[uniform(element)]
    machine.tensor_maps[key[0]] = TensorMap(uniform(base), element_bytes, *arrays, uniform(swizzle))


def _boxes(machine, key, shared, corner, issued):
    """For each thread that issues a copy: its bytes in shared memory, which of the elements lie
    within the tensor, and the bytes of those in global memory."""
    tensor, span = machine.tensor_maps[key[0]], machine.memory.span
    width = tensor.element_bytes
    for thread in np.flatnonzero(issued):
        if shared[thread] % 128:
            raise Fault("TMA needs shared memory that is aligned to 128 bytes")
        start = [axis[thread] for axis in reversed(corner)]
        indices = np.indices(tensor.box).reshape(len(start), -1).T + start
        inside = ((indices >= 0) & (indices < tensor.shape)).all(axis=1)
        near = swizzled(shared[thread] + np.arange(len(indices)) * width, tensor.swizzle)
        far = tensor.base + indices[inside] @ tensor.strides * width
        yield span(near, width), inside, span(far, width)


@runs("nvvm.cp.async.bulk.tensor.shared.cluster.global")
def load_box(machine, op, shared, key, *operands):
    *corner, _barrier, issued = operands
    memory = machine.memory.bytes
    for near, inside, far in _boxes(machine, key, shared, corner, issued):
        memory[near] = 0
        memory[near[inside]] = memory[far]


def copy_out(memory, near, far):
    if memory.writers[near].any():
        raise Fault("TMA reads what a warp wrote, with no barrier between")
    memory.bytes[far] = memory.bytes[near]


@runs("nvvm.cp.async.bulk.tensor.global.shared.cta")
def store_box(machine, op, key, shared, *operands):
    *corner, issued = operands
    for near, inside, far in _boxes(machine, key, shared, corner, issued):
        copy_out(machine.memory, near[inside], far)


def _described(memory, descriptor, rows, dtype, transposed):
    width = np.dtype(dtype).itemsize
    span = memory.span(described(uniform(descriptor), rows, width, transposed), width)
    return memory.bytes[span].view(dtype)[..., 0].astype(np.float32)


def multiply(machine, op, operands, n, dtype):
    """wgmma of 16-bit floats into 32-bit ones."""
    accumulator, operands = np.hstack(operands[: n // 2]), operands[n // 2 :]
    if operands[0].dtype == np.int64:
        a = _described(machine.memory, operands[0], 64, dtype, uniform(operands[-2]))
        right = operands[1]
    else:
        a, right = np.empty((64, 16), np.float32), operands[4]
        a[fragment(THREADS, 8)] = np.hstack([as_bytes(r) for r in operands[:4]]).view(dtype)
    b = _described(machine.memory, right, n, dtype, uniform(operands[-1]))
    total = accumulator + (a @ b.T)[fragment(THREADS, n // 2)]
    return {(i,): reinterpreted(total[:, i], op.operands[0].type) for i in range(n // 2)}
