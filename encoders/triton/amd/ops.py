"""The rules of the `amdg` dialect: buffer accesses, copies to LDS, and moves within a thread."""

from ....solver.layouts.gf2 import log2
from ....solver.layouts.linear import LANE, OFFSET, REGISTER, WARP, LinearLayout
from ....solver.problem import Variable, relation
from ...ir.graph import Op, Value
from .. import costs
from ..attributes import Layout, is_buffer, is_tensor, layout_of
from ..indices.sites import addressing
from ..indices.values import pointee_bits
from ..layouts import Shape, is_blocked, linear, owners, spell, swizzled
from ..model import RULES, Model, rule
from ..rules.memory import access, describe
from .chips import chip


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


def _rows(buffer: Value) -> tuple[int, ...]:
    """The bases of a buffer's offsets as a copy writes them: a swizzle goes into the addresses."""
    shared = layout_of(buffer)
    if shared.name == "ttg.swizzled_shared":
        shared = swizzled(1, 1, 1, shared["order"])
    found = linear(shared, buffer.type.shape)
    return found.columns(OFFSET) if found else ()


def _in_rows(rows: tuple[int, ...], shape: Shape, vector: int, lanes: int, warps: int) -> Layout:
    """Each wave writes one run of the buffer: `vector` elements from each lane in turn."""
    bits = log2(vector)
    first_warp = bits + log2(lanes)
    rest = first_warp + log2(warps)
    rows += (0,) * (rest - len(rows))
    columns = {
        REGISTER: rows[:bits] + rows[rest:],
        LANE: rows[bits:first_warp],
        WARP: rows[first_warp:rest],
    }
    return spell(LinearLayout.from_columns(columns, shape))


@rule("amdg.buffer_load_to_local", "ttg.async_copy_global_to_local", vendor="amd")
def copy_to_lds(op: Op, m: Model) -> None:
    """On CDNA a wave's data goes to consecutive addresses of LDS, whatever its lanes asked for."""
    (address, mask, base), widths = addressing(op), chip(m.target.name).copy_bytes
    if not widths and base is None and (anywhere := RULES.get(op.name)):
        return anywhere(op, m)
    variable, tensor = _access(op, m, store=False), op.operands[address]
    m.keep_layout(op, variable, "copy.kept", "a copy to LDS keeps the layouts that it has")
    if not layout_of(tensor).is_auto:
        return None
    buffer, bits = next(filter(is_buffer, op.operands)), pointee_bits(base or tensor)
    known, shared = describe(op, m, address, bits, mask, False, base), layout_of(buffer)
    lanes, shape = m.target.lanes, tensor.type.shape
    # Padding can only go between waves, and a swizzle must leave each lane's vector whole.
    longest = min([interval // lanes for interval, _ in shared.get("padding", ())] or [128])
    longest = min(longest, shared["vec"]) if shared.get("maxPhase", 1) > 1 else longest
    vectors = [width // known.bytes for width in widths if known.bytes <= width]
    found = [(_in_rows(_rows(buffer), shape, n, lanes, m.warps(op)), n) for n in vectors]
    layouts = tuple(one for one, n in found if costs.vector(one, known) == n <= longest)
    m.add_candidates(variable, [one for one, _ in found])
    message = (
        f"a copy to LDS on {m.target.name} needs {' or '.join(map(str, widths))} aligned bytes "
        "from each lane, which are adjacent in both memories"
    )
    return m.one_of(op, variable, layouts, "amd.copy.coalesced", message)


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
