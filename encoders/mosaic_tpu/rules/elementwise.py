"""Ops that keep each element where it is: arithmetic, comparisons, casts and constants."""

import re

from ....solver.problem import relation
from ...errors import InputError
from ...ir.graph import Op, Value
from ..layouts import Form, Layout, meet, native, splat
from ..targets import LANES, SUBLANES, Chip, Work
from .transfer import Plan, Transfer, fixed, names, result_form, rule

_SIMPLE = (
    *names("arith", "addf addi andi bitcast cmpf cmpi index_cast index_castui maximumf maxnumf"),
    *names("arith", "maxsi maxui minimumf minnumf minsi minui mulf muli negf ori select shli"),
    *names("arith", "shrsi shrui subf subi xori"),
    *names("math", "absf absi ceil copysign ctlz ctpop cttz floor fma round roundeven trunc"),
    *names("math", "isfinite isinf isnan"),
    *names("tpu", "weird reduce_precision pack_elementwise unpack_elementwise"),
    "tpu.stochastic_convert_elementwise",
)
_TRANSCENDENTAL = (
    *names("arith", "ceildivsi divf divsi divui floordivsi remf remsi remui"),
    *names("math", "acos asin atan atan2 cbrt cos cosh erf exp exp2 expm1 log log10 log1p log2"),
    *names("math", "powf rsqrt sin sinh sqrt tan tanh"),
    *names("tpu", "logistic reciprocal"),
)
_CASTS = (
    *names("arith", "extf extsi extui fptosi fptoui sitofp truncf trunci uitofp"),
    *names("tpu", "extf fptosi fptoui sitofp truncf uitofp stochastic_convert"),
)
POINTWISE = frozenset((*_SIMPLE, *_TRANSCENDENTAL))
_BF16_GENERATION = 6
"""Older chips compute in 32 bits, and libtpu widens and narrows around each op."""

_EXACT_IN_ANY_WIDTH = frozenset(names("arith", "bitcast select"))


def _like(mask: Layout, other: Layout) -> Layout:
    """A mask of another width keeps its offsets, and takes the width and tiling of its partner."""
    if mask.bits == other.bits:
        return mask
    return mask.retiled(other.tile_rows, other.bits)._replace(tile_lanes=other.tile_lanes)


def _common(layouts: tuple[Layout, ...], form: Form) -> Layout:
    bits = layouts[0].bits if form.is_mask else form.bits
    fitting = [layout for layout in layouts if layout.bits == bits]
    partner = meet(fitting or [layouts[0].natively_tiled(bits)], form.shape)
    return meet([_like(layout, partner) for layout in layouts], form.shape)


def _pointwise(layouts: tuple[Layout, ...], form: Form, each: Work) -> Plan:
    layout = _common(layouts, form)
    count = layout.vregs(form.shape)
    return Plan((layout,) * len(layouts), layout, Work(*[count * n for n in each]))


