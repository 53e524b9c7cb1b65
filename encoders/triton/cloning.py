"""Index arithmetic: values that are cheaper to compute again in another layout than to convert.

They have no variables. Each consumer gets a copy in the layout that it asks for.
"""

from collections.abc import Callable

from ..ir.graph import Graph, Op, Value
from .attributes import Layout, is_tensor, layout_of
from .pins import SET_LAYOUT, pinned, self_contained
from .releases import Release
from .steps import Step, is_sound, step_of

LONGEST = 48
"""The most ops behind a value that is cloned. A random number generator has more."""

_SOURCES = frozenset(["arith.constant", "tt.make_range", "tt.splat", "ub.poison"])
_SHAPING = frozenset(["tt.expand_dims", "tt.broadcast", "tt.trans", "tt.reshape"])
_POINTERS = frozenset(["tt.addptr", "tt.bitcast", "tt.int_to_ptr", "tt.ptr_to_int"])
_DEAR = frozenset(["arith.divf", "arith.remf"])


class Clones:
    def __init__(
        self, graph: Graph, release: Release, gluon: bool, is_valid: Callable[[Value], bool]
    ) -> None:
        self._release = release
        self._behind: dict[Value, frozenset[Op]] = {}
        self.steps: dict[Op, Step] = {}
        for op in graph.ops:
            if len(op.results) == 1 and is_tensor(value := op.results[0]):
                behind = self._ops_behind(op, gluon)
                if behind is not None and (gluon or is_valid(value)):
                    self._behind[value] = behind
        # A layout that a Gluon author wrote is never changed, nor one that follows from it.
        free = [value for value in self._behind if not gluon or layout_of(value).is_auto]
        self.pins = pinned(graph, release, free) if gluon else {}
        self._free = self_contained(value for value in free if value not in self.pins)

    def _ops_behind(self, op: Op, gluon: bool) -> frozenset[Op] | None:
        name = op.name
        if name in _SOURCES:
            return frozenset()
        if name == SET_LAYOUT:
            return self._behind.get(op.operands[0])
        cheap = name in _POINTERS or (name.startswith("arith.") and (gluon or name not in _DEAR))
        if not cheap and (name not in _SHAPING or op.flag("allow_reorder")):
            return None
        operands = [operand for operand in op.operands if is_tensor(operand)]
        if not all(operand in self._behind for operand in operands):
            return None
        result = layout_of(op.results[0])
        if cheap:
            sound = gluon or all(layout_of(operand) is result for operand in operands)
        else:
            self.steps[op] = step = step_of(op, self._release)
            # Inference back through a reshape can fail, which a variable's constraint can say.
            sound = name in ("tt.expand_dims", "tt.broadcast") or gluon
            sound = sound and (gluon or is_sound(step, layout_of(operands[0]), result))
        behind = frozenset([op] if cheap else []).union(*[self._behind[v] for v in operands])
        if len(behind) > LONGEST and gluon:
            return self._behind[operands[0]]
        return behind if sound and len(behind) <= LONGEST else None

    def __contains__(self, value: Value) -> bool:
        return value in self._free

    def is_index(self, value: Value) -> bool:
        """Whether it would be cloned, had its author not written its layout. It is priced alike."""
        return value in self._behind

    def values(self) -> list[Value]:
        """In the order of their ops."""
        return list(self._free)

    def instructions(self, value: Value) -> int:
        """For each element. Arithmetic before a broadcast is too little to count."""
        size = value.type.size
        return sum(op.results[0].type.size == size for op in self._behind[value])

    def operand_layout(self, op: Op, result: Layout) -> Layout | None:
        """What a copy of `op` that yields `result` takes its operands in."""
        return self.steps[op].backward(result) if op in self.steps else result
