"""A core, told as a short chain in the kernel author's terms."""

from collections.abc import Sequence
from itertools import groupby

from ...solver.budget import Budget
from ...solver.explain.chain import Chain, Link, chain
from ...solver.explain.conflict import Core, is_conversion
from ...solver.problem import Constraint, Origin, Variable
from ..schemas import Conflict, ConflictStep
from .locations import Mentions, short_name

RUN_RULE, CLASH_RULE, FOLDED_RULE = "chain.same", "chain.no_conversion", "chain.folded"
CANDIDATES_RULE = "chain.candidates"

MOST_STEPS = 10
"""A longer chain keeps its ends and its annotations, and folds the rest."""

_MOST_NAMES = 3


def listed(words: Sequence[str], joint: str = "and") -> str:
    return f"{', '.join(words[:-1])} {joint} {words[-1]}" if len(words) > 1 else "".join(words)


class _Teller:
    def __init__(self, mentions: Mentions, told: Chain) -> None:
        self.mentions, self.chain = mentions, told
        self.named = {op for link in told.links if not link.is_run for op in link.ops}

    def steps(self, silent: Constraint | None) -> list[ConflictStep]:
        """A run that joins two steps directly says nothing new, and goes with the next step."""
        links, clash = self.chain.links, self.chain.clash
        if clash:
            links = [*(link for link in links if link is not clash), clash]
        steps, unspoken = list[ConflictStep](), list[Link]()
        for link in links:
            if link.constraints == [silent]:
                continue
            unspoken.append(link)
            if link is clash and link.is_run:
                steps += [self._loose_end(link, end) for end in self.chain.loose]
            if not link.is_run or self._through(link) or (link is clash and self._speaks(link)):
                steps.append(self._step(link))
                self._include(steps[-1], unspoken)
        if unspoken:
            steps = steps or [self._step(unspoken[-1])]
            self._include(steps[-1], unspoken)
        return self._folded(steps) if len(steps) > MOST_STEPS else steps

    def _speaks(self, clash: Link) -> bool:
        return any(map(is_conversion, clash.constraints)) or bool(self._outcome(clash))

    def _include(self, step: ConflictStep, links: list[Link]) -> None:
        for scope, _, origin in (c for link in links for c in link.constraints):
            step.ops.append(origin.op)
            step.values += self.mentions.values(scope, origin.op)
        step.ops, step.values = sorted(set(step.ops)), list(dict.fromkeys(step.values))
        links.clear()

    def _through(self, run: Link) -> list[int]:
        return [op for op in run.ops if op not in self.named]

    def _names(self, ops: list[int]) -> str:
        names = list(dict.fromkeys(short_name(self.mentions.ops[index]) for index in ops))
        if len(ops) <= _MOST_NAMES:
            return listed(names)
        more = ", ..." * (len(names) > _MOST_NAMES)
        return f"{len(ops)} ops ({', '.join(names[:_MOST_NAMES])}{more})"

    def _layouts(self, variable: Variable) -> str:
        """What the rest of the chain leaves for a variable."""
        encoding, left = self.mentions.encoding, self.chain.left[variable]
        values = left.values
        if len(values) > 1 and (family := encoding.family(values)):
            others = (c for c in encoding.problem.domains[variable].values if c not in left.index)
            if all(encoding.family((values[0], other)) != family for other in others):
                return family
        names = [str(value) for value in values[:_MOST_NAMES]]
        if len(values) > _MOST_NAMES:
            names[-1] = f"{len(values) - _MOST_NAMES + 1} others"
        return listed(names, "or")

    def _spoken(self, origin: Origin) -> ConflictStep:
        rule, message, op, annotation, _ = origin
        return ConflictStep(
            **self.mentions.fields(op), rule=rule, message=message, annotation=annotation
        )

    def _loose_end(self, run: Link, end: Variable) -> ConflictStep:
        last = next(c for c in run.constraints if end in c.scope)
        op, subject = last.origin.op, self.mentions.subject(end, last.origin.op)
        what = f"this {subject.value.type} value" if subject else "this op"
        message = f"{what} can only have {self._layouts(end)}"
        if not is_conversion(last):
            message = f"{last.origin.message}, and {message}"
        self.named.add(op)
        step = self._spoken(Origin(CANDIDATES_RULE, message, op))
        step.ops, step.values = [op], self.mentions.values([end], op)
        return step

    def _step(self, link: Link) -> ConflictStep:
        origin = link.constraints[0].origin
        if not link.is_run:
            return self._spoken(origin._replace(message=origin.message + self._outcome(link)))
        if link is not self.chain.clash:
            through = self._through(link)
            message = f"the layout carries through {self._names(through)}"
            return self._spoken(Origin(RUN_RULE, message, through[0]))
        if conversions := [c.origin.op for c in link.constraints if is_conversion(c)]:
            origin = Origin(CLASH_RULE, self._no_conversion(link), max(conversions))
        else:
            origin = max((c.origin for c in link.constraints), key=lambda origin: origin.op)
            origin = origin._replace(message=origin.message + self._outcome(link))
        if through := [op for op in self._through(link) if op != origin.op]:
            passing = f"the layout carries through {self._names(through)}, and "
            # Another step already shows the op at the run's end: this one can show a line more.
            op = through[-1] if origin.op in self.named else origin.op
            origin = origin._replace(message=passing + origin.message, op=op)
        return self._spoken(origin)

    def _outcome(self, link: Link) -> str:
        """The layouts on each side of a rule, where the chain leaves no choice."""
        left, breaks = self.chain.left, link is self.chain.clash
        variables = self.chain.ends if breaks else link.variables
        if len(variables) < 2 or any(len(left[v]) > 1 for v in variables):
            return ""
        sides = [self._layouts(variable) for variable in variables]
        if breaks:
            return f", but {'for example ' * self.chain.example}gets {listed(sides)}"
        return f" ({'for example' if self.chain.example else 'here'} {listed(sides)})"

    def _no_conversion(self, run: Link) -> str:
        ends = self.chain.ends
        if len(ends) == 2 and not run.flows(*ends) and run.flows(*ends[::-1]):
            ends = ends[::-1]
        sides = [self._layouts(end) for end in ends]
        for end in self.chain.loose if len(self.chain.loose) == 1 else ():
            if len(self.chain.left[end]) > 1:
                sides[ends.index(end)] = "any of those"
        if len(set(sides)) < 2:
            return "no conversion makes these agree"
        if len(ends) == 2 and run.flows(*ends):
            message = f"no conversion leads from {sides[0]} to {sides[1]}"
        else:
            message = f"no conversion reconciles {sides[0]} with {listed(sides[1:])}"
        if self.chain.example:
            return f"{message}, and every other choice fails too"
        reason = self._obstacle(run, *ends) if len(ends) == 2 else None
        return f"{message}: {reason}" if reason else message

    def _obstacle(self, run: Link, source: Variable, target: Variable) -> str | None:
        """The compiler's reason, if it is the same for all the layouts on either side."""
        scope, _, origin = next(filter(is_conversion, run.constraints))
        subject, left = self.mentions.subject(scope[0], origin.op), self.chain.left
        if subject is None:
            return None
        pairs = ((a, b) for a in left[source].values for b in left[target].values)
        reasons = {self.mentions.encoding.obstacle(subject.value, a, b) for a, b in pairs}
        return reasons.pop() if len(reasons) == 1 else None

    def _folded(self, steps: list[ConflictStep]) -> list[ConflictStep]:
        kept, middle = [], range(2, len(steps) - 3)
        for folds, group in groupby(
            enumerate(steps), lambda pair: pair[0] in middle and not pair[1].annotation
        ):
            part = [step for _, step in group]
            if folds and len(part) > 1:
                ops = sorted({op for step in part for op in step.ops})
                message = f"each layout decides the next through {self._names(ops)}"
                step = self._spoken(Origin(FOLDED_RULE, message, part[0].op_index))
                step.ops, step.values = ops, list(dict.fromkeys(v for s in part for v in s.values))
                part = [step]
            kept += part
        return kept

    def summary(self) -> str:
        """Names the value at which the chain breaks, or the op whose rule cannot be met."""
        links, clash = self.chain.links, self.chain.clash
        breaking = clash.constraints if clash else links[-1].constraints
        scope, _, origin = next(filter(is_conversion, reversed(breaking)), breaking[-1])
        subject = self.mentions.subject(scope[0], origin.op)
        if subject is None or len(links) == 1 or (clash and not clash.is_run):
            return f"no layouts fit {self.mentions.mention(origin.op)}"
        return f"no layout fits {self.mentions.mention_value(subject.value)}"


def tell(
    mentions: Mentions, core: Core, budget: Budget, silent: Constraint | None = None
) -> Conflict:
    """`silent` is a member of the core that gets no step, being the question and not the answer."""
    if not core.constraints:
        return _without_candidates(mentions)
    teller = _Teller(mentions, chain(mentions.encoding.problem, core.constraints, budget))
    return Conflict(
        summary=teller.summary(), constraints=teller.steps(silent), minimal=core.minimal
    )


def _without_candidates(mentions: Mentions) -> Conflict:
    bare = (v for v, d in enumerate(mentions.encoding.problem.domains) if not d.values)
    subject = next((subject for variable in bare for subject in mentions.subjects[variable]), None)
    if subject is None:
        return Conflict(summary="no layouts fit the module", constraints=[])
    value = subject.value
    step = ConflictStep(
        **mentions.fields(value.owner.index),
        rule=CANDIDATES_RULE,
        message=f"none of the layouts that tilesat searches fits {value.type}",
        ops=[value.owner.index],
        values=[value.id],
    )
    return Conflict(summary=f"no layout fits {mentions.mention_value(value)}", constraints=[step])
