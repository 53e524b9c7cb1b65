"""The walk over a lowered module: its host function, the launch, and control flow."""

from itertools import product

import numpy as np
from jax._src.lib.mlir import ir

from testkit.kernels.mosaic_gpu.lowering import parsed

from .memory import Memory
from .values import THREAD, THREADS, uniform

_OPS = {}


def runs(*names):
    """Registers `function(machine, op, *operands)`, which returns the result, or a list of them."""

    def register(function):
        _OPS.update(dict.fromkeys(names, function))
        return function

    return register


class Machine:
    def __init__(self, memory):
        self.memory, self.values, self.tensor_maps, self.block = memory, {}, {}, (0, 0, 0)
        self.threads, self.block_size = THREAD, THREADS

    def run(self, region, arguments=()):
        """Returns the operands of the region's terminator."""
        (block,) = region.blocks
        self.values.update(zip(block.arguments, arguments, strict=False))
        *body, terminator = block.operations
        for op in (view.operation for view in body):
            if op.name not in _OPS:
                raise NotImplementedError(op.name)
            found = _OPS[op.name](self, op, *(self.values[v] for v in op.operands))
            found = found if isinstance(found, list) else [found]
            self.values.update(zip(op.results, found, strict=False))
        return [self.values[v] for v in terminator.operands]


def emulate(lowered, inputs, outputs):
    """Runs a lowered module on arrays. `outputs` gives the shape and dtype of each result. With
    none the kernel works in place, and the result is its last argument."""
    arrays = [np.ascontiguousarray(a) for a in inputs]
    arrays += [np.empty(spec.shape, spec.dtype) for spec in outputs]
    memory = Memory(sum(a.nbytes for a in arrays))

    def placed(array, filled):
        start = memory.allocate(array.nbytes)
        if filled:
            memory.bytes[start : start + array.nbytes] = array.reshape(-1).view(np.uint8)
        return start

    starts = [placed(a, number < len(inputs)) for number, a in enumerate(arrays)]
    table = np.full(THREADS, placed(np.array(starts), True))
    with parsed(lowered) as module, np.errstate(all="ignore"):
        host = next(op for op in module.body if "llvm.emit_c_interface" in op.attributes)
        Machine(memory).run(host.regions[0], [None, table])
    return [
        memory.bytes[start : start + a.nbytes].view(a.dtype).reshape(a.shape)
        for start, a in zip(starts, arrays, strict=True)
    ][-max(len(outputs), 1) :]


@runs("gpu.launch")
def launch(machine, op, _token, *sizes):
    *grid, x, y, z, shared_bytes = map(uniform, sizes)
    if len(grid) != 3 or x % THREADS or (y, z) != (1, 1):
        raise NotImplementedError("a cluster, or a block that is not warpgroups along x")
    for block in product(*map(range, grid)):
        machine.block, machine.block_size = block, x
        machine.memory.start_block(shared_bytes)
        for warpgroup in range(x // THREADS):
            machine.threads = THREAD + THREADS * warpgroup
            machine.memory.start_warpgroup(warpgroup)
            machine.run(op.regions[0])


def _axis(op):
    return "xyz".index(str(op.attributes["dimension"])[-2])


@runs("gpu.thread_id")
def thread_id(machine, op):
    return machine.threads * (_axis(op) == 0)


@runs("nvvm.read.ptx.sreg.tid.x")
def thread_x(machine, op):
    return machine.threads.astype(np.int32)


@runs("gpu.block_dim")
def block_dim(machine, op):
    return np.full(THREADS, (machine.block_size, 1, 1)[_axis(op)])


@runs("gpu.block_id")
def block_id(machine, op):
    return np.full(THREADS, machine.block[_axis(op)])


@runs("gpu.barrier")
def barrier(machine, op):
    machine.memory.barrier()


@runs("scf.for")
def counted_loop(machine, op, start, stop, step, *carried):
    for index in range(uniform(start), uniform(stop), uniform(step)):
        carried = machine.run(op.regions[0], [np.full_like(start, index), *carried])
    return list(carried)


@runs("scf.while")
def conditional_loop(machine, op, *carried):
    while True:
        more, *carried = machine.run(op.regions[0], carried)
        if not uniform(more):
            return carried
        carried = machine.run(op.regions[1], carried)


@runs("scf.if")
def branch(machine, op, condition):
    region = op.regions[1 - uniform(condition)]
    return machine.run(region) if len(region.blocks) else []


@runs("scf.index_switch")
def switch(machine, op, index):
    cases, index = list(ir.DenseI64ArrayAttr(op.attributes["cases"])), uniform(index)
    return machine.run(op.regions[cases.index(index) + 1 if index in cases else 0])
