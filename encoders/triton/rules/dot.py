"""Matrix products. Their layouts stay as written, if those are what the hardware needs.

Triton's front end checks shapes and types, but a module that arrives as text has not been through
it.
"""

from operator import le

from ....solver.problem import Variable, relation
from ...ir.graph import Op, Type
from .. import costs, miscompiles
from ..attributes import Layout, layout, layout_of
from ..bridge import MULTIPLY_ADDS
from ..families import coalesced, row_major
from ..layouts import Shape, dot_operand, is_blocked, is_not_blocked, per_block
from ..model import Model, rule
from ..nvidia import DEPTH_BITS, MMA
from ..targets import Work

_IEEE = 2
_ACCUMULATORS = {
    "i8": ("i32",),
    "f16": ("f16", "f32"),
    "bf16": ("f32",),
    "f32": ("f32",),
    "f64": ("f64",),
}
ELEMENT_FORMATS = ("e4m3", "e5m2", "e2m3", "e3m2", "e2m1", "bf16", "fp16")


def _shape_flaw(
    a: Type, b: Type, c: Type, packing: tuple[int, int, int, int] = (1, 1, 1, 1)
) -> str | None:
    """`packing` is how many values an element holds along A's M and K, and B's K and N."""
    ranks = {len(a.shape), len(b.shape), len(c.shape)}
    if ranks not in ({2}, {3}):
        return f"a dot takes three tensors of 2 axes or three of 3, not {a}, {b} and {c}"
    rows, left, right, columns = (
        n * p for n, p in zip((*a.shape[-2:], *b.shape[-2:]), packing, strict=True)
    )
    if left != right:
        return f"the operands of a dot disagree on K: {left} in {a}, and {right} in {b}"
    if a.shape[:-2] != b.shape[:-2] or c.shape != (*a.shape[:-2], rows, columns):
        return f"the product of {a} and {b} does not fit the accumulator, {c}"
    return None


def _type_flaw(a: Type, b: Type, c: Type) -> str | None:
    if a.element.startswith("f8") and b.element.startswith("f8"):
        wanted: tuple[str, ...] = ("f16", "f32")
    elif a.element != b.element:
        return f"the operands of a dot need one type, not {a.element} and {b.element}"
    elif a.element not in _ACCUMULATORS:
        return f"a dot cannot multiply {a.element}"
    else:
        wanted = _ACCUMULATORS[a.element]
    if c.element not in wanted:
        return f"a dot of {a.element} accumulates in {' or '.join(wanted)}, not {c.element}"
    return None


def _least_k(operand: Type, m: Model) -> int:
    return m.release.depth_of_f64 if operand.bits == 64 else DEPTH_BITS // operand.bits


def _depth_flaw(op: Op, m: Model) -> str | None:
    """An instruction that is deeper than K finds copies of the operands, and adds those too."""
    a = op.operands[0].type
    if layout_of(op.operands[2]).name != MMA or a.shape[-1] >= (least := _least_k(a, m)):
        return None
    return f"a dot of {a.element} needs a K of {least} or more, not {a.shape[-1]}"


def _lack(op: Op, m: Model) -> str | None:
    """Why mma.sync cannot make this dot."""
    a = op.operands[0].type
    if a.element == "f32" and op.attributes.get("inputPrecision", "").startswith(f"{_IEEE} "):
        return "no matrix instruction multiplies f32 in full precision"
    if not (a.element in _ACCUMULATORS or a.element.startswith("f8")):
        return f"no matrix instruction multiplies {a.element}"
    if a.shape[-1] < (least := _least_k(a, m)):
        return f"a matrix instruction on {a.element} needs a K of {least} or more"
    return None


def _fits_tensor(accumulator: Layout, shape: Shape) -> bool:
    own = per_block(accumulator, shape)
    return not is_blocked(accumulator) or all(map(le, accumulator["sizePerThread"], own))


