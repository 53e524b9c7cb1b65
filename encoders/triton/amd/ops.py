"""The rules of the `amdg` dialect: buffer accesses, and moves within a thread."""

from ....solver.layouts.linear import LANE, REGISTER, WARP
from ....solver.problem import Variable, relation
from ...ir.graph import Op
from ..attributes import Layout, is_tensor, layout_of
from ..indices.sites import addressing
from ..indices.values import pointee_bits
from ..layouts import Shape, is_blocked, linear, owners
from ..model import Model, rule
from ..rules.memory import access


def _access(op: Op, m: Model, store: bool) -> Variable:
    address, mask, base = addressing(op)
    bits = pointee_bits(base or op.operands[address])
    return access(op, m, address=address, bits=bits, mask=mask, store=store, base=base)


def _starts_like(layout: Layout, stock: Layout, shape: Shape, length: int) -> bool:
    mine, theirs = linear(layout, shape), linear(stock, shape)
    if mine is None or theirs is None:
        return True
    bits = length.bit_length() - 1
    vector = theirs.columns(REGISTER)[:bits]
    others = (*mine.columns(REGISTER)[bits:], *mine.columns(LANE), *mine.columns(WARP))
    aligned = not any(column & own for column in others for own in vector)
    is_run = len(vector) == bits and all(c == vector[0] << n for n, c in enumerate(vector))
    return is_run and aligned and mine.columns(REGISTER)[:bits] == vector


@rule("amdg.buffer_load", "amdg.buffer_store", vendor="amd")
def buffer_access(op: Op, m: Model) -> None:
    variable = _access(op, m, store=op.name.endswith("store"))
    # Triton 3.9 notes the vector that it found under its own layout, and later trusts the note.
    if "contiguity" in op.attributes and (length := op.integer("contiguity")) > 1:
        message = f"`{op.name}` has contiguity {length}: a thread must start with such a run"
        facts = m.stated[variable], m.subjects[variable].value.type.shape, length
        m.require(op, variable, relation(_starts_like, *facts), "amd.buffer.contiguity", message)


@rule("amdg.buffer_atomic_rmw", "amdg.buffer_atomic_cas", vendor="amd")
def buffer_atomic(op: Op, m: Model) -> None:
    # Triton makes an atomic a buffer one only if the layout gives it whole words to work on.
    message = f"`{op.name}` is made by the same threads"
    m.keep_layout(op, _access(op, m, store=True), "atomic.kept", message)


def _is_transposed(source: Layout, result: Layout, shape: Shape) -> bool:
    before, after = owners(source, shape), owners(result, shape)
    if before is None or after is None:
        return True
    return is_blocked(source) and before == after


@rule("amdg.in_thread_transpose", vendor="amd")
def in_thread_transpose(op: Op, m: Model) -> None:
    m.keep_layouts(op)
    scope = m.uses[op, 0].variable, m.values[op.result]
    message = "an in-thread transpose starts from a blocked layout, and only renumbers registers"
    m.require(op, scope, relation(_is_transposed, op.result.type.shape), "amd.transpose", message)


@rule("amdg.scaled_upcast_fp8", vendor="amd")
def upcast(op: Op, m: Model) -> None:
    # The instruction converts runs of four values under one scale, as the layout has them.
    variable = m.together(op, convertible=True)
    assert variable is not None
    m.keep_layout(op, variable, "op.kept", f"`{op.name}` keeps the layouts that it has")


@rule("amdg.*", vendor="amd")
def kept(op: Op, m: Model) -> None:
    """The hardware dictates these layouts, or the op depends on where each element lies."""
    m.keep_layouts(op)
    if any(layout_of(v).is_auto for v in (*op.operands, *op.results) if is_tensor(v)):
        m.notice("unchecked_op", f"tilesat does not check the layouts of `{op.name}`", op)
