"""Ops that make vectors, and ops that work on each element where it lies."""

from math import prod

from ....solver.problem import relation
from ...ir.graph import Op
from ..attributes import cast_target, declared
from ..layouts import (
    SPLAT,
    THREADS,
    Layout,
    Shape,
    Strided,
    Tiled,
    elements_per_thread,
    vector_length,
)
from ..model import Model, rule
from ..refs import Kind, kind_of

_ARITH = """addf addi andi bitcast cmpf cmpi divf divsi divui floordivsi maximumf maxsi maxui
minimumf minsi minui mulf muli negf ori remf remsi remui select shli shrsi shrui subf subi xori"""
_MATH = (
    "absf absi atan2 copysign cos ctlz erf exp exp2 log log2 round roundeven rsqrt sin sqrt tanh"
)
_CASTS = "extf extsi extui fptosi fptoui sitofp truncf trunci uitofp"
_KEEPING = [*(f"arith.{name}" for name in _ARITH.split()), *(f"math.{n}" for n in _MATH.split())]
_KEEPING += ["mosaic_gpu.mulf"]
_CASTING = [f"arith.{name}" for name in _CASTS.split()]
ELEMENTWISE = frozenset([*_KEEPING, *_CASTING])
_PACKED = frozenset(["addf", "subf", "mulf", "addi", "subi", "maxsi", "maxui", "minsi", "minui"])
"""For 8-bit elements, the chips that have these at all work on four at a time."""


