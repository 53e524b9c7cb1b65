"""The emulator, with the copies that go straight to LDS."""

import re

import numpy as np

from tilesat.encoders.ir.graph import split_commas

from .emulator import LDS_BYTES, Block, as_numbers, from_numbers

_PROGRAMS = 37


class CopyingBlock(Block):
    """A copy is done at once. `gl.num_programs` is 37."""

    def __init__(self, compiled, arguments):
        super().__init__(compiled, [*arguments])
        self._grid = len(self.memory)
        self.memory = np.concatenate([self.memory, np.full(4, _PROGRAMS, np.uint32).view(np.uint8)])

    def value(self, kind, text):
        if text.startswith("inttoptr ("):
            return self.splat(int(re.search(r" (\d+) to", text)[1]))
        return super().value(kind, text)

    def execute(self, op, text):
        if op in ("ptrtoint", "inttoptr"):
            return self.operand(text.rpartition(" to ")[0])[0]
        if op == "sdiv":
            left, kind = self.operand((parts := split_commas(text))[0])
            quotient = as_numbers(left, kind) / as_numbers(self.value(kind, parts[1]), kind)
            return from_numbers(np.trunc(quotient), kind)
        if "asyncmark" in text:
            return None
        return self.splat(self._grid) if "implicitarg" in text else super().execute(op, text)

    def call(self, name, kind, operands):
        values, lane = [bits for bits, _ in operands], (self.threads % self.lanes)[:, None]
        if "ballot" in name:
            votes = values[0] * self.active[:, None] << lane.astype(np.uint64)
            return np.repeat(votes.reshape(-1, self.lanes).sum(1), self.lanes)[:, None]
        if not name.endswith(".lds"):
            return super().call(name, kind, operands)
        source, start, size, offset, *_ = values
        kind = f"<{size[0, 0]} x i8>"
        data = self.load(source + offset, kind, self.active & (offset[:, 0] < 1 << 31))
        # A wave has one address in LDS, and a write past the end is dropped.
        kept = self.active & (start[:, 0] < LDS_BYTES)
        return self.store(start + size * lane.astype(np.uint64), data, kind, kept)


def run(compiled, *arguments):
    """Runs block 0, and leaves the results in the arrays."""
    with np.errstate(all="ignore"):
        CopyingBlock(compiled, arguments).run()
