"""What tuning must know to launch a kernel on copies of its arguments, or on other warps."""

from collections import Counter

from ..ir.graph import Op
from .effects import sees_threads
from .indices.runs import UNKNOWN_BASE
from .indices.values import is_pointer
from .model import PRODUCTS, Model
from .ordering.barriers import BARRIERS

_BEYOND_ARGUMENTS = ("tt.int_to_ptr", "tt.print", "tt.call")
_HANDSHAKES = ("tt.atomic_cas", "tt.atomic_load", "tt.atomic_poll")


def _escapes(op: Op) -> bool:
    """Whether it may reach memory that no argument holds, or wait for another block."""
    if op.name in (*_BEYOND_ARGUMENTS, *_HANDSHAKES) or sees_threads(op):
        return True
    if op.name == "tt.load":
        return op.flag("isVolatile") or is_pointer(op.result)
    return "atomic" in op.name and any(outer.name == "scf.while" for outer in op.ancestors())


def _revisits(m: Model) -> bool:
    """Whether two accesses may reach one array in an order that matters."""
    reads, stores, atomics = Counter[int](), Counter[int](), Counter[int]()
    for op, access in m.accesses.items():
        kind = atomics if op.name == "tt.atomic_rmw" else stores if access.writes else reads
        kind.update(m.alignment.of(access.pointer).bases)
    every = reads + stores + atomics
    stored_again = any(every[array] > 1 for array in stores)
    return UNKNOWN_BASE in every or stored_again or bool(reads & atomics)


def facts(m: Model) -> dict[str, int]:
    ops = m.graph.ops
    # Authors choose warps with their dots in mind.
    deliberate = (*PRODUCTS, "ttg.warp_specialize")
    return {
        "repeatable": not any(map(_escapes, ops)),
        "fixed_warps": m.gluon or any(op.name in deliberate for op in ops),
        "barriers": any(op.name in BARRIERS for op in ops),
        "revisits": _revisits(m),
        "largest_access": max((a.addresses.type.size for a in m.accesses.values()), default=1),
        "lanes": m.target.lanes,
    }
