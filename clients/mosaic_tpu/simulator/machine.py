"""Control flow, and the grid of a `pallas_call`."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ....encoders.ir.graph import Block, Op, Value
from ....encoders.ir.mlir import Module
from ....encoders.ir.source import Limits
from . import accesses, arithmetic, shuffles
from .memory import DTYPES, Array, Buffer
from .registers import INSTRUCTIONS

__all__ = ["accesses", "arithmetic", "shuffles", "simulate"]


class _Machine:
    def __init__(self) -> None:
        self.values: dict[Value, Array] = {}
        self.random = np.random.default_rng(0)

    def run(self, region: Sequence[Block], arguments: Sequence[Array] = ()) -> list[Array]:
        """Returns what the region's terminator takes."""
        [block] = region
        self.values.update(zip(block.arguments, arguments, strict=True))
        for op in block.ops[:-1]:
            results = self.execute(op, [self.values[value] for value in op.operands])
            if op.results:
                listed = results if isinstance(results, list) else [results]
                self.values.update(zip(op.results, listed, strict=True))
        return [self.values[value] for value in block.ops[-1].operands]

    def execute(self, op: Op, operands: list[Array]) -> Array:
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
        if op.name not in INSTRUCTIONS:
            raise NotImplementedError(f"the simulator has no `{op.name}`")
        return INSTRUCTIONS[op.name](op, *operands)


def simulate(registers: str, inputs: Sequence[Array], outputs: Sequence[Any]) -> list[Array]:
    """Runs the dump `registers` on `inputs`. Returns arrays of the shapes in `outputs`."""
    # In generic form it may be of another release, whose ops this jaxlib would not verify.
    is_generic = '"builtin.module"()' in registers
    graph = Module.parse(registers, foreign=True, verify=not is_generic).graph(Limits())
    functions = {op.attributes["sym_name"].strip('"'): op for op in graph.ops[0].regions[0][0].ops}
    [main] = [op for op in functions.values() if "scratch_operands" in op.attributes]
    grid = main.integers("iteration_bounds") if "iteration_bounds" in main.attributes else ()
    windows = main.attributes.get("window_params", "")
    index_maps = re.findall(r"transform_indices = @(\w+)", windows)
    bounds = re.findall(r"window_bounds = array<i64: ([^>]*)>", windows)
    kinds = [value.type for value in main.regions[0][0].arguments[len(grid) :]]
    buffers: list[Any] = [Buffer.allocate(kind) if kind.shape else None for kind in kinds]
    results = [np.zeros(output.shape, output.dtype) for output in outputs]
    machine = _Machine()

    def block(number: int, array: Array, point: list[Array]) -> Array:
        if not index_maps:
            return array
        start = machine.run(functions[index_maps[number]].regions[0], point)
        edges = zip(start, map(int, bounds[number].split(",")), strict=True)
        return array[tuple(slice(i * n, (i + 1) * n) for i, n in edges)]

    with np.errstate(all="ignore"):
        for step in itertools.product(*map(range, grid)):
            point = [np.asarray(i, np.int32) for i in step]
            for number, array in enumerate(inputs):
                element = DTYPES[kinds[number].element]
                buffers[number].write(block(number, array, point).astype(element))
            machine.run(main.regions[0], [*point, *buffers])
            for number, array in enumerate(results, len(inputs)):
                part = block(number, array, point)
                part[...] = buffers[number].read(part.shape)
    return results
