"""Buffers in shared memory, their views, and transfers between them and registers."""

from ....solver.problem import Variable, relation
from ...ir.graph import Op, Value
from .. import buffers, ways
from ..attributes import IN_REGISTERS, Layout, is_tensor, layout_of
from ..families import coalesced, row_major
from ..layouts import per_block
from ..model import ASYNCHRONOUS_COPY, Model, rule
from ..nvidia import SHARED
from ..operand_buffers import has_whole_atoms, swizzled_buffers
from ..steps import step_of, transposition
from ..targets import Work
from .clusters import require_own_buffer

_ATOM_ROWS = 8
_VIEWS = (ways.TRANSPOSED_VIEW, "ttg.memdesc_index")
_ANY_SWIZZLE = (ASYNCHRONOUS_COPY, ways.READ, ways.FREEING, *_VIEWS)


def _transfer(
    op: Op, m: Model, tensor: Variable, buffer: Variable, value: Value, store: bool
) -> None:
    transfer = buffers.transfer_of(value, store)
    if m.subjects[tensor].value.type.shape != transfer.shape:
        m.malformed(op, "shared.shapes", f"the tensor of `{op.name}` is not the size of its buffer")
        return
    m.transfers.append((op, tensor, buffer, transfer))
    require_own_buffer(op, m, (tensor, buffer), transfer.whole)
    name, doing = ("shared.store", "writing") if store else ("shared.load", "reading")
    work = relation(buffers.shared_access, transfer, m.target)
    m.charge(op, (tensor, buffer), work, name, f"{doing} shared memory")
    shape = transfer.shape
    order = row_major(shape, buffers.fastest_axis(layout_of(value), transfer.whole))
    vector = max(8 * m.target.vector_bytes // transfer.bits, 1)
    m.add_family(tensor, coalesced(shape, order, vector, m.target.lanes, m.warps(op), m.is_wide))


def _suits(read: Op, m: Model) -> bool:
    """Whether it reads a dot's operand, for which Triton chose the swizzle, with no conflict."""
    source, layout = read.operands[0], layout_of(read.result)
    found = buffers.traffic(layout, layout_of(source), buffers.transfer_of(source, False), m.target)
    return layout.name == "ttg.dot_op" and found is not None and found.ways == 1


def _swizzles(op: Op, m: Model) -> tuple[Layout, ...]:
    """Others than the compiler's, that all of the buffer's users can take."""
    kind, stated = op.result.type, layout_of(op.result)
    if turned := ways.turned(op.result):
        return (turned,)
    users = [user for view in ways.views(op.result) for user, _ in view.uses]
    if stated.name != "ttg.swizzled_shared" or "CGALayout" in stated.fields:
        return ()
    if len(order := stated["order"]) < 2 or any(user.name not in _ANY_SWIZZLE for user in users):
        return ()
    if not op.operands and all(_suits(user, m) for user in users if user.name == ways.READ):
        return ()
    return buffers.likely_swizzles(kind.shape[-len(order) :], max(kind.bits, 8), order)


def _exchange(buffer: Layout) -> Work:
    """Threads wait for each other's stores before they read."""
    return Work(barriers=buffer is not IN_REGISTERS)


def _require_whole_atoms(op: Op, m: Model, buffer: Variable) -> None:
    stated, kind = layout_of(op.result), op.result.type
    shape = kind.shape[-stated.get("rank", 2) :]
    message = "a swizzled buffer needs 8 rows that are each as wide as its swizzle, in each block"
    m.require(op, buffer, relation(has_whole_atoms, shape), "shared.atoms", message)
    if min(per_block(stated, shape)) < _ATOM_ROWS:
        m.remedy(op, "shared.atoms", f"give each block {_ATOM_ROWS} elements along each axis")
    else:
        m.remedy(op, "shared.atoms", "narrow the swizzle to the bytes that a block has of a row")
    if m.gluon and len(shape) == 2 and not has_whole_atoms(stated, shape):
        m.add_candidates(buffer, swizzled_buffers(stated, shape, stated["elementBitWidth"]))


@rule(ways.ALLOCATION)
def allocation(op: Op, m: Model) -> None:
    value, buffer = op.result, m.result(op, convertible=False)
    stated, is_shared = layout_of(value), buffers.in_shared_memory(value)
    is_free = m.chooses_ways and is_shared
    others = [IN_REGISTERS] if is_free and ways.round_trip(op) else []
    if is_free and op.operands:
        m.charge(op, buffer, relation(_exchange), "shared.barrier", "waiting for the stores")
    if m.wishes.reswizzle and is_shared:
        m.add_candidates(buffer, others)
    elif is_free and (others := [*others, *_swizzles(op, m)]):
        m.fixed[buffer] = [stated, *others]
    else:
        message = f"the buffer is allocated as {stated}"
        m.require_layout(op, buffer, stated, "shared.written", message, annotation=m.gluon)
    if stated.name == SHARED and not stated.get("fp4Padded"):
        _require_whole_atoms(op, m, buffer)
    if op.operands:
        _transfer(op, m, m.operand(op, 0), buffer, value, store=True)


def _is_buffered_or(buffer: Layout, registers: Layout, wanted: Layout | None) -> bool:
    return buffer is not IN_REGISTERS or registers is wanted


def _offer_registers(op: Op, m: Model, store: Op) -> None:
    """Without its buffer, the tile is already in the layout in which `op` would have read it."""
    stored, buffer, read = m.uses[store, 0].variable, m.uses[op, 0].variable, m.values[op.result]
    view, wanted = op.operands[0].owner, m.stated[read]
    before = wanted if view is store else transposition(view, m.release).backward(wanted)
    message = "with no buffer, a tile is computed in the layout of the dot's operand"
    for variable, layout in ((stored, before), (read, wanted)):
        m.require(op, (buffer, variable), relation(_is_buffered_or, layout), "way.direct", message)
    m.add_candidates(stored, [before] if before else [])


@rule(ways.READ)
def local_load(op: Op, m: Model) -> None:
    _transfer(op, m, m.result(op), m.operand(op, 0), op.operands[0], store=False)
    if m.chooses_ways and (store := ways.store_behind(op)):
        _offer_registers(op, m, store)


@rule("ttg.local_store")
def local_store(op: Op, m: Model) -> None:
    _transfer(op, m, m.operand(op, 0), m.operand(op, 1), op.operands[1], store=True)


@rule("ttg.local_dealloc", "ttg.memdesc_index")
def view(op: Op, m: Model) -> None:
    if all(layout_of(result) is layout_of(op.operands[0]) for result in op.results):
        m.together(op)
    else:
        m.keep_layouts(op)


def _needs_no_flag(buffer: Layout, view: Layout) -> bool:
    """Whether a view is told from its buffer by more than `transposed` with no swizzle."""
    is_turned = view.get("transposed") != buffer.get("transposed")
    return not (is_turned and view.get("swizzlingByteWidth") == 0)


@rule("ttg.memdesc_trans")
def transposed_view(op: Op, m: Model) -> None:
    buffer, view = m.operand(op, 0), m.result(op)
    message = "a transposed view has its buffer's swizzle"
    m.link(op, buffer, view, step_of(op, m.release), "shared.trans", message)
    if m.gluon and not m.release.turns_unswizzled and min(op.result.type.shape[-2:]) > 1:
        message = f"Triton {m.release.name} transposes an NVMMA buffer only if it has a swizzle"
        holds = relation(_needs_no_flag)
        m.require(op, (buffer, view), holds, "shared.unswizzled", message, miscompiles=True)
        m.remedy(op, "shared.unswizzled", "swizzle the buffer, or use Triton 3.8 or later")


@rule("ttg.memdesc_subslice", "ttg.memdesc_reshape", "ttg.memdesc_reinterpret")
@rule("ttg.local_gather", "ttg.local_scatter", "ttg.local_atomic_scatter_rmw")
@rule(*[f"ttng.{name}_barrier" for name in ("init", "inval", "wait", "arrive")])
@rule("ttng.barrier_expect", "ttng.async_copy_mbarrier_arrive", "ttng.tc_gen5_commit")
@rule("ttng.async_shared_store", "ttng.clc_try_cancel", "ttng.clc_load_result")
def kept(op: Op, m: Model) -> None:
    """The hardware dictates these layouts, or the op depends on where each element lies."""
    m.keep_layouts(op)
    if any(layout_of(v).is_auto for v in op.operands if is_tensor(v)):
        m.notice("unchecked_op", f"tilesat does not check the layouts of `{op.name}`", op)
