"""The search space: which layouts each variable may have.

A layout is proposed at one variable, and spreads from there through the ops around it, changing
shape with the tensor. The result is a *plan*: a way to lay out that whole region with no
conversion. A variable's candidates are what the kept plans bring to it.
"""

from collections import defaultdict, deque
from functools import cache
from itertools import starmap
from math import inf, isfinite

from ...solver.budget import checkpoint
from ...solver.problem import EQUAL, Relation, Variable, domain, relation
from .attributes import Layout, is_tensor
from .families import coalesced, row_major
from .layouts import flaw
from .model import Model
from .steps import Reduce, Reversed, Step

type Plan = dict[Variable, Layout]

PLANS_PER_FAMILY = 2
MOST_CANDIDATES = 8
"""Of a variable, unless the module states more or the search is wide."""
WIDE_FACTOR = 3
REACH = 64
"""The most groups that one plan spreads to, which keeps large kernels linear in their size."""


def _given(layout: Layout, amount: Relation, other: Layout) -> int:
    return int(amount(layout, other))


class Space:
    """Variables that must be equal form a group, which goes by the least of them."""

    def __init__(self, model: Model) -> None:
        self.model, problem = model, model.problem
        self.group = self._groups()
        self._wide = model.is_wide
        self._found: dict[Variable, dict[Layout, None]] = {g: {} for g in self.group}
        self._fixed: dict[Variable, list[Layout]] = defaultdict(list)
        for variable, layouts in model.fixed.items():
            self._fixed[self.group[variable]] += layouts
        self._around: dict[Variable, dict[tuple[Variable, Step | None, bool], None]]
        self._around = defaultdict(dict)
        for source, result, step in model.links:
            source, result = self.group[source], self.group[result]
            self._around[source][result, step, True] = None
            self._around[result][source, step, False] = None
        self._limits: dict[Variable, dict[Relation, None]] = defaultdict(dict)
        self._seeks_fixes = model.wide and model.gluon
        """What an author wrote then needs rivals too."""
        for scope, holds, origin in problem.constraints:
            if len(scope) == 1 and not (origin.annotation and self._seeks_fixes):
                self._limits[self.group[scope[0]]][holds] = None
        self._costs: dict[Variable, dict[Relation, int]] = defaultdict(lambda: defaultdict(int))
        for scope, amount, weight, _ in problem.costs:
            if len(scope) == 1:
                self._costs[self.group[scope[0]]][amount] += weight
            elif len(scope) == 2 and (fixed := self._fixed.get(self.group[scope[1]])):
                self._costs[self.group[scope[0]]][relation(_given, amount, fixed[0])] += weight
        self._plans: dict[tuple[Variable, Layout], Plan] = {}
        self._score = cache(self._own_cost)

    def _groups(self) -> list[Variable]:
        group = list(range(len(self.model.stated)))

        def find(variable: Variable) -> Variable:
            while group[variable] != variable:
                group[variable] = variable = group[group[variable]]
            return variable

        for scope, holds, _ in self.model.problem.constraints:
            if holds is EQUAL:
                low, high = sorted(map(find, scope))
                group[high] = low
        return [find(variable) for variable in range(len(group))]

    def _across(self, layout: Layout, step: Step, forward: bool) -> Layout | None:
        found = step.forward(layout) if forward else step.backward(layout)
        if found is not None or not self.model.wide:
            return found
        inner = step.inner if isinstance(step, Reversed) else step
        return inner.lifted(layout) if isinstance(inner, Reduce) else None

    def _plan(self, start: Variable, layout: Layout) -> Plan:
        if known := self._plans.get((start, layout)):
            return known
        plan: Plan = {}
        pending = deque([(start, layout)])
        while pending and len(plan) < REACH:
            group, layout = pending.popleft()
            if group in plan:
                continue
            plan[group] = layout
            for other, step, forward in self._around[group]:
                # To explain a conflict, a written layout needs rivals that it rules out.
                if other in plan or (other in self._fixed and not self.model.wide):
                    continue
                # What an op demands comes before what would only spare a conversion.
                if step is None:
                    pending.append((other, layout))
                elif (found := self._across(layout, step, forward)) is not None:
                    pending.appendleft((other, found))
        # From any other free group that it reaches, the same plan would be found again.
        if len(plan) < REACH and start not in self._fixed:
            self._plans.update(dict.fromkeys(plan.items(), plan))
        return plan

    def _own_cost(self, group: Variable, layout: Layout) -> float:
        """What a group's own ops cost under a layout."""
        for holds in self._limits[group]:
            if not holds(layout):
                return inf
        return sum([weight * amount(layout) for amount, weight in self._costs[group].items()])

    def _adopt(self, plan: Plan) -> None:
        """Whole, if there is room where it starts: half a plan needs a conversion."""
        most = MOST_CANDIDATES * (WIDE_FACTOR if self._wide else 1)
        if len(self._found[next(iter(plan))]) < most:
            most *= 2
        for group, layout in plan.items():
            if len(found := self._found[group]) < most:
                found[layout] = None

    def _best_plans(self, group: Variable, family: tuple[Layout, ...]) -> list[Plan]:
        """The best for the whole region, and the best for this group alone."""
        checkpoint()
        plans = [self._plan(group, layout) for layout in family if self._score(group, layout) < inf]
        count = len(plans) if self._wide else PLANS_PER_FAMILY
        scored = [(plan, list(starmap(self._score, plan.items()))) for plan in plans]
        least: dict[Variable, float] = {}
        for plan, scores in scored:
            for member, score in zip(plan, scores, strict=True):
                if score < least.get(member, inf):
                    least[member] = score

        def regret(each: tuple[Plan, list[float]]) -> tuple[int, float]:
            losses = [score - least[g] for g, score in zip(*each, strict=True) if g in least]
            return losses.count(inf) - len(each[0]), sum(filter(isfinite, losses))

        alone = sorted(plans, key=lambda plan: self._score(group, plan[group]))
        return [plan for plan, _ in sorted(scored, key=regret)[:count]] + alone[:1]

    def _default(self, variable: Variable) -> tuple[Layout, ...]:
        model = self.model
        value, user = model.subjects[variable]
        shape, warps = value.type.shape, model.warps(user or value.owner)
        if not is_tensor(value) or not shape:
            return ()
        family = coalesced(shape, row_major(shape), 4, model.target.lanes, warps, self._wide)
        return model.on_cluster(shape, family)

    def fill(self) -> None:
        """Sets every domain. The module's own layout comes first, which is how ties go to it."""
        model, group = self.model, self.group
        seeds = [(group[v], layout) for v, layout in enumerate(model.stated) if not layout.is_auto]
        seeds += [(g, layout) for g, layouts in self._fixed.items() for layout in layouts]
        seeds += [(group[variable], layout) for variable, layout in model.candidates]
        for start, layout in seeds:
            self._found[start][layout] = None
        for start, layout in dict.fromkeys(seeds):
            if self._around[start] and self._is_usable(start, layout):
                self._adopt(self._plan(start, layout))
        settled = () if self._seeks_fixes else self._fixed
        families = dict.fromkeys((group[variable], family) for variable, family in model.families)
        ranked = [self._best_plans(g, family) for g, family in families if g not in settled]
        for rank in range(max(map(len, ranked), default=0)):
            for plans in ranked:
                if rank < len(plans):
                    self._adopt(plans[rank])
        # The widest tensors go first: the layouts of their slices follow from theirs.
        by_rank = sorted(
            enumerate(group), key=lambda v: -len(model.subjects[v[0]].value.type.shape)
        )
        for variable, start in by_rank:
            lacking = not any(self._score(start, layout) < inf for layout in self._found[start])
            if start not in settled and (lacking or (model.wide and variable == start)):
                for plan in self._best_plans(start, self._default(variable)):
                    self._found[start][plan[start]] = None
                    self._adopt(plan)
        domains = {g: domain(tuple(found)) for g, found in self._found.items()}
        model.problem.domains[:] = [domains[g] for g in group]

    def _is_usable(self, group: Variable, layout: Layout) -> bool:
        value, user = self.model.subjects[group]
        if not is_tensor(value):
            return True
        warps = self.model.warps(user or value.owner)
        return not flaw(layout, value.type.shape, self.model.target.lanes, warps)
