"""What NVIDIA's assembler made of a kernel, as its disassembler shows it."""

import re
import subprocess
import tempfile

from triton import knobs

_INSTRUCTION = re.compile(r"^\s+/\*\w+\*/\s+(?:@\S+ )?(\S+) (.*);", re.M)
_REGISTER = re.compile(r"\bUR(\d+)")


def unwritten_uniform_registers(cubin):
    """Those that uniform arithmetic reads before any instruction above it has written them."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        code = subprocess.check_output([knobs.nvidia.nvdisasm.path, "-c", file.name], text=True)
    written, unwritten = set(), set()
    for name, operands in _INSTRUCTION.findall(code):
        result, _, sources = operands.partition(",")
        if name.startswith("U"):
            unwritten |= set(map(int, _REGISTER.findall(sources))) - written
        if "2UR" in name:
            result = operands
        if "[" not in result and (first := _REGISTER.search(result)):
            count = 2 if re.search(r"\.(64|WIDE)", name) else 1
            written.update(range(int(first[1]), int(first[1]) + count))
    return unwritten
