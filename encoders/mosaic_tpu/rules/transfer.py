"""What a rule returns, and the ops that need none."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from ....solver.problem import CACHE_SIZE, Relation, relation
from ...builder import Registry
from ...ir.graph import Op, Value
from ..layouts import Form, Layout, native
from ..targets import Chip, Work


class Plan(NamedTuple):
    """The layouts that an op takes its operands in and gives its result in."""

    operands: tuple[Any, ...]
    result: Layout | None
    work: Work = Work()


class Transfer(NamedTuple):
    """`infer(layouts)` is the Plan for operands that arrive in `layouts`, or None if refused."""

    name: str
    message: str
    infer: Relation
    pointwise: bool = False
    """The operands and the result have one shape, and so have the same candidates."""
    buffer: Value | None = None
    """A scratch buffer whose tiling is open. Its Tiles follow the operands' layouts."""
    order: Relation | None = None
    """From the first operand's layout to what fixes the order of rounding, which must stay."""
    refusal: str = ""
    """Why some layouts are refused."""
    annotation: bool = False
    kind: Literal["slice", "splat", "unknown"] | None = None
    """Slices of one value share a relayout, a splat stays one, and an unknown op has no choice."""


type Rule = Callable[[Op, tuple[Form, ...], Chip], Transfer | None]
"""Takes the forms of the op's vector operands. None leaves the op to libtpu."""

RULES = Registry[Rule]()
rule = RULES.rule


def names(prefix: str, words: str) -> tuple[str, ...]:
    return tuple(f"{prefix}.{word}" for word in words.split())


@lru_cache(CACHE_SIZE)
def plan_for(infer: Relation, layouts: tuple[Hashable, ...]) -> Plan | None:
    plan: Plan | None = infer(layouts)
    return plan


def result_form(op: Op) -> Form:
    return Form.of(op.results[0].type)


def _always(_: tuple[Layout, ...], plan: Plan) -> Plan:
    return plan


def fixed(name: str, message: str, plan: Plan) -> Transfer:
    return Transfer(name, message, relation(_always, plan))


def all_native(op: Op, forms: tuple[Form, ...], work: Work = Work()) -> Plan:  # noqa: B008
    has_vector = op.results and op.results[0].type.kind == "vector"
    return Plan(tuple(map(native, forms)), native(result_form(op)) if has_vector else None, work)


def constant_of(value: Value) -> int | None:
    """The value of a scalar integer, where libtpu's folding would find it."""
    op = value.owner
    if value.is_argument or value.type.kind != "scalar" or value.type.element[0] != "i":
        return None
    if op.name == "arith.constant":
        return op.integer("value")
    if op.name in ("arith.index_cast", "tpu.assume_multiple"):
        return constant_of(op.operands[0])
    return _folded(op, 4)


_FOLDS: dict[str, Callable[[int, int], int]] = {
    "arith.addi": int.__add__,
    "arith.subi": int.__sub__,
    "arith.muli": int.__mul__,
}


def _folded(op: Op, depth: int) -> int | None:
    if op.name == "arith.constant":
        return op.integer("value")
    if op.name not in _FOLDS or not depth or any(v.is_argument for v in op.operands):
        return None
    left, right = (_folded(v.owner, depth - 1) for v in op.operands)
    return None if left is None or right is None else _FOLDS[op.name](left, right)


CONTROL_FLOW = (*names("scf", "for while if yield condition"), *names("tpu", "region trace yield"))
"""Modelled by the walk over the module, in flow.py."""

MEMREF_VIEWS = names(
    "tpu",
    "erase_memref_layout memref_bitcast memref_reshape memref_slice memref_squeeze"
    " reinterpret_cast annotate",
)
"""Modelled by buffers.py, since they decide the tiling that a load or a store sees."""

LAYOUT_FREE = names(
    "tpu",
    "assume_multiple barrier core_id delay device_id enqueue_dma enqueue_indirect_dma"
    " fetch_and_add_sync internal_scratch iteration_bound log_buffer prng_set_seed_32 sem_alloc"
    " sem_barrier sem_read sem_signal sem_wait subcore_id trace_start trace_stop trace_value"
    " wait_dma wait_dma2 wait_indirect_dma",
)
"""They touch no vector. A DMA copies whole tiles, so its buffers keep the tiling that they have."""

SPARSECORE_ONLY = names("tpu", "scan_count sort vector_load_idx vector_store_idx")
"""SparseCore vectors are one register each, and have no layouts."""

AFTER_LAYOUTS = names("tpu", "roll_vectors unroll_vectors")
"""libtpu makes these while it applies layouts. They join and split vregs, and have none."""