def widen(layout: Layout, bits: int) -> tuple[Layout, Layout]:
    """The layouts before and after unpacking to wider elements."""
    if layout.is_native:
        wide = layout.natively_tiled(bits)
        return layout._replace(row=wide.row), wide
    if not (bits == 32 and layout.tile_lanes == LANES and layout.tile_rows <= SUBLANES):
        layout = layout.retiled(max(SUBLANES, layout.packing))
    wide = layout.retiled(min(layout.tile_rows, SUBLANES * 32 // bits), bits)
    return layout._replace(row=wide.row, lane=wide.lane), wide


def narrow(layout: Layout, bits: int, full_tiles: bool) -> tuple[Layout, Layout]:
    """The layouts before and after packing to narrower elements."""
    wide = layout.natively_tiled()
    packed = wide.natively_tiled(bits) if full_tiles or bits < 16 else wide._replace(bits=bits)
    return wide, packed


def _cast(layouts: tuple[Layout, ...], source: Form, bits: int, full_tiles: bool) -> Plan:
    before, after = (
        widen(layouts[0], bits) if bits > source.bits else narrow(layouts[0], bits, full_tiles)
    )
    others = [before.natively_tiled(layout.bits) for layout in layouts[1:]]
    return Plan((before, *others), after, Work(pack=after.vregs(source.shape)))


def _cast_through_32(layouts: tuple[Layout], source: Form, bits: int, full_tiles: bool) -> Plan:
    before, wide = widen(layouts[0], 32)
    after = narrow(wide, bits, full_tiles)[1]
    count = wide.vregs(source.shape)
    return Plan((before,), after, Work(compute=count, pack=count + after.vregs(source.shape)))


def _pointwise_in_32(
    layouts: tuple[Layout, ...], form: Form, each: Work, compares: bool, full_tiles: bool
) -> Plan:
    before, wide = widen(_common(layouts, form), 32)
    count = wide.vregs(form.shape)
    work = Work(*[count * n for n in each]).plus(Work(pack=count * len(layouts)))
    if compares:
        return Plan((before,) * len(layouts), wide, work)
    after = narrow(wide, form.bits, full_tiles)[1]
    packs = Work(pack=after.vregs(form.shape), retile=count * (not wide.is_native))
    return Plan((before,) * len(layouts), after, work.plus(packs))


def _computes_in_32(op: Op, element: str, chip: Chip) -> bool:
    is_bf16 = element == "bf16" and op.name not in _EXACT_IN_ANY_WIDTH
    return is_bf16 and chip.generation < _BF16_GENERATION


def _wants_full_tiles(value: Value, chip: Chip) -> bool:
    """Whether a narrowed value is packed a whole vreg to a tile."""
    if chip.generation >= _BF16_GENERATION:
        return True
    pending, seen = [value], set[int]()
    while pending:
        current = pending.pop()
        for user, _ in current.uses:
            if user.index in seen:
                continue
            seen.add(user.index)
            keeps_width = user.results and user.results[0].type.bits == value.type.bits
            if user.name in POINTWISE and keeps_width:
                if _computes_in_32(user, current.type.element, chip):
                    return False
                pending.append(user.results[0])
            elif user.name in ("tpu.transpose", "vector.transpose"):
                if user.integers("permutation")[-1] != len(value.type.shape) - 2:
                    return False
            elif user.name not in ("tpu.matmul", "tpu.reduce"):
                return False
    return True


@rule(*_SIMPLE, *_TRANSCENDENTAL)
def pointwise(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer | None:
    widths = {form.bits for form in (*forms, result_form(op))} - {1}
    if len(widths) > 1 or not forms:
        return None
    form = Form(forms[0].shape, widths.pop() if widths else 1)
    each = Work(compute=1) if op.name not in _TRANSCENDENTAL else Work(compute=1, transcendental=1)
    if op.name == "arith.bitcast":
        each = Work()
    infer = relation(_pointwise, form, each)
    if _computes_in_32(op, op.operands[-1].type.element, chip):
        full_tiles = _wants_full_tiles(op.result, chip)
        infer = relation(_pointwise_in_32, form, each, op.name == "arith.cmpf", full_tiles)
    message = "an elementwise op takes all its operands in one layout, and keeps it"
    return Transfer("elementwise.layout", message, infer, pointwise=True)


@rule(*_CASTS)
def cast(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer | None:
    source, bits = forms[0], result_form(op).bits
    if source.bits == bits or 1 in (source.bits, bits):
        return pointwise(op, forms, chip)
    full_tiles = bits < 32 and _wants_full_tiles(op.result, chip)
    changes_kind = "to" in op.name.removeprefix("tpu.stochastic")
    indirect = changes_kind and max(source.bits, bits) < 32 and chip.generation < _BF16_GENERATION
    infer = relation(_cast_through_32 if indirect else _cast, source, bits, full_tiles)
    message = "changing the width of elements packs or unpacks whole tiles, at the same offsets"
    return Transfer("cast.packing", message, infer, pointwise=True)


def is_splat_constant(op: Op) -> bool:
    return op.name == "arith.constant" and not op.attributes["value"].startswith(
        ("dense<[", 'dense<"', "dense_resource")
    )


def splat_of(form: Form) -> Transfer:
    message = "a vector of equal elements is replicated over one register"
    return fixed("splat.layout", message, Plan((), splat(form)))._replace(kind="splat")


@rule("arith.constant")
def constant(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer:
    form = result_form(op)
    if is_splat_constant(op):
        return splat_of(form)
    return fixed("constant.layout", "a table of constants is tile-aligned", Plan((), native(form)))


def assumed_layout(op: Op) -> Layout:
    spelled = re.search(r'vpad<"([^"]*)"', op.attributes.get("out_layout", ""))
    try:
        layout = Layout.parse(spelled[1] if spelled else "")
    except ValueError as error:
        raise InputError("bad_layout", str(error), op.location) from None
    if not layout.fits(result_form(op)):
        detail = f"{layout} is not a well-formed layout for {op.result.type}"
        raise InputError("bad_layout", detail, op.location)
    return layout


def _relabel(layouts: tuple[Layout], assumed: Layout) -> Plan | None:
    return Plan(layouts, assumed) if layouts[0].is_splat or layouts[0] == assumed else None


@rule("tpu.assume_layout")
def assume_layout(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer:
    layout = assumed_layout(op)
    message = f"assume_layout relabels registers as {layout} without moving their data"
    infer = relation(_relabel, layout)
    return Transfer("assume_layout.relabel", message, infer, refusal=message, annotation=True)
