"""Matrix multiplication on accumulators in registers: wgmma and mma.sync."""

from collections import defaultdict

from ....solver.problem import Variable, is_one_of, relation
from ...ir.graph import Op, Value
from .. import named, targets
from ..candidates import mma_operands
from ..layouts import SPLAT, Layout
from ..model import Model, rule
from ..refs import SWIZZLES, Transforms, atom, ref_of


def _narrowness(transforms: Transforms) -> int:
    """A narrower swizzle means more instructions, each over less of K."""
    return 4 * (128 // (transforms.swizzle or 16) - 1)


def smem_operand(op: Op, m: Model, position: int, swizzles: tuple[int, ...] = SWIZZLES) -> Variable:
    buffer, ref = m.use(op, position), ref_of(op.operands[position].type)
    options = tuple(atom(swizzle, ref.bits, ref.is_transposed) for swizzle in swizzles)
    message = "the tensor cores read tiles of 8 rows, each as wide as the swizzle"
    m.one_of(op, buffer, options, "mma.tiles", message)
    m.charge(op, buffer, relation(_narrowness), "mma.swizzle", "a narrow swizzle slows an MMA")
    return buffer


def _same_swizzle(left: Transforms, right: Transforms) -> bool:
    return left.swizzle == right.swizzle


def _divides_k(transforms: Transforms, k_bits: int, least: int) -> bool:
    return transforms.swizzle >= least and k_bits % (8 * transforms.swizzle) == 0


@rule("mosaic_gpu.wgmma")
def wgmma(op: Op, m: Model) -> None:
    accumulator, a, b = op.operands
    result = m.define(op.result)
    m.use(op, 0, result)
    m.anchor(op, result, (named.WGMMA,), "wgmma.accumulator", "wgmma accumulates in WGMMA")
    m.accumulators |= {accumulator: op, op.result: op}
    right, least = smem_operand(op, m, 2), 32
    if a.type.kind == "vector":
        wanted = named.WGMMA_8BIT if a.type.bits == 8 else named.WGMMA
        message = f"wgmma takes its {a.type.element} left operand from registers in {wanted}"
        m.anchor(op, m.use(op, 1), (wanted,), "wgmma.left", message)
        least = 64 if a.type.element == "i8" else 32
    else:
        scope, message = (
            (smem_operand(op, m, 1), right),
            "wgmma needs one swizzle for both operands",
        )
        m.require(op, scope, relation(_same_swizzle), "wgmma.swizzles", message)
    holds = relation(_divides_k, b.type.shape[0] * b.type.bits, least)
    message = f"wgmma needs a swizzle of at least {least} bytes that divides K = {b.type.shape[0]}"
    m.lowering_requires(op, right, holds, "wgmma.k", message)


def _filled_late(layout: Layout) -> int:
    return targets.SERIALISED_WGMMA if layout is SPLAT else 0


def protect_accumulators(m: Model) -> None:
    """A wgmma writes its registers until it is waited for, which a loop may do much later.

    The lowering would convert them in between without a word.
    """
    neighbours: defaultdict[Value, list[Value]] = defaultdict(list)
    for left, right in m.flows:
        neighbours[left].append(right)
        neighbours[right].append(left)
    pending = list(m.accumulators)
    while pending:
        value = pending.pop()
        op = m.accumulators[value]
        if value.owner is not op and not m.is_uniform(value):
            message = "an accumulator stays in WGMMA while a wgmma may be writing to it"
            m.anchors.add(m.of(value))
            holds = relation(is_one_of, (named.WGMMA, SPLAT))
            m.require(op, m.of(value), holds, "wgmma.in_flight", message, miscompiles=True)
        if value.owner.name == "mosaic_gpu.optimization_barrier":
            message = "a splat accumulator is filled after the fence, which serialises the wgmmas"
            m.charge(op, m.of(value), relation(_filled_late), "wgmma.fence", message)
        for other in neighbours[value]:
            if other not in m.accumulators:
                m.accumulators[other] = op
                pending.append(other)


@rule("mosaic_gpu.mma")
def mma(op: Op, m: Model) -> None:
    result, wanted = m.define(op.result), mma_operands(op)
    m.use(op, 0, result)
    operands = {"accumulator": result, "left": m.use(op, 1), "right": m.use(op, 2)}
    for number, (role, variable) in enumerate(operands.items()):
        message = f"mma has one layout for its {role} operand, in tiles of at least 16x8 a warp"
        m.anchor(op, variable, (wanted[number],) if wanted else (), f"mma.{role}", message)
