"""Reads libtpu's dumps, which jaxlib cannot parse, and compares them with our layouts."""

import re
from difflib import SequenceMatcher

from tilesat.clients.mosaic_tpu.libtpu.compiler import REGISTERS
from tilesat.encoders.encoding import Wishes
from tilesat.encoders.ir.source import Limits
from tilesat.encoders.mosaic_tpu import encoder
from tilesat.encoders.mosaic_tpu.annotate import RESULTS

CANONICAL = "canonicalize-mosaic-simplify"
INFERRED = "relayout-insertion"
STAGES = (CANONICAL, INFERRED, REGISTERS)

_DEFINITION = re.compile(r'^\s*%\S+ = "?([\w.]+).*out_layout = \[[^\]"]*"(\d[^"]*)">\].*', re.M)
_ADDED_BY_INFERENCE = ("mosaic_tc.relayout", "tpu.assume_layout")


def encode(module, chip, **wishes):
    graph = encoder.parse(module, "<module>", chip).graph(Limits())
    return encoder.encode(graph, Wishes(chip, **wishes))


def _definitions(inferred):
    return [
        found for found in _DEFINITION.finditer(inferred) if found[1] not in _ADDED_BY_INFERENCE
    ]


def _taken(line):
    listed = "".join(re.findall(r"in_layout = \[[^\]]*", line))
    return " ".join(re.findall(r'"(\d[^"]*)"', listed))


def predictions(canonical, inferred, chip, operands=False):
    """(op, our model's layout, libtpu's) for each vector that an op in `canonical` makes.

    Ops are paired by name and in order. One with no partner has None for libtpu's layout.
    With `operands`, it is the layouts that the op takes, in place of the one that it gives.
    """
    encoding = encode(canonical, chip)
    layouts = dict(encoding.stock.layouts)
    for step in encoding.flow.steps:
        if operands and step.result:
            layouts[step.result] = " ".join(map(str, encoding.stock.plans[step].operands))
        layouts.update({twin.result: layouts[step.result] for twin in step.twins})
    ours = [
        (op.name, layouts.get(op.result))
        for op in encoding.graph.ops
        if len(op.results) == 1 and op.result.type.kind == "vector" and not op.regions
    ]
    theirs = _definitions(inferred)
    names = [name for name, _ in ours], [found[1] for found in theirs]
    partners = {
        block.a + n: _taken(theirs[block.b + n][0]) if operands else theirs[block.b + n][2]
        for block in SequenceMatcher(None, *names, autojunk=False).get_matching_blocks()
        for n in range(block.size)
    }
    return [(name, str(layout), partners.get(n)) for n, (name, layout) in enumerate(ours)]


def promises(inferred):
    """(op, the layout in our attribute, libtpu's) for each op whose attribute survived.

    Older chips compute bf16 in 32 bits. Such an op is no longer the one that we described.
    """
    return [
        (found[1], promised[1], found[2])
        for found in _definitions(inferred)
        if (promised := re.search(rf'{RESULTS} = \["([^"]*)"\]', found[0]))
        and promised[1].partition(",")[0] == found[2].partition(",")[0]
    ]
