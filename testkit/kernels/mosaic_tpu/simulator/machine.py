"""Control flow, and the grid of a `pallas_call`."""

import itertools
import re

import numpy as np

from tilesat.encoders.ir.mlir import Module
from tilesat.encoders.ir.source import Limits

from .instructions import INSTRUCTIONS
from .memory import DTYPES, Buffer


class Machine:
    def __init__(self):
        self.values = {}
        self.random = np.random.default_rng(0)

    def run(self, region, arguments=()):
        """Returns what the region's terminator takes."""
        [block] = region
        self.values.update(zip(block.arguments, arguments, strict=True))
        for op in block.ops:
            operands = [self.values[value] for value in op.operands]
            if op is block.ops[-1]:
                return operands
            results = self.execute(op, operands)
            if op.results:
                listed = results if isinstance(results, list) else [results]
                self.values.update(zip(op.results, listed, strict=True))

    def execute(self, op, operands):
        match op.name:
            case "scf.for":
                low, high, step, *state = operands
                for counter in np.arange(low, high, step, dtype=low.dtype):
                    state = self.run(op.regions[0], [np.asarray(counter), *state])
                return state
            case "scf.while":
                while (state := self.run(op.regions[0], operands))[0]:
                    operands = self.run(op.regions[1], state[1:])
                return state[1:]
            case "scf.if":
                branch = op.regions[0 if operands[0] else 1]
                return self.run(branch) if branch else []
            case "tpu.region":
                return self.run(op.regions[0])
            case "tpu.prng_random_bits":
                return self.random.integers(-(2**31), 2**31, (8, 128), np.int32)
        return INSTRUCTIONS[op.name](op, *operands)


def simulate(registers, inputs, outputs):
    """Runs the dump `registers` on `inputs`. Returns arrays of the shapes in `outputs`."""
    graph = Module.parse(registers, foreign=True).graph(Limits())
    functions = {op.attributes["sym_name"].strip('"'): op for op in graph.ops[0].regions[0][0].ops}
    [main] = [function for function in functions.values() if "tpu.main" in function.attributes]
    grid = main.integers("iteration_bounds") if "iteration_bounds" in main.attributes else ()
    index_maps = re.findall(r"transform_indices = @(\w+)", main.attributes.get("window_params", ""))
    kinds = [value.type for value in main.regions[0][0].arguments[len(grid) :]]
    buffers = [Buffer.allocate(kind) if kind.shape else None for kind in kinds]
    results = [np.zeros(output.shape, output.dtype) for output in outputs]
    machine = Machine()

    def window(number, point):
        shape = kinds[number].shape
        start = [0] * len(shape)
        if index_maps:
            start = machine.run(functions[index_maps[number]].regions[0], point)
        return tuple(slice(i * n, (i + 1) * n) for i, n in zip(start, shape, strict=True))

    with np.errstate(all="ignore"):
        for step in itertools.product(*map(range, grid)):
            point = [np.asarray(i, np.int32) for i in step]
            for number, array in enumerate(inputs):
                block = array[window(number, point)]
                buffers[number].write(block.astype(DTYPES[kinds[number].element]))
            machine.run(main.regions[0], [*point, *buffers])
            for number, array in enumerate(results, len(inputs)):
                array[window(number, point)] = buffers[number].read()
    return results
