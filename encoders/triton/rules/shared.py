"""Buffers in shared memory, their views, and transfers between them and registers."""

from ....solver.problem import Variable, relation
from ...ir.graph import Op, Value
from .. import buffers, costs
from ..attributes import Layout, is_tensor, layout_of
from ..families import coalesced, row_major
from ..indices.values import pointee_bits
from ..model import Model, rule
from ..steps import step_of
from .memory import access, describe

_SMALLEST_ASYNC_COPY = 4


def _transfer(
    op: Op, m: Model, tensor: Variable, buffer: Variable, value: Value, store: bool
) -> None:
    transfer = buffers.transfer_of(value, store)
    if m.subjects[tensor].value.type.shape != transfer.shape:
        m.malformed(op, "shared.shapes", f"the tensor of `{op.name}` is not the size of its buffer")
        return
    m.transfers.append((op, tensor, buffer, transfer))
    name, doing = ("shared.store", "writing") if store else ("shared.load", "reading")
    work = relation(buffers.shared_access, transfer, m.target)
    m.charge(op, (tensor, buffer), work, name, f"{doing} shared memory")
    shape = transfer.shape
    order = row_major(shape, buffers.fastest_axis(layout_of(value), transfer.whole))
    vector = max(8 * m.target.vector_bytes // transfer.bits, 1)
    m.add_family(tensor, coalesced(shape, order, vector, m.target.lanes, m.warps(op), m.is_wide))


@rule("ttg.local_alloc")
def allocation(op: Op, m: Model) -> None:
    value, buffer = op.result, m.result(op, convertible=False)
    stated = layout_of(value)
    if not (m.wishes.reswizzle and buffers.in_shared_memory(value)):
        message = f"the buffer is allocated as {stated}"
        m.require_layout(op, buffer, stated, "shared.written", message, annotation=m.gluon)
    if op.operands:
        _transfer(op, m, m.operand(op, 0), buffer, value, store=True)


@rule("ttg.local_load")
def local_load(op: Op, m: Model) -> None:
    _transfer(op, m, m.result(op), m.operand(op, 0), op.operands[0], store=False)


@rule("ttg.local_store")
def local_store(op: Op, m: Model) -> None:
    _transfer(op, m, m.operand(op, 0), m.operand(op, 1), op.operands[1], store=True)


@rule("ttg.local_dealloc", "ttg.memdesc_index")
def view(op: Op, m: Model) -> None:
    if all(layout_of(result) is layout_of(op.operands[0]) for result in op.results):
        m.together(op)
    else:
        m.keep_layouts(op)


@rule("ttg.memdesc_trans")
def transposed_view(op: Op, m: Model) -> None:
    message = "a transposed view has its buffer's swizzle"
    m.link(op, m.operand(op, 0), m.result(op), step_of(op, m.release), "shared.trans", message)


def _copies_words(
    layout: Layout, shared: Layout, known: costs.AddressPattern, transfer: buffers.Transfer
) -> bool:
    read = costs.vector(layout, known) * known.bytes
    return min(read, buffers.vector_bytes(layout, shared, transfer)) >= _SMALLEST_ASYNC_COPY


@rule("ttg.async_copy_global_to_local")
def asynchronous_copy(op: Op, m: Model) -> None:
    pointer, destination = op.operands[:2]
    bits, mask = pointee_bits(pointer), 2 if op.segments()[2] else None
    variable = access(op, m, address=0, bits=bits, mask=mask)
    m.keep_layout(op, variable, "copy.kept", "an asynchronous copy keeps the layouts that it has")
    m.keep_layouts(op)
    if layout_of(pointer).is_auto:
        transfer = buffers.transfer_of(destination, store=True)
        facts = layout_of(destination), describe(op, m, 0, bits, mask, False, None), transfer
        message = f"an asynchronous copy moves at least {_SMALLEST_ASYNC_COPY} bytes a lane"
        m.require(op, variable, relation(_copies_words, *facts), "copy.width", message)


@rule("ttg.memdesc_subslice", "ttg.memdesc_reshape", "ttg.memdesc_reinterpret")
@rule("ttg.local_gather", "ttg.local_scatter", "ttg.local_atomic_scatter_rmw")
@rule(*[f"ttng.{name}_barrier" for name in ("init", "inval", "wait", "arrive")])
@rule(*[f"ttng.tmem_{name}" for name in ("alloc", "load", "store", "copy", "subslice", "wait")])
@rule("ttng.barrier_expect", "ttng.async_copy_mbarrier_arrive", "ttng.tc_gen5_commit")
@rule("ttng.async_shared_store", "ttng.clc_try_cancel", "ttng.clc_load_result")
def kept(op: Op, m: Model) -> None:
    """The hardware dictates these layouts, or the op depends on where each element lies."""
    m.keep_layouts(op)
    if any(layout_of(v).is_auto for v in op.operands if is_tensor(v)):
        m.notice("unchecked_op", f"tilesat does not check the layouts of `{op.name}`", op)
