"""Sums of 16-bit floats are taken in 32 bits, and rounded once.

A thread adds its own elements one after another, so in 16 bits the error would grow with the share
of the axis that a layout gives each thread.
"""

from ...ir.edits import Edit, Erase
from ...ir.graph import Graph
from ...ir.script import vector_type
from ..rules.reductions import kind_of_reduction
from ..scratch import REDUCE, REDUCE_ALL
from ..script import Script


def widen_sums(graph: Graph) -> list[Edit]:
    script, erased = Script(graph), list[Edit]()
    for op in graph.ops:
        if op.name not in (REDUCE, REDUCE_ALL) or op.result.type.element not in ("f16", "bf16"):
            continue
        if kind_of_reduction(op) == "add":
            *operands, result = (
                vector_type(value.type.shape, "f32") if value.type.kind == "vector" else "f32"
                for value in (*op.operands, op.result)
            )
            wide = [
                script.add(op, "arith.extf", [value.id], type)
                for value, type in zip(op.operands, operands, strict=True)
            ]
            total = script.copy(op, wide, result)
            script.replace(op.result, script.add(op, "arith.truncf", [total], op.result.type.text))
            erased.append(Erase(op.index))
    return script.edits + erased
