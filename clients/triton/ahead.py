"""A compilation's last stages, run ahead of their turn to see what layouts lead to.

Only the assembler knows what spills. Triton then gets the stages' outputs without running them
again, so an answer that fits costs no second compilation.
"""

import math
import re
import struct
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

from ...encoders.nvidia import REGISTER_FILE, RESERVED_BYTES

type Stage = Callable[[Any, dict[str, Any]], Any]

_AMD_SPILLS = re.compile(r"\.vgpr_spill_count:\s+(\d+)")
_NV_INFO = 0x70000000
_FRAME_SIZE = re.compile(rb"\x04\x11\x08\x00.{4}(.{4})", re.S)
"""The record of `.nv.info` that has a function's bytes of local memory."""
_REGISTERS = re.compile(rb"\x04\x2f\x08\x00.{4}(.{4})", re.S)
_LOCAL_ARRAYS = re.compile(r"__local_depot\d+\[(\d+)\];")
"""The part of those that is no spill, such as the scratch of a sine. Frames come in 8 bytes."""


class _Step(NamedTuple):
    source: str
    output: Any
    metadata: dict[str, Any]


def _largest(record: re.Pattern[bytes], cubin: bytes) -> int:
    table, size, count = struct.unpack_from("<40xQ10x2H", cubin)
    sections = [struct.unpack_from("<4xI16x2Q", cubin, table + n * size) for n in range(count)]
    records = b"".join(cubin[at : at + n] for kind, at, n in sections if kind == _NV_INFO)
    return max((int.from_bytes(n, "little") for n in record.findall(records)), default=0)


class Build:
    """One TTGIR module, which this uses up, compiled until its shared memory is known."""

    def __init__(self, module: Any, stages: Mapping[str, Stage], metadata: dict[str, Any]) -> None:
        self._steps: dict[str, _Step] = {}
        self._module, self._left, self._metadata = module, dict(stages), dict(metadata)
        while "shared" not in self._metadata:
            self._advance()

    def _advance(self) -> None:
        name, metadata = next(iter(self._left)), self._metadata
        source, before = str(self._module), dict(metadata)
        self._module = self._left[name](self._module, metadata)
        added = {k: v for k, v in metadata.items() if k not in before or before[k] is not v}
        self._steps[name] = _Step(source, self._module, added)
        del self._left[name]

    @property
    def shared(self) -> int:
        return int(self._metadata["shared"])

    def finished(self) -> Self:
        """Compiled to its binary, which all that follows here needs."""
        while self._left:
            self._advance()
        return self

    @property
    def spilled(self) -> int:
        """Bytes for each thread."""
        if step := self._steps.get("amdgcn"):
            return 4 * sum(map(int, _AMD_SPILLS.findall(step.output)))
        assembly = self._steps["cubin"]
        declared = max(map(int, _LOCAL_ARRAYS.findall(assembly.source)), default=0)
        return max(_largest(_FRAME_SIZE, assembly.output) - 8 * math.ceil(declared / 8), 0)

    def room(self, limit: int, warps: int) -> int:
        """The most shared memory with which a processor is known to hold as many blocks."""
        if "cubin" not in self._steps or self.shared > limit:
            return self.shared
        registers = 8 * math.ceil(_largest(_REGISTERS, self._steps["cubin"].output) / 8)
        whole, own = limit + RESERVED_BYTES, self.shared + RESERVED_BYTES
        blocks = min(REGISTER_FILE // (max(registers, 8) * 32 * warps), whole // own)
        return whole // max(blocks, 1) - RESERVED_BYTES

    def replay(self, name: str, stage: Stage, source: Any, metadata: dict[str, Any]) -> Any:
        """The stage's output. It is run after all if its input was overridden meanwhile."""
        step = self._steps[name]
        if str(source) != step.source:
            return stage(source, metadata)
        metadata.update(step.metadata)
        return step.output
