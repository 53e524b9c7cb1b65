"""Layouts that some releases of Triton accept for an op, and then compute wrong numbers with.

These rules bind every layout, whoever chose it. What a `require_` function returns is whether
the module's own layout obeys them: if it does not, the op must be left free to take another.

A file does not say which Triton will compile it. So whichever reads it, its layouts either stay or
obey every release's rules.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, takewhile

from ...solver.layouts.linear import LANE, REGISTER, WARP, LinearLayout
from ...solver.problem import Variable, relation
from ..ir.graph import Op
from .attributes import Layout
from .bridge import RELEASE
from .costs import array_offsets
from .layouts import Shape, is_blocked, linear, walked_axes
from .model import Model
from .releases import RELEASES, Release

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
    "atomic.results": (_results_keep_order, lambda its: not its.orders_atomic_results),
}
"""Each rule's check, and whether a release has the fault."""


def how_to_name(release: Release) -> str:
    attribute = f'{RELEASE} = "{release.name}"'
    return f"Say which Triton the module is for with an attribute, as in `{attribute}`"


def _require(op: Op, m: Model, variable: Variable, number: int, rule: str, message: str) -> bool:
    check, has_fault = _RULES[rule]
    facts = check, op.operands[0].type.shape, number
    if has_fault(m.release):
        holds, message = relation(_holds, *facts), f"Triton {m.release.name} {message}"
    elif not m.names_release:
        holds = relation(_holds_or_stays, m.stated[variable], *facts)
        last = next(filter(has_fault, reversed(RELEASES)))
        message = f"Triton {last.name} {message}. {how_to_name(m.release)}"
    else:
        return True
    m.require(op, variable, holds, rule, message, miscompiles=True)
    return bool(holds(m.stated[variable]))


def require_reducible(op: Op, m: Model, variable: Variable, axis: int) -> None:
    message = f"reduces along axis {axis} only among neighbouring lanes"
    _require(op, m, variable, axis, "reduce.lanes", message)
    message = "reduces between warps only where each axis has one run of lanes and of warps"
    _require(op, m, variable, axis, "reduce.runs", message)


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
