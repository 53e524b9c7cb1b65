"""Blackwell's tensor memory: transfers to and from registers, and the dots that use it."""

from collections.abc import Iterable

from ....solver.problem import Relation, Variable, is_one_of, relation
from ...ir.graph import Op, Value
from .. import buffers, costs, tcgen05
from ..attributes import Layout, is_tensor, layout_of
from ..model import Model, rule
from ..steps import Reduce
from ..tcgen05 import Dot, Flaw
from ..tensor_memory import block_bases
from ..tensor_memory_access import Tile, register_layouts, suits
from .block_order import DOTS, require_one_order
from .dot import ELEMENT_FORMATS, charge_product
from .shared import kept

_CHIPS, _REDUCING_CHIPS = range(100, 120), range(103, 120)

rule("ttng.tmem_wait")(kept)


def _refuse(op: Op, m: Model, flaws: Iterable[Flaw]) -> bool:
    """Whether there are any."""
    for flaw in (found := list(flaws)):
        if flaw.miscompiles:
            variable, never = m.operand(op, 0), relation(is_one_of, ())
            m.require(op, variable, never, flaw.rule, flaw.message, miscompiles=True)
        else:
            m.unsatisfiable(op, flaw.rule, flaw.message)
        m.remedy(op, flaw.rule, flaw.remedy)
    return bool(found)


def _require(
    op: Op, m: Model, variable: Variable, holds: Relation, flaw: Flaw, others: Iterable[Layout]
) -> None:
    """`others` hold too. They are for AutoLayout, and for a fix of what an author wrote."""
    m.require(op, variable, holds, flaw.rule, flaw.message, miscompiles=flaw.miscompiles)
    m.remedy(op, flaw.rule, flaw.remedy)
    if m.gluon:
        m.add_candidates(variable, others)
    else:
        m.keep_layout(op, variable, "op.kept", f"`{op.name}` keeps the layouts that it has")


def _transfer(op: Op, m: Model, tensor: Variable, buffer: Value, reduces: bool = False) -> None:
    tile, warps = Tile.of(buffer.type), m.warps(op)
    if m.subjects[tensor].value.type.shape != tile.shape:
        m.malformed(op, "tmem.shapes", f"the tensor of `{op.name}` is not the size of its buffer")
        return
    holds = relation(suits, tile, reduces, m.release)
    layouts = [*filter(holds, register_layouts(tile, warps, m.blocks, m.release))]
    flaw = tcgen05.access_flaw(tile, warps, reduces)
    if layouts:
        flaw = tcgen05.layout_flaw(op.name == "ttng.tmem_load", reduces)
    _require(op, m, tensor, holds, flaw, layouts)
    require_one_order(op, m)
    if m.gluon:
        work = relation(costs.arithmetic, tile.shape)
        m.charge(op, tensor, work, "tmem.registers", "moving registers through tensor memory")


@rule("ttng.tmem_alloc")
def allocation(op: Op, m: Model) -> None:
    if m.target.capability not in _CHIPS:
        message = f"{m.target.name} has no tensor memory"
        _refuse(op, m, [Flaw("tmem.target", message, "compile it for sm_100a")])
    if op.operands:
        _transfer(op, m, m.operand(op, 0), op.results[0])


@rule("ttng.tmem_subslice")
def subslice(op: Op, m: Model) -> None:
    if len(op.result.type.shape) == 2:
        # Releases that call it `offset` verify it themselves.
        start = op.integer("N") if "N" in op.attributes else 0
        _refuse(op, m, tcgen05.slice_flaws(Tile.of(op.result.type), start))


@rule("ttng.tmem_store")
def store(op: Op, m: Model) -> None:
    position = next(at for at, value in enumerate(op.operands) if is_tensor(value))
    _transfer(op, m, m.operand(op, position), op.operands[0])


@rule("ttng.tmem_load")
def load(op: Op, m: Model) -> None:
    extremes = [at for at, value in enumerate(op.results) if at and is_tensor(value)]
    _transfer(op, m, loaded := m.result(op), op.operands[0], reduces=bool(extremes))
    if any(map(any, block_bases(layout_of(op.operands[0])))):
        message = "blocks share out a loaded tensor as they do its buffer: split both another way"
        m.remedy(op, "gluon.written", message)
    for position in extremes:
        step = Reduce(op.results[0].type.shape, op.results[position].type.shape, 1)
        message = "the rows' extremes are in a slice of the tile's layout"
        m.link(op, loaded, m.result(op, position), step, "tmem.extremes", message)
    if extremes and m.target.capability not in _REDUCING_CHIPS:
        message = f"a load reduces only from sm_103a on, and the target is {m.target.name}"
        remedy = "use .load(), and then gl.max or gl.min along axis 1"
        _refuse(op, m, [Flaw("tmem.reducing_target", message, remedy)])


@rule("ttng.tmem_copy")
def copy(op: Op, m: Model) -> None:
    source, tile = (Tile.of(value.type) for value in op.operands[:2])
    if source.shape != tile.shape or _refuse(op, m, tcgen05.copy_flaws(source, tile, m.release)):
        return
    facts = source, tile, m.release
    holds, flaw = relation(tcgen05.copies, *facts), tcgen05.source_flaw(*facts)
    _require(op, m, m.operand(op, 0), holds, flaw, tcgen05.source_layouts(*facts))


@rule(*DOTS)
def tensor_memory_dot(op: Op, m: Model) -> None:
    named = [name for name in ("a_type", "b_type") if name in op.attributes]
    formats = [ELEMENT_FORMATS[op.integer(name)] for name in named]
    a, b, total = (value.type for value in op.operands[:3])
    dot = Dot(a, b, total, m.release, tuple(formats))
    if not dot.is_of_matrices:
        m.malformed(op, "tcgen05.tiles", "tcgen05_mma sums matrices, in a TensorMemoryLayout")
        return
    flaws = [*tcgen05.malformations(dot), *tcgen05.dot_flaws(dot)]
    for index in () if _refuse(op, m, flaws) else (0, 1):
        if buffers.in_shared_memory(op.operands[index]):
            holds, flaw = relation(tcgen05.multiplies, dot, index), tcgen05.operand_flaw(dot, index)
            _require(op, m, m.operand(op, index), holds, flaw, tcgen05.operand_layouts(dot, index))
    m.keep_layouts(op)
    require_one_order(op, m)
    charge_product(op, m, m.uses[op, 2].variable)
