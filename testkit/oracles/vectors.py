"""The widths of a kernel's global accesses: as tilesat's analysis has them, and as Triton emits."""

import re
from collections import defaultdict

from tilesat.encoders.encoding import Wishes
from tilesat.encoders.ir.source import Limits
from tilesat.encoders.triton import costs, encoder

_PLACE_OR_ACCESS = re.compile(
    r"\.loc\s+\d+ (\d+) (\d+)"
    r"|\b(?:ld|st)\.(?:volatile\.)?global\S*?(?:\.v(\d))?\.b(\d+) "
    r"|cp\.async\.c[ag]\.shared\.global [^,]*,[^,]*, (\w+)"
)


def emitted(ptx):
    """For each source line and column, the bytes that its instructions move for a thread."""
    found, place = defaultdict(set), None
    for line, column, count, bits, copied in _PLACE_OR_ACCESS.findall(ptx):
        if line:
            place = int(line), int(column)
        else:
            found[place].add(int(copied, 0) if copied else int(count or 1) * int(bits) // 8)
    return found


def analysed(ttgir):
    """The same of a module in generic form, for the loads, stores and copies of tensors."""
    graph = encoder.parse(ttgir, "<module>", None).graph(Limits())
    model, found = encoder.encode(graph, Wishes(checking=True)).model, defaultdict(set)
    for op, pattern in model.patterns.items():
        if op.frames and "atomic" not in op.name:
            vector = costs.vector(model.stated[model.accesses[op].variable], pattern)
            found[op.frames[0].line, op.frames[0].column].add(vector * pattern.bytes)
    return found


def compared(ttgir, ptx):
    """Each place that has an access in both, with our widths and Triton's."""
    theirs = emitted(ptx)
    return {at: (ours, theirs[at]) for at, ours in analysed(ttgir).items() if at in theirs}
