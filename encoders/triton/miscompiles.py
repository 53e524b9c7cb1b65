"""Layouts that some releases of Triton accept for an op, and then compute wrong numbers with.

These rules bind every layout, whoever chose it. What a `require_` function returns is whether
the module's own layout obeys them: if it does not, the op must be left free to take another.

A file does not say which Triton will compile it, so its answer obeys every release's rules. Only
what a Gluon author wrote, and what `check` is given, is judged by the release that read it. The
others' faults are then warnings.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate, takewhile

from ...solver.layouts.linear import LANE, REGISTER, WARP, LinearLayout
from ...solver.problem import Variable, is_one_of, relation
from ..ir.control import LOOPS
from ..ir.graph import Op, Type
from .attributes import Layout, is_buffer, layout_of
from .bridge import RELEASE
from .costs import array_offsets, held
from .indices.sites import run_bits
from .layouts import Shape, is_blocked, linear, spell, walked_axes
from .model import Model
from .ordering.barriers import stock_may_synchronize
from .releases import Release

type Check = Callable[[LinearLayout, Layout, int], bool]
"""Given a linear form, its spelling, and the op's axis or its elements' bits."""

_ACCUMULATING = frozenset([3, 4, 5])
"""Of `atomic_rmw_op`: xor, add and fadd. Any other may be done twice, unless its result is used."""


def _places(axes: Sequence[int | None], axis: int) -> list[int]:
    return [place for place, walked in enumerate(axes) if walked == axis]


def _lanes_are_neighbours(form: LinearLayout, layout: Layout, axis: int) -> bool:
    """A reduction shuffles over one run of lane bits, and mixes rows if there are two."""
    places = _places(walked_axes(form, LANE), axis)
    return not places or places[-1] - places[0] < len(places)


def _axes_take_turns(form: LinearLayout, layout: Layout, axis: int) -> bool:
    """Between warps it numbers threads as if each axis had one run of their bits."""
    if axis not in walked_axes(form, WARP):
        return True
    levels = ([a for a in walked_axes(form, level) if a is not None] for level in (LANE, WARP))
    return all(_places(w, axis) == _places(sorted(w, key=w.index), axis) for w in levels)


def _registers_differ(form: LinearLayout, layout: Layout, _: int) -> bool:
    return 0 not in form.columns(REGISTER)


def _runs_and_repeats(form: LinearLayout) -> tuple[list[int | None], list[int | None]]:
    """The registers' axes, as a scan parts them: those of a run of neighbours, and the rest."""
    form = form.compact()
    axes, bases, count = walked_axes(form, REGISTER), form.bases(REGISTER), 0
    for axis in dict.fromkeys(axes):
        start = count
        while axes[count : count + 1] == [axis] and max(bases[count]) == 1 << count - start:
            count += 1
    return axes[:count], axes[count:]


def _registers_are_in_order(form: LinearLayout, layout: Layout, axis: int) -> bool:
    """A scan takes both parts to follow the layout's `order`. And only a neighbouring thread can
    carry a total from one run into the next."""
    if not is_blocked(layout):
        return True
    runs, repeats = _runs_and_repeats(form)
    assumed = [a for part in (runs, repeats) for a in sorted(part, key=layout["order"].index)]
    alone = axis not in walked_axes(form, LANE) + walked_axes(form, WARP)
    if alone and axis in runs and axis in repeats:
        return False
    return _places(assumed, axis) == _places(runs + repeats, axis)


def _finds_its_lanes(form: LinearLayout, layout: Layout, axis: int) -> bool:
    """To find the lane before, a scan counts the lanes of the axes that come earlier in `order`.
    It takes those with copies to belong to the axis below them, or with none to axis 0. Where one
    warp passes along the axis several times, it finds the last lane as if none held copies."""
    lanes = walked_axes(form, LANE)
    if not is_blocked(layout) or axis not in lanes:
        return True
    owners = accumulate(lanes, lambda below, own: below if own is None else own, initial=0)
    earlier = layout["order"][: layout["order"].index(axis)]
    if sum(owner in earlier for owner in list(owners)[1:]) != lanes.index(axis):
        return False
    reach = max(basis[axis] for basis in form.bases(LANE))
    again = any(basis[axis] > reach for basis in form.bases(REGISTER))
    copies_come_last = lanes == sorted(lanes, key=lambda walked: walked is None)
    return not again or axis in walked_axes(form, WARP) or copies_come_last


