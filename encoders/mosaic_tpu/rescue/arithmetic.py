"""Rewrites of the ops that compute: in 32 bits, with one rounding back to the narrow type."""

from ...ir.graph import Op, Value, element_bits
from ...ir.script import Vector, array
from ..rules.elementwise import POINTWISE
from ..rules.transfer import names
from .emitting import UNEQUAL, WORD, Emitter, Inexpressible, resized, rewriter, vector_of

_UNSIGNED = names("arith", "divui extui maxui minui remui shrui uitofp")
_LOGICAL = names("arith", "andi ori xori")
_FIRST_UNSIGNED_PREDICATE = 6
_SEE_THE_WIDTH = (*names("math", "ctlz ctpop cttz"), "arith.bitcast")
WIDENED = sorted(
    name
    for name in POINTWISE.difference(_SEE_THE_WIDTH)
    if name.startswith(("arith", "math", "tpu.logistic", "tpu.reciprocal")) and "index" not in name
)
CASTS = names("arith", "extf extsi extui fptosi fptoui sitofp truncf trunci uitofp")

_REDUCTIONS = {
    ("add", "f32"): ("0.0", "arith.addf"),
    ("add", WORD): (0, "arith.addi"),
    ("maximumf", "f32"): ("0xFF800000", "arith.maximumf"),
    ("minimumf", "f32"): ("0x7F800000", "arith.minimumf"),
    ("maxsi", WORD): (-(2**31), "arith.maxsi"),
    ("minsi", WORD): (2**31 - 1, "arith.minsi"),
}
"""By kind and element: what it starts from, and the op that takes one step."""


def _is_float(element: str) -> bool:
    return "f" in element


def _wide(e: Emitter, value: Value, unsigned: bool = False) -> Vector:
    """The same numbers."""
    x = vector_of(value)
    if element_bits(x.element) == 32:
        return x
    if _is_float(x.element):
        return e.add("arith.extf", [x], None, "f32")
    return e.add("arith.extui" if unsigned else "arith.extsi", [x], None, WORD)


def _finish(e: Emitter, wide: Vector) -> None:
    kind = e.at.result.type
    if _is_float(kind.element) and kind.bits < 32:
        wide = e.add("arith.truncf", [e.view(wide, kind.shape)], None, kind.element)
    e.finish(wide)


@rewriter(*WIDENED)
def pointwise(op: Op, e: Emitter) -> None:
    if op.name == "arith.select":
        _select(op, e)
        return
    compares, on_masks = "predicate" in op.attributes, op.operands[0].type.bits == 1
    unsigned = op.name in _UNSIGNED or (
        op.name == "arith.cmpi" and op.integer("predicate") >= _FIRST_UNSIGNED_PREDICATE
    )
    if on_masks:  # As a signed number, a true mask is -1.
        if not (compares and op.integer("predicate") <= 1) and op.name not in _LOGICAL:
            raise Inexpressible
        unsigned = True
    operands = [_wide(e, value, unsigned) for value in op.operands]
    element = "i1" if op.result.type.bits == 1 and (compares or not on_masks) else ""
    kept = {name: text for name, text in op.attributes.items() if name != "overflowFlags"}
    _finish(e, e.add(op.name, operands, None, element, **kept))


def _select(op: Op, e: Emitter) -> None:
    condition, yes, no = op.operands
    options = [e.words(vector_of(value)) for value in (yes, no)]
    mask: Vector | int = condition.id
    if condition.type.kind == "vector":
        mask = e.compare(UNEQUAL, e.words(vector_of(condition)), 0)
    e.finish(e.add("arith.select", [mask, *options], options[0].shape, WORD))


@rewriter(*CASTS)
def cast(op: Op, e: Emitter) -> None:
    source, result = op.operands[0].type, op.result.type
    unsigned = op.name in _UNSIGNED
    if (source.bits == 1 and not unsigned) or result.bits == 1:
        raise Inexpressible
    x = _wide(e, op.operands[0], unsigned)
    if op.name in ("arith.sitofp", "arith.uitofp"):
        if source.bits == 32:  # It could round twice.
            raise Inexpressible
        x = e.add("arith.sitofp", [x], None, "f32")
    elif op.name in ("arith.fptosi", "arith.fptoui"):
        x = _to_integers(e, x, result.bits, signed=op.name == "arith.fptosi")
    _finish(e, x)


def _to_integers(e: Emitter, x: Vector, bits: int, signed: bool) -> Vector:
    """A TPU saturates, where truncating a word would wrap."""
    if bits < 32:
        low = -(2 ** (bits - 1)) * signed
        for name, bound in (("arith.maximumf", low), ("arith.minimumf", low + 2**bits - 1)):
            x = e.add(name, [x, e.full(float(bound), x.shape, "f32")])
    elif not signed:
        raise Inexpressible
    return e.add("arith.fptosi", [x], None, WORD)


@rewriter("tpu.iota")
def iota(op: Op, e: Emitter) -> None:
    e.finish(e.add(op.name, [], op.result.type.shape, WORD, **op.attributes))


@rewriter("vector.multi_reduction")
def reduction(op: Op, e: Emitter) -> None:
    """One axis at a time. A narrow unsigned number is a signed word that is not negative."""
    kind = op.attributes["kind"].partition("<")[2].rstrip(">")
    unsigned = kind.endswith("ui") and op.operands[0].type.bits < 32
    x, start = (_wide(e, value, unsigned) for value in op.operands)
    key = kind.replace("ui", "si") if unsigned else kind, x.element
    if key not in _REDUCTIONS or op.operands[0].type.bits == 1:
        raise Inexpressible
    neutral, step = _REDUCTIONS[key]
    axes = sorted(axis - len(x.shape) for axis in op.integers("reduction_dims"))
    x = e.lifted(x)
    for axis in axes:
        shape = resized(x.shape, axis)
        reduced = e.add(
            op.name,
            [x, e.full(neutral, shape, x.element)],
            shape,
            kind=f"#vector.kind<{key[0]}>",
            reduction_dims=array([len(x.shape) + axis]),
        )
        x = e.view(reduced, resized(x.shape, axis, 1))
    _finish(e, e.add(step, [e.view(x, start.shape), start]))


@rewriter("tpu.reduce_index")
def arg_reduction(op: Op, e: Emitter) -> None:
    x = _wide(e, op.operands[0])
    e.finish(e.add(op.name, [x], op.result.type.shape, WORD, **op.attributes))
