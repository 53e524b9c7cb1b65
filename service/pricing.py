"""An assignment's cost, item by item, and beside another assignment's."""

from collections import Counter

from ..solver import verify
from ..solver.problem import Assignment, Origin, Scope
from .places import Places
from .schemas import Charge

type _Item = tuple[Scope, Origin, bool]


def _items(places: Places, assignment: Assignment) -> Counter[_Item]:
    items: Counter[_Item] = Counter()
    for amount, scope, origin, conversion in verify.charges(places.encoding.problem, assignment):
        items[scope, origin, conversion] += amount
    return items


def _layouts(places: Places, item: _Item, assignment: Assignment) -> list[str]:
    """An auxiliary variable holds no layout."""
    scope, _, conversion = item
    return [str(assignment[v]) for v in scope if conversion or places.subjects[v]]


def _charge(places: Places, item: _Item, cost: int, assignment: Assignment) -> Charge:
    scope, origin, conversion = item
    layouts, message = _layouts(places, item, assignment), origin.message
    if conversion and cost:
        subject = places.subject(scope[0], origin.op)
        what = f"a {subject.value.type} value" if subject else "an operand"
        message = f"converts {what} from {layouts[0]} to {layouts[1]}"
    return Charge(
        **places.fields(origin.op),
        rule=origin.rule,
        message=message,
        cost=cost,
        conversion=conversion,
        values=places.values(scope, origin.op),
        layouts=layouts,
    )


def charges(places: Places, assignment: Assignment, best: Assignment | None = None) -> list[Charge]:
    """Every item that costs something. Dearest first or, beside `best`, most wasteful first."""
    items = _items(places, assignment)
    if best is None:
        listed = [_charge(places, item, cost, assignment) for item, cost in items.items()]
        return sorted(listed, key=lambda charge: (-charge.cost, charge.op_index))
    return _beside(places, list(items), assignment, best)


def differences(places: Places, assignment: Assignment, best: Assignment) -> list[Charge]:
    """The items whose cost differs, including those that only `best` pays."""
    ours, theirs = _items(places, assignment), _items(places, best)
    changed = [item for item in ours | theirs if ours[item] != theirs[item]]
    return _beside(places, changed, assignment, best)


def _beside(
    places: Places, items: list[_Item], assignment: Assignment, best: Assignment
) -> list[Charge]:
    ours, theirs, listed = _items(places, assignment), _items(places, best), []
    for item in sorted(items, key=lambda i: (theirs[i] - ours[i], not i[2], -ours[i], i[1].op)):
        charge = _charge(places, item, ours[item], assignment)
        charge.best_cost, charge.best_layouts = theirs[item], _layouts(places, item, best)
        listed.append(charge)
    return listed
