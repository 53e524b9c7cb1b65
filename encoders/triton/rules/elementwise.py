"""Ops that work on each element alone, and ops that only make or change a layout."""

from ....solver.problem import Variable, relation
from ...ir.graph import Op
from .. import costs, miscompiles
from ..attributes import Layout, is_buffer, is_tensor, layout_of
from ..layouts import Shape, linear
from ..model import CONVERT, Model, rule
from ..pins import SET_LAYOUT

_FREE = frozenset(
    [
        "arith.constant",
        "arith.bitcast",
        "arith.trunci",
        "tt.bitcast",
        "tt.splat",
        "tt.make_range",
        "ub.poison",
        "tt.int_to_ptr",
        "tt.ptr_to_int",
    ]
)
_INSTRUCTIONS = {
    **dict.fromkeys(["arith.divf", "math.exp", "math.exp2", "math.rsqrt", "math.sqrt"], 4),
    **dict.fromkeys(["arith.divsi", "arith.divui", "arith.remsi", "arith.remui"], 12),
    **dict.fromkeys(["tt.precise_divf", "tt.precise_sqrt", "arith.remf"], 12),
    **dict.fromkeys(["math.log", "math.log2", "math.sin", "math.cos", "math.erf"], 16),
    "tt.extern_elementwise": 16,
}


def instructions(op: Op) -> int:
    """Roughly, for one element. An op with a body takes those of its body."""
    if op.regions:
        return sum(instructions(o) for r in op.regions for block in r for o in block.ops[:-1]) or 1
    return 0 if op.name in _FREE else _INSTRUCTIONS.get(op.name, 1)


def _is_laid_out_as(layout: Layout, other: Layout, shape: Shape) -> bool:
    return (linear(layout, shape) or layout) == (linear(other, shape) or other)


def _follow_pin(op: Op, m: Model, variable: Variable) -> None:
    """Equalities alone would allow any order of registers across a split, or after a repair."""
    value = next(filter(is_tensor, (*op.results, *op.operands)), None)
    if value is not None and (pin := m.clones.pins.get(value)) and not m.is_unwritten(pin.op):
        holds = relation(_is_laid_out_as, pin.layout, value.type.shape)
        message = f"set_auto_layout asks for {layout_of(pin.op.result)}"
        m.require(pin.op, variable, holds, "gluon.written", message, annotation=True)
        m.add_candidates(variable, [pin.layout])
        m.pinned.add(variable)


@rule("arith.*", "math.*", "ub.poison", "tt.make_range", "tt.splat", "tt.addptr", "tt.bitcast")
@rule("tt.int_to_ptr", "tt.ptr_to_int", "tt.fp_to_fp", "tt.clampf", "tt.mulhiui", "tt.approx_divf")
@rule("tt.precise_divf", "tt.precise_sqrt", "tt.extern_elementwise")
def elementwise(op: Op, m: Model) -> None:
    if (variable := m.together(op)) is not None:
        _follow_pin(op, m, variable)
    tensors = [value.type.shape for value in (*op.results, *op.operands) if is_tensor(value)]
    if len(set(tensors)) > 1:
        m.malformed(op, "elementwise.shapes", f"the tensors of `{op.name}` differ in shape")
    elif any(map(m.clones.is_index, op.results)):
        return
    elif variable is not None and tensors and (times := instructions(op)):
        work = relation(costs.arithmetic, tensors[0])
        m.charge(op, variable, work, "arithmetic", "computing", times=times)


def keep_threads(op: Op, m: Model) -> None:
    """Each thread goes on running `op` on the elements that it had, in the same order."""
    if op.name in ("tt.reduce", "tt.scan"):
        m.keep_layouts(op)
        return
    m.keep_layouts(op, convertible=False)
    variables = [m.uses[op, n].variable for n, v in enumerate(op.operands) if is_tensor(v)]
    variables += [m.values[v] for v in op.results if is_tensor(v)]
    m.tie(op, variables)
    if variables:
        _follow_pin(op, m, variables[0])


@rule("tt.map_elementwise")
def mapping(op: Op, m: Model) -> None:
    """With `pack`, its body sees which elements a thread holds together."""
    (keep_threads if op.integer("pack") > 1 else elementwise)(op, m)


def _packs_alike(layout: Layout, stock: Layout, shape: Shape, bits: int) -> bool:
    mine, theirs = costs.held(layout, shape), costs.held(stock, shape)
    return mine is None or theirs is None or mine.registers[:bits] == theirs.registers[:bits]


@rule("tt.elementwise_inline_asm")
def inline_assembly(op: Op, m: Model) -> None:
    elementwise(op, m)
    result, bits = op.results[0], (op.integer("packed_element") - 1).bit_length()
    if bits and is_tensor(result):
        message = "the assembly is given the same elements together as before"
        facts = layout_of(result), result.type.shape, bits
        m.require(op, m.values[result], relation(_packs_alike, *facts), "asm.packed", message)


@rule("tt.assert", "tt.unsplat")
def any_layout(op: Op, m: Model) -> None:
    m.together(op)


@rule("tt.print")
def printing(op: Op, m: Model) -> None:
    """Each thread prints what it holds, so the layout shows in the output."""
    m.keep_layouts(op)


@rule(CONVERT)
def convert_layout(op: Op, m: Model) -> None:
    if op.operands[0].type.shape != op.result.type.shape or is_buffer(op.result):
        m.malformed(op, "convert.shapes", "a conversion cannot change a tensor's shape")
        m.keep_layouts(op)
        return
    m.use(op, 0, m.result(op, convertible=False))
    miscompiles.require_shuffled_rightly(op, m)


@rule(SET_LAYOUT)
def set_auto_layout(op: Op, m: Model) -> None:
    m.use(op, 0, m.result(op, convertible=False), convertible=True)
