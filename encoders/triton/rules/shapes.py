"""Ops that change a tensor's shape and move nothing: each thread keeps its elements."""

from ....solver.problem import Variable, relation
from ...ir.graph import Op, Value
from ..attributes import Layout, layout_of
from ..families import in_words
from ..miscompiles import blamed
from ..model import Model, rule
from ..rounding import keeps_order
from ..steps import Step, is_sound, step_of
from .clusters import require_sliceable, require_splittable

_FP8_SINCE, _WORD = 89, 4
_MESSAGES = {
    "tt.expand_dims": "adding an axis needs the operand in a slice of the result's layout",
    "tt.broadcast": "a broadcast leaves each element with the threads that hold it",
    "tt.reshape": "a reshape leaves each element with the threads that hold it",
    "tt.trans": "a transposition leaves each element with the threads that hold it",
    "tt.split": "splitting needs both halves of each pair in one thread",
    "tt.join": "joining puts both halves of each pair in one thread",
    "ttg.fp4_to_fp": "unpacking leaves both halves of a byte in neighbouring registers",
}


def result_shape(op: Op) -> tuple[int, ...] | None:
    """What the operand's shape and the attributes make of the result's, or None if nothing."""
    source, result = op.operands[0].type, op.results[0].type
    shape = source.shape
    axis = op.integer("axis") if "axis" in op.attributes else 0
    match op.name:
        case "tt.expand_dims" if 0 <= axis <= len(shape):
            return (*shape[:axis], 1, *shape[axis:])
        case "tt.reduce" if 0 <= axis < len(shape):
            return (*shape[:axis], *shape[axis + 1 :])
        case "tt.scan" if 0 <= axis < len(shape):
            return shape
        case "ttg.fp4_to_fp" if 0 <= axis < len(shape):
            return (*shape[:axis], 2 * shape[axis], *shape[axis + 1 :])
        case "tt.broadcast" if len(shape) == len(result.shape):
            return tuple(
                new if old == 1 else old for old, new in zip(shape, result.shape, strict=True)
            )
        case "tt.reshape" if source.size == result.size:
            return result.shape
        case "tt.trans" if sorted(op.integers("order")) == list(range(len(shape))):
            return tuple(shape[axis] for axis in op.integers("order"))
        case "tt.split" if shape[-1:] == (2,):
            return shape[:-1]
        case "tt.join":
            return (*shape, 2)
    return None


def fits(op: Op, m: Model) -> bool:
    if result_shape(op) == op.results[0].type.shape:
        return True
    message = f"`{op.name}` cannot make {op.results[0].type} of {op.operands[0].type}"
    m.malformed(op, "shape.result", message)
    m.keep_layouts(op)
    return False


def _only_reduced(op: Op, m: Model) -> bool:
    """To one number, in any order."""
    return all(
        user.name == "tt.reduce" and len(user.operands) == 1 and not keeps_order(user, m)
        for user, _ in op.result.uses
    )


def _reordering(value: Value) -> object:
    """Equal for two values whose elements are permuted alike."""
    op = value.owner
    return (
        op.flag("allow_reorder")
        and not value.is_argument
        and (op.operands[0].type.shape, layout_of(op.operands[0]), layout_of(value))
    )


def _is_in_order(source: Layout, result: Layout, step: Step) -> bool:
    return is_sound(step, source, result)


def _must_keep_order(op: Op) -> bool:
    """Triton lets a reshape that is only reduced reorder, even if its elements go in pairs with
    others that stay in order, as with an argmax's indices or a histogram's mask."""
    group, pending = {op.result}, [op.result]
    while pending:
        for user, _ in pending.pop().uses:
            partners = set(user.operands) if user.name in ("tt.reduce", "tt.histogram") else set()
            pending += filter(_reordering, partners - group)
            group |= partners
    return len(set(map(_reordering, group))) > 1


def _require_unpacking(op: Op, m: Model, source: Variable) -> None:
    if op.result.type.element == "f16" and 0 < m.target.capability < _FP8_SINCE:
        message = f"Triton unpacks to f16 by way of fp8, which {m.target.name} lacks"
        m.unsatisfiable(op, "fp4_to_fp.target", message)
        m.remedy(op, "fp4_to_fp.target", "unpack to gl.bfloat16, and add .to(gl.float16)")
    if op.operands[0].type.size < _WORD:
        m.remedy(op, "fp4_to_fp", f"unpack at least {_WORD} bytes at a time")
    if m.gluon:
        shape, threads = op.operands[0].type.shape, (m.target.lanes, m.warps(op))
        m.add_candidates(source, [in_words(shape, op.integer("axis"), _WORD, *threads)])


def _misplaces_halves(op: Op, step: Step) -> bool:
    """Triton may infer a layout that has a byte's halves in distant registers or, on a cluster,
    in two blocks. Its lowering puts them in neighbouring registers all the same."""
    source, result = layout_of(op.operands[0]), layout_of(op.result)
    return step.forward(source) is not None and not is_sound(step, source, result)


@rule(*_MESSAGES)
def reshaping(op: Op, m: Model) -> None:
    if not fits(op, m):
        return
    reorders = op.flag("allow_reorder") and not layout_of(op.result).is_auto
    keeps_pairs = reorders and _must_keep_order(op)
    if (
        reorders
        and not keeps_pairs
        and not (len(op.result.type.shape) == 1 and _only_reduced(op, m))
    ):
        # Its layouts decide the order of its result, which may have to match another's.
        m.keep_layouts(op)
        return
    step = step_of(op, m.release)
    if type(step) is Step:
        m.together(op)
        return
    source = m.operand(op, 0, convertible=op.name != "tt.broadcast")
    for position in range(1, len(op.operands)):
        m.use(op, position, source, convertible=True)
    result = m.result(op, convertible=False)
    for other in op.results[1:]:
        m.define(other, result)
    if op.name in ("tt.split", "tt.join"):
        require_splittable(op, m, source if op.name == "tt.split" else result)
    elif op.name == "tt.expand_dims":
        require_sliceable(op, m, result)
    elif op.name == "ttg.fp4_to_fp":
        _require_unpacking(op, m, source)
    is_wrong = op.name == "ttg.fp4_to_fp" and (m.blocks > 1 or _misplaces_halves(op, step))
    m.link(op, source, result, step, op.name.partition(".")[2], _MESSAGES[op.name], is_wrong)
    if keeps_pairs:
        message = blamed(m, m.release, "reorders these elements, and not those paired with them")
        holds = relation(_is_in_order, step)
        m.require(op, (source, result), holds, "reshape.pairs", message, miscompiles=True)


@rule("tt.cat")
def concatenation(op: Op, m: Model) -> None:
    """Each thread appends its registers, so the layouts decide the order of the result."""
    m.keep_layouts(op)