def repeated_work(layout: Layout, shape: Shape) -> int:
    """The elements that a thread handles beyond its share."""
    if not isinstance(layout, Tiled):
        return 0
    return elements_per_thread(layout, shape) - -(-prod(shape) // THREADS)


@rule(*_KEEPING)
def elementwise(op: Op, m: Model) -> None:
    is_packed = op.name.partition(".")[2] in _PACKED and op.results[0].type.bits == 8
    _in_place(op, m, keeps_splats=not is_packed)
    if is_packed:
        message = "arithmetic on 8-bit elements needs vectors of a multiple of 4"
        m.lowering_requires(op, m.of(op.result), relation(_fills_words, 8), "packed.words", message)


def _in_place(op: Op, m: Model, keeps_splats: bool) -> None:
    result = op.results[0]
    positions = [i for i, value in enumerate(op.operands) if value.type.kind == "vector"]
    operands = [op.operands[i] for i in positions]
    if keeps_splats and all(map(m.is_uniform, operands)):
        layout = m.define_uniform(result)
    else:
        layout = m.define(result, splat=all(map(m.may_be_uniform, operands)))
        if m.has_copies(layout):
            amount = relation(repeated_work, result.type.shape)
            m.charge(op, layout, amount, "elementwise.copies", "threads repeat each other's work")
    for position in positions:
        m.use(op, position, layout)


def _fills_bytes(layout: Layout, bits: int) -> bool:
    return vector_length(layout) * bits % 8 == 0


@rule(*_CASTING)
def cast(op: Op, m: Model) -> None:
    bits = op.result.type.bits
    _in_place(op, m, keeps_splats=bits >= 8)
    if bits < 8:
        message = f"a cast to {bits} bits needs vectors that fill whole bytes"
        m.lowering_requires(
            op, m.of(op.result), relation(_fills_bytes, bits), "cast.bytes", message
        )


def is_uniform_constant(op: Op) -> bool:
    return not op.attributes["value"].startswith(("dense<[", 'dense<"'))


@rule("arith.constant")
def constant(op: Op, m: Model) -> None:
    if not is_uniform_constant(op):
        message = "the lowering has no constants whose elements differ"
        m.unsupported(op, m.define(op.result), "constant.uniform", message)
    else:
        m.define_uniform(op.result)


@rule("vector.broadcast")
def splat(op: Op, m: Model) -> None:
    layout = m.define_uniform(op.result)
    if op.operands[0].type.kind == "vector":
        m.use(op, 0)
        m.one_of(op, layout, (), "broadcast.scalar", "vector.broadcast only takes scalars")


@rule("llvm.mlir.undef")
def undefined(op: Op, m: Model) -> None:
    m.define(op.result, splat=True)


def _vector_runs_along_rows(layout: Layout, shape: Shape) -> bool:
    if isinstance(layout, Strided):
        return shape[-1] % layout.vector == 0
    if layout is SPLAT:
        return False
    axis, step, size = layout.dims[layout.vector_dim]
    return size == 1 or (axis, step) == (-1, 1)


# The lowering's `foreach` adds an element's place in its vector to the last index, whichever axis
# the vector lies along. It accepts any layout, and the GPU then computes with wrong indices.
_INDICES = "needs each thread's vectors to lie within rows, or its indices come out wrong"


@rule("mosaic_gpu.broadcasted_iota")
def iota(op: Op, m: Model) -> None:
    layout, shape = m.define(op.result), op.result.type.shape
    holds = relation(_vector_runs_along_rows, shape)
    m.require(op, layout, holds, "iota.vector", f"an iota {_INDICES}", miscompiles=True)
    m.charge(op, layout, relation(repeated_work, shape), "iota.copies", "threads repeat an iota")


@rule("mosaic_gpu.debug_print")
def debug_print(op: Op, m: Model) -> None:
    holds = relation(_vector_runs_along_rows, op.operands[0].type.shape)
    m.require(op, m.use(op, 0), holds, "print.vector", f"printing {_INDICES}", miscompiles=True)


@rule("mosaic_gpu.print_layout")
def print_layout(op: Op, m: Model) -> None:
    m.use(op, 0, m.of(op.operands[0]))


def _fills_words(layout: Layout, bits: int) -> bool:
    return layout is not SPLAT and layout.vector * bits % 32 == 0


def _is_repacked_in_order(layout: Layout, shape: Shape, bits: int) -> bool:
    vector = vector_length(layout)
    return vector * bits <= 32 or elements_per_thread(layout, shape) == vector


@rule("mosaic_gpu.optimization_barrier")
def optimization_barrier(op: Op, m: Model) -> None:
    for position, (operand, result) in enumerate(zip(op.operands, op.results, strict=True)):
        if operand.type.kind != "vector":
            continue
        layout, bits = m.define(result, m.may_be_uniform(operand)), result.type.bits
        m.use(op, position, layout)
        if bits < 32:
            message = "an optimization barrier needs vectors that fill 32-bit registers"
            m.lowering_requires(op, layout, relation(_fills_words, bits), "barrier.words", message)
        if bits < 32 and not m.mode.release.orders_barriers:
            # The lowering unpacks word by word and repacks vector by vector, and reports nothing.
            holds = relation(_is_repacked_in_order, result.type.shape, bits)
            message = f"an optimization barrier scrambles {bits}-bit vectors longer than 32 bits"
            m.require(op, layout, holds, "barrier.order", message, miscompiles=True)


def _is_kept(source: Layout, target: Layout) -> bool:
    return source in (SPLAT, target)


@rule("mosaic_gpu.layout_cast")
def layout_cast(op: Op, m: Model) -> None:
    source, wanted = op.operands[0], cast_target(op)
    layout = m.define(op.result, m.may_be_uniform(source))
    m.annotated(op, layout, wanted, "layout_cast", "layout_cast")
    if m.mode.checking:
        m.relayout(op, m.use(op, 0), layout, source.type)
    else:
        m.use(op, 0, layout)
    if op.flag("strict"):
        message = "a strict layout_cast never converts"
        m.require(op, (m.of(source), layout), relation(_is_kept), "layout_cast.strict", message)


@rule("mosaic_gpu.custom_primitive")
def custom_primitive(op: Op, m: Model) -> None:
    """Its body is lowered already, for the layouts that it declares."""
    inputs = {i: m.use(op, i) for i, value in enumerate(op.operands) if kind_of(value.type)}
    outputs = {
        i: m.define(v, True) for i, v in enumerate(op.results) if kind_of(v.type) is Kind.VECTOR
    }
    for side, variables in (("in", inputs), ("out", outputs)):
        for position, wanted in declared(op, side):
            message = f"inline_mgpu was written for {wanted}"
            m.anchor(op, variables[position], (wanted,), "custom_primitive", message)