def _results_keep_order(form: LinearLayout, layout: Layout, bits: int) -> bool:
    """Threads with copies get an atomic's results through shared memory. The registers are put in
    order for its vectors, and never back."""
    offsets = array_offsets(form.columns(REGISTER), form.shape, range(len(form.shape)))
    steps = (1 << bit for bit in range((128 // max(bits, 8)).bit_length() - 1))
    vector = list(takewhile(offsets.__contains__, steps))
    return form.copies == 1 or (0 not in offsets and offsets[: len(vector)] == vector)


def _loads_singly(form: LinearLayout, layout: Layout, first_bits: int) -> bool:
    """`first_bits` are those of an element's index along which a vector may start."""
    return not next(filter(None, form.columns(REGISTER)), 0) & first_bits


def _lanes_differ_along_k(form: LinearLayout, layout: Layout, depth: int) -> bool:
    """Four lanes hold `kWidth` each. If that is more than K, mma.sync gets half of it twice."""
    return bool(4 * layout.get("kWidth", 0) <= depth)


@lru_cache(1 << 14)
def _holds(layout: Layout, check: Check, shape: Shape, number: int) -> bool:
    form = linear(layout, shape)
    return form is None or check(form, layout, number)


def _holds_or_stays(
    layout: Layout, stated: Layout, check: Check, shape: Shape, number: int
) -> bool:
    return layout is stated or _holds(layout, check, shape, number)


_RULES: dict[str, tuple[Check, Callable[[Release], bool]]] = {
    "reduce.lanes": (_lanes_are_neighbours, lambda its: not its.reduces_by_conversion),
    "reduce.runs": (_axes_take_turns, lambda its: not its.reduces_by_conversion),
    "scan.twice": (_registers_differ, lambda its: not its.scans_copies),
    "scan.lanes": (_finds_its_lanes, lambda its: not its.scans_copies),
    "scan.order": (_registers_are_in_order, lambda its: its.scans_only_blocked),
    "copies.counted": (_registers_differ, lambda its: its.overhangs_in_registers),
    "load.other": (_loads_singly, lambda its: its.spreads_signs),
    "dot.copies": (_lanes_differ_along_k, lambda its: its.overlaps_k),
    "atomic.results": (_results_keep_order, lambda its: not its.orders_atomic_results),
}
"""Each rule's check, and whether a release has the fault."""


def how_to_name(release: Release) -> str:
    attribute = f'{RELEASE} = "{release.name}"'
    return f"Say which Triton the module is for with an attribute, as in `{attribute}`"


def blamed(m: Model, release: Release, fault: str) -> str:
    advice = "" if m.names_release or release is m.release else f". {how_to_name(m.release)}"
    return f"Triton {release.name} {fault}{advice}"


def at_fault(m: Model, has_fault: Callable[[Release], bool]) -> Release | None:
    """Of the releases that may compile the module: the one that read it, if that has the fault."""
    faulty = list(filter(has_fault, m.releases))
    return m.release if m.release in faulty else next(reversed(faulty), None)


def _require(op: Op, m: Model, variable: Variable, number: int, rule: str, fault: str) -> bool:
    if (release := at_fault(m, _RULES[rule][1])) is None:
        return True
    facts, stated = (
        (_RULES[rule][0], m.subjects[variable].value.type.shape, number),
        m.stated[variable],
    )
    holds, message = relation(_holds, *facts), blamed(m, release, fault)
    if release is not m.release and (m.checking or m.gluon) and not holds(stated):
        m.notice("assumed_release", message, op)
        holds = relation(_holds_or_stays, stated, *facts)
    m.require(op, variable, holds, rule, message, miscompiles=True)
    return bool(holds(stated))


def require_reducible(op: Op, m: Model, variable: Variable, axis: int) -> bool:
    message = f"reduces along axis {axis} only among neighbouring lanes"
    right = _require(op, m, variable, axis, "reduce.lanes", message)
    message = "reduces between warps only where each axis has one run of lanes and of warps"
    return _require(op, m, variable, axis, "reduce.runs", message) and right


def require_scannable(op: Op, m: Model, variable: Variable, axis: int) -> bool:
    message = "cannot scan where a thread holds one element twice"
    right = _require(op, m, variable, 0, "scan.twice", message)
    message = f"scans along axis {axis} wrongly here: put the lanes that hold copies last"
    right &= _require(op, m, variable, axis, "scan.lanes", message)
    message = f"takes a thread's elements along axis {axis} in the wrong order"
    return _require(op, m, variable, axis, "scan.order", message) and right


def require_counted_once(op: Op, m: Model, variable: Variable) -> bool:
    """For a histogram or an atomic."""
    adds = op.name == "tt.atomic_rmw" and op.integer("atomic_rmw_op") in _ACCUMULATING
    if not (adds or op.result.uses):
        return True
    message = f"repeats a `{op.name}` where a thread holds one element twice"
    return _require(op, m, variable, 0, "copies.counted", message)


def require_atomic_results(op: Op, m: Model, variable: Variable) -> bool:
    if not op.result.uses:
        return True
    message = "mixes up an atomic's results among these registers, where threads hold copies"
    return _require(op, m, variable, op.result.type.bits, "atomic.results", message)


def require_whole_k(op: Op, m: Model, operand: Variable) -> bool:
    depth = op.operands[0].type.shape[-1]
    message = f"multiplies some of K twice unless k_width is {depth // 4} or less"
    return _require(op, m, operand, depth, "dot.copies", message)


def require_own_other(op: Op, m: Model, variable: Variable, vectors: Shape) -> None:
    """A narrow constant `other` is sign-extended before it is repeated over a vector's word, so all
    but one element of the word get -1. An `other` that is computed is packed rightly."""
    if len(op.operands) < 3 or m.target.vendor != "nvidia" or op.result.type.bits >= 32:
        return
    other, release = (
        m.alignment.of(op.operands[2]).constant,
        at_fault(m, lambda its: its.spreads_signs),
    )
    if other is None or other >= -1 or release is None:
        return
    shape = op.result.type.shape
    first_bits = run_bits(shape, tuple([min(length, 2) for length in vectors]))
    fault = f"gives -1 in place of this `other` ({other}) to the later elements of each word"
    if m.checking:
        _require(op, m, variable, first_bits, "load.other", fault)
    elif first_bits:
        m.computed_others.append(op)
        stated = m.stated[variable]
        if stated.is_auto or not _holds(stated, _loads_singly, shape, first_bits):
            m.mend(op, blamed(m, release, fault))


def _holds_a_buffer(call: Op) -> bool:
    """Whether one that was made before the call may be used after it."""
    function = next(outer for outer in call.ancestors() if outer.name == "tt.func")
    start = min([call.index, *[o.index for o in call.ancestors() if o.name in LOOPS]])
    buffers = [v for op in function.descendants() if op.index < call.index for v in op.results]
    return any(is_buffer(v) and any(user.index >= start for user, _ in v.uses) for v in buffers)


def require_own_memory(call: Op, m: Model) -> None:
    """A callee's scratch starts where its caller's buffers do. Inlined, it gets other bytes."""
    release = at_fault(m, lambda its: its.calls_clobber)
    if release is None or not _holds_a_buffer(call):
        return
    reached, pending = dict[Op, None](), [call]
    while pending:
        if (callee := m.alignment.origins.callee(pending.pop())) and callee not in reached:
            reached[callee] = None
            pending += [op for op in callee.descendants() if op.name == "tt.call"]
    m.inlined |= reached
    if not any(stock_may_synchronize(op) for callee in reached for op in callee.descendants()):
        return
    buffer = next(variable for value, variable in m.values.items() if is_buffer(value))
    fault = "lets this function overwrite its caller's shared memory"
    _report(call, m, buffer, release, "call.memory", fault)


def _report(op: Op, m: Model, variable: Variable, release: Release, rule: str, fault: str) -> None:
    """A fault of the module as it stands, which an answer mends with any layouts."""
    message = blamed(m, release, fault)
    if not m.checking:
        m.mend(op, message)
    elif release is m.release:
        m.require(op, variable, relation(is_one_of, ()), rule, message, miscompiles=True)
    else:
        m.notice("assumed_release", message, op)


def _crosses_bytes(source: Layout, result: Layout, shape: Shape) -> bool:
    """One bit moves between registers and lanes, and the two bits within a word change places."""
    before, after = held(source, shape), held(result, shape)
    if before is None or after is None or before.warps != after.warps:
        return False
    leaving = [c for c in before.registers if c not in after.registers]
    entering = [c for c in after.registers if c not in before.registers]
    if max(len(leaving), len(entering)) != 1 or max(before.elements, after.elements) < 8:
        return False
    word = list(before.registers[:2])
    order = [leaving[0] if leaving and c in entering else c for c in after.registers[:2]]
    moved_lanes = sum(a != b for a, b in zip(before.lanes, after.lanes, strict=True))
    return order == word[::-1] and (set(leaving).isdisjoint(word) or moved_lanes == 1)


def stopover(m: Model, source: Layout, result: Layout, kind: Type) -> Layout | None:
    """Where to convert first, within each thread, if one shuffle would mix up these bytes."""
    if kind.bits > 8 or not _crosses_bytes(source, result, kind.shape):
        return None
    form = linear(source, kind.shape)
    if form is None or not at_fault(m, lambda its: its.crosses_bytes):
        return None
    first, second, *others = filter(None, form.columns(REGISTER))
    return spell(form.with_columns(register=[second, first, *others]))


def require_shuffled_rightly(op: Op, m: Model) -> None:
    layouts = map(layout_of, (op.operands[0], op.result))
    release = at_fault(m, lambda its: its.crosses_bytes)
    if release and stopover(m, next(layouts), next(layouts), op.result.type):
        fault = "mixes up the bytes of a word in this conversion"
        _report(op, m, m.values[op.result], release, "convert.bytes", fault)
