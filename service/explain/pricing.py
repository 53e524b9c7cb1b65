"""An assignment's cost, item by item, and beside another assignment's."""

from collections import Counter

from ...solver import verify
from ...solver.problem import Assignment, Origin, Scope
from ..schemas import Charge
from .locations import Mentions

type _Item = tuple[Scope, Origin, bool]
type _Priced = tuple[Assignment, Counter[_Item]]


def _items(mentions: Mentions, assignment: Assignment) -> Counter[_Item]:
    items: Counter[_Item] = Counter()
    for amount, scope, origin, conversion in verify.charges(mentions.encoding.problem, assignment):
        items[scope, origin, conversion] += amount
    return items


def _layouts(mentions: Mentions, item: _Item, assignment: Assignment) -> list[str]:
    """An auxiliary variable holds no layout."""
    scope, _, conversion = item
    return [str(assignment[v]) for v in scope if conversion or mentions.subjects[v]]


def _charge(mentions: Mentions, item: _Item, cost: int, assignment: Assignment) -> Charge:
    scope, origin, conversion = item
    layouts, message = _layouts(mentions, item, assignment), origin.message
    if conversion and cost:
        subject = mentions.subject(scope[0], origin.op)
        what = f"a {subject.value.type} value" if subject else "an operand"
        message = f"converts {what} from {layouts[0]} to {layouts[1]}"
    return Charge(
        **mentions.fields(origin.op),
        rule=origin.rule,
        message=message,
        cost=cost,
        conversion=conversion,
        values=mentions.values(scope, origin.op),
        layouts=layouts,
    )


def charges(
    mentions: Mentions, assignment: Assignment, best: Assignment | None = None
) -> list[Charge]:
    """Every item that costs something. Dearest first or, beside `best`, most wasteful first."""
    items = _items(mentions, assignment)
    if best is None:
        listed = [_charge(mentions, item, cost, assignment) for item, cost in items.items()]
        return sorted(listed, key=lambda charge: (-charge.cost, charge.op_index))
    return _beside(mentions, list(items), (assignment, items), (best, _items(mentions, best)))


def differences(mentions: Mentions, assignment: Assignment, best: Assignment) -> list[Charge]:
    """The items whose cost differs, including those that only `best` pays."""
    ours, theirs = _items(mentions, assignment), _items(mentions, best)
    changed = [item for item in ours | theirs if ours[item] != theirs[item]]
    return _beside(mentions, changed, (assignment, ours), (best, theirs))


def _beside(mentions: Mentions, items: list[_Item], own: _Priced, other: _Priced) -> list[Charge]:
    (assignment, ours), (best, theirs) = own, other
    listed = []
    for item in sorted(items, key=lambda i: (theirs[i] - ours[i], not i[2], -ours[i], i[1].op)):
        charge = _charge(mentions, item, ours[item], assignment)
        charge.best_cost, charge.best_layouts = theirs[item], _layouts(mentions, item, best)
        listed.append(charge)
    return listed
