"""Blackwell's tensor memory, and the MMA that accumulates in it."""

from ....solver.problem import Variable, relation
from ...ir.graph import Op, Type
from .. import named, targets
from ..layouts import Layout, Shape, Tmem, divides, elements_per_thread
from ..model import Model, rule
from ..refs import PLAIN, SWIZZLES, Kind, Transforms, kind_of
from .matmul import smem_operand
from .reductions import reduces_to
from .views import tmem_buffer


def _plain(op: Op, m: Model) -> None:
    message = f"{op.name.partition('.')[2]} needs a buffer with no transforms"
    m.one_of(op, m.use(op, 0), (PLAIN,), "smem.plain", message)


def _demand(op: Op, m: Model, position: int, role: str, *options: Tmem | None) -> None:
    wanted = tuple(option for option in options if option)
    message = f"{op.name.partition('.')[2]} needs its {role} in " + (
        " or ".join(map(str, wanted)) or "64 or 128 rows of tensor memory"
    )
    m.one_of(op, m.use(op, position), wanted, f"tmem.{role.replace(' ', '_')}", message)


def _fits_allocation(layout: Tmem, shape: Shape, packing: int) -> bool:
    """Columns are allocated in powers of two, and at least 32."""
    allocated = max(32, 1 << (shape[1] // packing - 1).bit_length())
    return shape[0] * shape[1] * layout.tiled.copies <= 128 * layout.tiled.vector * allocated


@rule("mosaic_gpu.tmem_alloc")
def allocate(op: Op, m: Model) -> None:
    _plain(op, m)
    packing = op.integer("packing") if "packing" in op.attributes else 1
    holds = relation(_fits_allocation, op.result.type.shape, packing)
    message = "the layout must fit the columns that were allocated"
    m.lowering_requires(op, tmem_buffer(op, m), holds, "tmem.columns", message)


@rule("mosaic_gpu.tmem_dealloc")
def free(op: Op, m: Model) -> None:
    m.use(op, 0)


def _transfers(layout: Layout, memory: Tmem, type: Type) -> bool:
    columns, packing = type.shape[1], memory.tiled.vector
    if layout == memory.tiled and packing * type.bits == 32:
        return True
    if memory == named.tmem_default(packing):
        native = type.bits == 32 or (type.bits, packing) == (16, 1)
        return layout == named.TCGEN05 or (layout == named.TMEM_NATIVE and native)
    if memory == named.tmem_half_lane(columns, packing):
        return layout == named.WGMMA
    collective = memory == named.tmem_m64_collective(columns, packing)
    return collective and layout == named.m64_collective(columns)


def _has_instruction(layout: Layout, memory: Tmem, bits: int) -> bool:
    """Only the memory's own layout moves elements narrower than 16 bits."""
    return layout == memory.tiled or bits in (16, 32)


def _columns_moved(layout: Layout, memory: Tmem, shape: Shape) -> int:
    return (
        elements_per_thread(memory.tiled, shape) // memory.tiled.vector * targets.INSTRUCTION // 8
    )


def _transfer(op: Op, m: Model, layout: Variable, position: int) -> None:
    type, scope = op.operands[position].type, (layout, m.use(op, position))
    m.anchors.add(layout)
    message = "each layout of tensor memory moves to and from only a few register layouts"
    m.require(op, scope, relation(_transfers, type), "tmem.transfer", message)
    message = f"{type.element} moves only in the layout of the tensor memory itself"
    m.lowering_requires(op, scope, relation(_has_instruction, type.bits), "tmem.width", message)
    m.charge(op, scope, relation(_columns_moved, type.shape), "transfer", f"moving {type} in TMEM")


@rule("mosaic_gpu.async_load_tmem")
def load(op: Op, m: Model) -> None:
    layout = m.define(op.results[0])
    _transfer(op, m, layout, 0)
    for reduced in op.results[1:]:
        message = "the reduced row stays with the thread that loaded it"
        holds = relation(reduces_to, (-1,))
        m.require(op, (layout, m.define(reduced)), holds, "tmem.reduce", message)
        native = named.TMEM_NATIVE, named.tmem_native(1)
        if m.mode.lowering:
            m.one_of(op, layout, native, "tmem.reduce_rows", "a reducing load gives a thread a row")


@rule("mosaic_gpu.async_store_tmem")
def store(op: Op, m: Model) -> None:
    _transfer(op, m, m.use(op, 0), 1)


@rule("mosaic_gpu.async_store_smem_to_tmem")
def copy(op: Op, m: Model) -> None:
    smem_operand(op, m, 0, (*SWIZZLES, 16))
    _demand(op, m, 1, "destination", named.tmem_default(32 // op.operands[1].type.bits))


@rule("mosaic_gpu.async_store_sparse_metadata_smem_to_tmem")
def copy_sparse_metadata(op: Op, m: Model) -> None:
    _plain(op, m)
    _demand(op, m, 1, "destination", named.SPARSE_METADATA)


@rule("mosaic_gpu.async_store_scales_smem_to_tmem")
def copy_scales(op: Op, m: Model) -> None:
    source, destination = (value.type.shape for value in op.operands[:2])
    halved = source == (1, destination[1] // 4, 64, 16)
    _plain(op, m)
    _demand(op, m, 1, "destination", named.B_SCALES_M64_COLLECTIVE if halved else named.SCALES)


def _splits_columns(transforms: Transforms, columns: int, bits: int) -> bool:
    half = columns // 2
    return 8 * transforms.swizzle // bits <= half and divides(transforms.tiling[-1:], (half,))


def _divides_depth(transforms: Transforms, depth: int, bits: int, longest_step: int) -> bool:
    step = min(transforms.swizzle, longest_step)
    return step > 0 and depth * bits % (8 * step) == 0


@rule("mosaic_gpu.tcgen05_mma")
def mma(op: Op, m: Model) -> None:
    accumulator, a, b = (value.type for value in op.operands[:3])
    collective, short = op.flag("collective"), accumulator.shape[0] == 64
    _demand(op, m, 0, "accumulator", named.tmem_for_mma(accumulator.shape, collective, 1))
    if kind_of(a) is Kind.TMEM:
        _demand(op, m, 1, "left operand", named.tmem_for_mma(a.shape, collective, 32 // a.bits))
        operands = []
    else:
        operands = [(smem_operand(op, m, 1), a)]
    right = smem_operand(op, m, 2)
    step = min(SWIZZLES) if m.mode.release.steps_within_swizzles else max(SWIZZLES)
    for operand, type in (*operands, (right, b)):
        message = f"tcgen05_mma needs a swizzle that divides K = {b.shape[0]}"
        holds = relation(_divides_depth, b.shape[0], type.bits, step)
        m.lowering_requires(op, operand, holds, "mma.k", message)
    if short and not collective:
        message = "with 64 rows, each half of the lanes takes half of N, in whole tiles"
        m.require(op, right, relation(_splits_columns, b.shape[1], b.bits), "mma.halves", message)
    a_scales = [named.SCALES]
    if m.target >= (10, 7) and m.target.major == 10 and not (collective and short):
        a_scales.append(named.tmem_default(4))
    b_scales = named.B_SCALES_M64_COLLECTIVE if collective and short else named.SCALES
    roles = {"A scales": a_scales, "B scales": [b_scales], "metadata": [named.SPARSE_METADATA]}
    position = 4
    for (role, options), present in zip(roles.items(), op.segments()[4:], strict=True):
        if present:
            _demand(op, m, position, role, *options)
            position += 1