def _require_units(op: Op, m: Model, accumulator: Variable) -> None:
    """Of a Gluon kernel, for which no pass has chosen between matrix and vector units."""
    a, c = op.operands[0].type, op.result.type
    message = "on the vector units, size_per_thread may not reach past a block's result"
    m.require(op, accumulator, relation(_fits_tensor, c.shape), "dot.overhang", message)
    if MULTIPLY_ADDS in op.attributes:
        m.require(
            op, accumulator, relation(is_blocked), "dot.fma", "dot_fma takes a blocked layout"
        )
    if m.wide or MULTIPLY_ADDS in op.attributes:
        offer_vector_units(op, m)
    if m.target.vendor != "nvidia":
        return
    if lack := _lack(op, m):
        m.require(op, accumulator, relation(is_blocked), "dot.instruction", lack)
        offer_vector_units(op, m)
        if m.stated[accumulator].is_auto:
            m.notice("no_matrix_instruction", f"{lack}: it runs on the vector units", op)
    if a.element != c.element:
        message = f"the vector units multiply in the accumulator's {c.element}, not in {a.element}"
        m.require(op, accumulator, relation(is_not_blocked), "dot.widened", message)
        m.remedy(op, "dot.widened", "cast both operands with .to(acc.dtype)")


def _may_leave_matrix_units(op: Op, m: Model) -> bool:
    """Triton makes a dot of `sum(a[:, :, None] * b[None], 1)` in f32, however small K is."""
    return op.name == "tt.dot" and not m.gluon and op.operands[0].type.element == "f32"


def check_dot(op: Op, m: Model) -> bool:
    a, b, c = (value.type for value in op.operands[:3])
    on_matrix_units = layout_of(op.operands[2]).name == MMA
    if reason := _shape_flaw(a, b, c):
        m.malformed(op, "dot.shapes", reason)
    elif op.results[0].type.shape != c.shape:
        m.malformed(op, "dot.shapes", reason := f"a dot into {c} cannot yield {op.results[0].type}")
    # A dot of plain multiply-adds has had its operands cast to the accumulator's type.
    elif (on_matrix_units or not a.element == b.element == c.element) and (
        reason := _type_flaw(a, b, c)
    ):
        m.malformed(op, "dot.types", reason)
    elif not _may_leave_matrix_units(op, m) and (reason := _depth_flaw(op, m)):
        m.malformed(op, "dot.depth", reason)
    return reason is None


def _format(op: Op, side: str) -> str:
    number = op.integer(f"{side}_elem_type")
    return ELEMENT_FORMATS[number] if 0 <= number < len(ELEMENT_FORMATS) else f"format {number}"


