"""Which family of layout each kind of op was given in an annotated module."""

from tilesat.encoders.ir.mlir import Module
from tilesat.encoders.ir.source import Limits
from tilesat.encoders.mosaic_gpu.attributes import parse, written
from tilesat.encoders.mosaic_gpu.layouts import NAMES, SPLAT, Strided
from tilesat.encoders.mosaic_gpu.rules import RULES


def family(layout):
    if layout is SPLAT or isinstance(layout, Strided):
        return "splat" if layout is SPLAT else "strided"
    if layout not in NAMES:
        return "synthesised"
    name = NAMES[layout]
    return "reduced" if "reduce" in name else "transposed" if "TRANSPOSED" in name else "named"


def reached(text):
    """Pairs of a rule's name and a family."""
    pairs = set()
    for op in Module.parse(text).graph(Limits()).ops:
        for side, values in (("in", op.operands), ("out", op.results)):
            for position, attribute in written(op, side, values):
                if attribute and values[position].type.kind == "vector":
                    layout = parse(attribute, values[position].type)
                    pairs.add((RULES[op.name].__name__, family(layout)))
    return pairs
