"""A launch: its blocks in turn, their registers, and control flow."""

import re
from collections import defaultdict
from functools import cache

import numpy as np

from ..hopper import WARP, Fault
from .memory import Memory
from .program import parse
from .values import decoded, encoded

MOST_STEPS = 1 << 20
_PARAMETER_BYTES = 64
_INSTRUCTIONS = {}
_UNDEFINED = 0xDEADBEEFDEADBEEF
_TOGETHER = frozenset(["bar", "shfl", "redux", "vote", "ldmatrix", "stmatrix", "mma", "wgmma"])


def runs(*names):
    """Registers `function(block, statement)`. It returns the bits of each register of the first
    operand, if that is a result."""

    def register(function):
        _INSTRUCTIONS.update(dict.fromkeys(names, function))
        return function

    return register


@cache
def _constant(text):
    if re.match("0[fFdD]", text):
        return int(text[2:], 16)
    return int(text.rstrip("U"), 0) % 2**64 if re.match(r"-?\d", text) else None


class Block:
    """The threads of a block, within one function."""

    def __init__(self, program, function, memory, special):
        self.program, self.function, self.memory = program, function, memory
        self.threads = np.arange(program.threads)
        self.active = np.ones(program.threads, bool)
        self.parameters = defaultdict(lambda: np.zeros((program.threads, _PARAMETER_BYTES), "u1"))
        """Each thread's bytes of the function's own, and of those of its calls."""
        self.special = special
        self._registers = {name: self.spread(value) for name, value in special.items()}

    def spread(self, value):
        return np.full(len(self.threads), value, np.uint64)

    def bits(self, name):
        if name[0] == "!":
            return ~self.bits(name[1:])
        if name not in self._registers:
            number = _constant(name)
            if number is None and not {name, name.rstrip("0123456789")} & self.function.registers:
                raise NotImplementedError(name)
            self._registers[name] = self.spread(_UNDEFINED if number is None else number)
        return self._registers[name]

    def operand(self, name, kind):
        """Its bits. Those of a decimal fraction depend on the type."""
        if name[0] != "%" and "." in name:
            return encoded(np.full(len(self.threads), float(name)), kind)
        return self.bits(name)

    def numbers(self, name, kind):
        return decoded(self.bits(name), kind)

    def address(self, terms, shared):
        return decoded(sum(map(self.bits, terms)), "u32" if shared else "u64").astype(np.int64)

    def _execute(self, statement):
        if statement.words[0] not in _INSTRUCTIONS or not statement.is_known:
            raise NotImplementedError(".".join(statement.words))
        if (results := _INSTRUCTIONS[statement.words[0]](self, statement)) is not None:
            whole = self.active.all()
            for name, bits in zip(statement.operands[0], results, strict=False):
                if name != "_":
                    self._registers[name] = (
                        bits if whole else np.where(self.active, bits, self.bits(name))
                    )

    def run(self):
        """Threads that have parted run one group at a time, and wait for each other where they
        work together."""
        statements, labels, *_ = self.function
        groups = {0: self.active}

        def go(position, threads):
            if threads.any():
                groups[position] = groups.get(position, False) | threads

        for _ in range(MOST_STEPS):
            if not groups:
                return
            position = min(groups, key=lambda at: (statements[at].words[0] in _TOGETHER, at))
            statement, here = statements[position], groups.pop(position)
            guard, name = statement.guard, statement.words[0]
            self.active = here & (self.bits(guard) & 1 == 1) if guard else here
            if name in ("bra", "brx", "ret"):
                here = here & ~self.active
                if name == "bra":
                    go(labels[statement.operands[0][0]], self.active)
                elif name == "brx":
                    [index], [table] = statement.operands
                    for number, [label] in enumerate(statements[labels[table]].operands):
                        go(labels[label], self.active & (self.numbers(index, "u32") == number))
            elif self.active.any():
                self._execute(statement)
            go(position + 1, here)
        raise Fault(f"a block has not ended after {MOST_STEPS} instructions")


def _special(threads, place, grid):
    known = {"%ntid.x": threads, "%tid.x": np.arange(threads), "global_smem": 0}
    known["%laneid"] = known["%tid.x"] % WARP
    for axis, index, count in zip("xyz", place, grid, strict=True):
        known |= {f"%ctaid.{axis}": index, f"%nctaid.{axis}": count}
    return known


def _parameter(argument, memory):
    """Its bytes. A float is a float32."""
    if isinstance(argument, float):
        return np.float32([argument, 0]).view(np.uint8)
    number = memory.address(argument) if isinstance(argument, np.ndarray) else argument
    return np.uint64([number % 2**64]).view(np.uint8)


def launch(ptx, arguments, grid):
    """Runs a kernel on numbers and on arrays, which it changes, and returns its races."""
    program, memory, grid = parse(ptx), Memory(), (*grid, 1, 1)[:3]
    given = [_parameter(argument, memory) for argument in arguments]
    with np.errstate(all="ignore"):
        for place in np.ndindex(grid):
            block = Block(program, program.entry, memory, _special(program.threads, place, grid))
            # Triton adds pointers to scratch memory, which stay null.
            for name, data in zip(program.entry.parameters, given, strict=False):
                block.parameters[name][:, : len(data)] = data
            block.run()
            memory.barrier()
    return memory.races


@runs("call")
def call(block, statement):
    operands = statement.operands
    results, [name], given = operands if len(operands) == 3 else [[], *operands]
    if name not in block.program.functions:
        raise NotImplementedError(f"a call of {name}")
    function = block.program.functions[name]
    callee = Block(block.program, function, block.memory, block.special)
    callee.active = block.active
    for theirs, ours in zip(function.parameters + function.results, given + results, strict=True):
        callee.parameters[theirs] = block.parameters[ours]
    callee.run()


@runs("branchtargets", "createpolicy", "fence", "membar", "nanosleep")
def nothing(block, statement):
    """Asynchronous work is done as it is issued, and there are no caches."""


@runs("bar")
def barrier(block, statement):
    """A warp's own barrier counts only if it is the block's one warp."""
    if "warp" not in statement.words or len(block.threads) == WARP:
        block.memory.barrier()


@runs("trap")
def trap(block, statement):
    raise Fault(f"line {statement.line} traps")