def check_scaled_dot(op: Op, m: Model) -> bool:
    (a,), (b,), (c,), *scales = ([value.type for value in group] for group in op.segments())
    packing = []
    for side, operand, along_k in (("a", a, "lhs_k_pack"), ("b", b, "rhs_k_pack")):
        name = _format(op, side)
        if name not in ELEMENT_FORMATS or operand.bits != (16 if name.endswith("16") else 8):
            m.malformed(op, "dot.format", f"{operand.element} elements cannot hold {name}")
            return False
        pair, k = 2 if name == "e2m1" else 1, op.attributes.get(along_k) != "false"
        packing.append((1, pair) if k else (pair, 1))
    if reason := _shape_flaw(a, b, c, (*packing[0], packing[1][1], packing[1][0])):
        m.malformed(op, "dot.shapes", reason)
        return False
    depth = a.shape[-1] * packing[0][1]
    for side, size, given in zip("AB", c.shape[-2:], scales, strict=True):
        for scale in given:
            groups = (16, 32) if scale.element.startswith("f8E4M3") else m.release.scale_blocks
            wanted = [(*c.shape[:-2], size, depth // group) for group in groups]
            if scale.size > 1 and scale.shape not in wanted:
                shape = "x".join(map(str, wanted[-1]))
                message = (
                    f"{side}'s scale must be {shape}, one for every 32 values of K, not {scale}"
                )
                m.malformed(op, "dot.scale_shape", message)
                return False
    return True


def charge_product(op: Op, m: Model, accumulator: Variable) -> None:
    """The same under all layouts: it tells the choice how little the rest may matter."""
    a, c = op.operands[0].type, op.operands[2].type
    work = Work(matrix=c.size * a.shape[-1] * max(a.bits, 8) / 16 / 1000 / m.warps(op))
    m.charge(op, accumulator, relation(costs.constant, work), "dot", "multiplying matrices")


def _is_operand(operand: Layout, accumulator: Layout, index: int) -> bool:
    return operand.get("opIdx") == index and operand.get("parent") is accumulator


def _same_width(a: Layout, b: Layout) -> bool:
    return bool(a.get("kWidth") == b.get("kWidth"))


def _fills_words(operand: Layout, bits: int) -> bool:
    parent, width = operand.get("parent"), operand.get("kWidth", 0)
    return not isinstance(parent, Layout) or parent.name != MMA or bool(width * bits >= 32)


def _is_synchronous(accumulator: Layout) -> bool:
    is_mma = accumulator.name == MMA and accumulator.get("versionMajor") == 2
    return is_mma or is_blocked(accumulator)


def _accumulators(op: Op, m: Model) -> list[Layout]:
    """What a Gluon author's other layouts imply or, with none, mma.sync on each split of warps."""
    named = [layout_of(value) for value in op.operands[:3]]
    parents = [*[operand.get("parent") for operand in named[:2]], named[2]]
    if written := [p for p in parents if isinstance(p, Layout) and not p.is_auto]:
        return written
    batch, warps = (1,) * (len(op.result.type.shape) - 2), m.warps(op)
    splits = [(*batch, 1 << n, warps >> n) for n in range(warps.bit_length())]
    shape = (*batch, 16, 8)
    return [
        layout(MMA, versionMajor=2, versionMinor=0, warpsPerCTA=s, instrShape=shape) for s in splits
    ]


def _offer(op: Op, m: Model, accumulator: Layout, k_width: int = 0) -> None:
    parents = m.on_cluster(op.result.type.shape, [accumulator])
    m.add_candidates(m.values[op.result], parents)
    for index in (0, 1):
        operands = [dot_operand(parent, index, k_width) for parent in parents]
        m.add_candidates(m.uses[op, index].variable, operands)


def offer_vector_units(op: Op, m: Model) -> None:
    """Blocked layouts, in which a dot is plain multiply-adds."""
    shape = op.result.type.shape
    for accumulator in coalesced(shape, row_major(shape), 4, m.target.lanes, m.warps(op)):
        _offer(op, m, accumulator)


@rule("tt.dot")
def dot(op: Op, m: Model) -> None:
    if not check_dot(op, m):
        m.keep_layouts(op)
        return
    multiply(op, m, _depth_flaw(op, m))


def multiply(op: Op, m: Model, flaw: str | None) -> None:
    """A `flaw` says why the matrix units would get the dot wrong, and takes it off them."""
    a, b, c, bits = m.operand(op, 0), m.operand(op, 1), m.result(op), op.operands[0].type.bits
    m.use(op, 2, c, convertible=True)
    if flaw:
        message = f"on matrix units {flaw}"
        m.require(op, c, relation(is_blocked), "dot.depth", message, miscompiles=True)
        offer_vector_units(op, m)
    else:
        accumulator = m.stated[c]
        on_mma = m.target.vendor == "nvidia" and (accumulator.name == MMA or accumulator.is_auto)
        is_right = not on_mma or miscompiles.require_whole_k(op, m, a)
        for variable in () if m.gluon else (a, b, c) if is_right else (c,):
            m.keep_layout(op, variable, "dot.kept", "a dot keeps the layouts that it has")
        if not is_right:
            _offer(op, m, accumulator, op.operands[0].type.shape[-1] // 4)
    if m.gluon:
        _require_units(op, m, c)
    if any(m.stated[variable].is_auto for variable in (a, b, c)) or (m.gluon and m.wide):
        widths = [m.stated[v]["kWidth"] for v in (a, b) if "kWidth" in m.stated[v].fields]
        for parent in _accumulators(op, m):
            _offer(op, m, parent, [*widths, max(32 // bits, 1)][0] if parent.name == MMA else 0)
    if m.target.vendor == "nvidia":
        message = "`tt.dot` accumulates in a blocked layout or in that of mma.sync (version 2)"
        m.require(op, c, relation(_is_synchronous), "dot.accumulator", message)
    for index, variable in enumerate((a, b)):
        message = f"{'AB'[index]} must be dot operand {index} of the accumulator's layout"
        m.require(op, (variable, c), relation(_is_operand, index), "dot.operand", message)
        message = (
            f"a thread holds whole 32-bit words along K: k_width is {max(32 // bits, 1)} or more"
        )
        m.require(op, variable, relation(_fills_words, bits), "dot.k_width", message)
    m.require(
        op, (a, b), relation(_same_width), "dot.k_width", "both operands need the same k_width"
    )
    charge_product(op, m, c)


@rule("tt.dot_scaled")
def scaled_dot(op: Op, m: Model) -> None:
    sound = check_scaled_dot(op, m)
    m.keep_layouts(op)
    if sound:
        charge_product(op, m, m.values[op.result])
