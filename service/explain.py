"""A core, told as a short chain in the kernel author's terms."""

from collections.abc import Sequence
from itertools import groupby

from ..solver.chain import Chain, Link, chain, is_conversion
from ..solver.conflict import Core
from ..solver.problem import Constraint, Domain, Variable
from .places import Places, short_name
from .schemas import Conflict, ConflictStep

RUN_RULE, CLASH_RULE, FOLDED_RULE = "chain.same", "chain.no_conversion", "chain.folded"

MOST_STEPS = 10
"""A longer chain keeps its ends and its annotations, and folds the rest."""

_MOST_NAMES = 3


def listed(words: Sequence[str], joint: str = "and") -> str:
    return f"{', '.join(words[:-1])} {joint} {words[-1]}" if len(words) > 1 else "".join(words)


def _brief(places: Places, candidates: Domain) -> str | None:
    values = candidates.values
    if len(values) > 1 and (family := places.encoding.family(values)):
        return family
    return listed([str(v) for v in values], "or") if 0 < len(values) <= _MOST_NAMES else None


def describe(places: Places, candidates: Domain) -> str:
    some = ", ".join(str(v) for v in candidates.values[: _MOST_NAMES - 1])
    return _brief(places, candidates) or f"{some} or {len(candidates) - _MOST_NAMES + 1} others"


def _names(places: Places, ops: list[int]) -> str:
    names = list(dict.fromkeys(short_name(places.ops[index]) for index in ops))
    if len(ops) <= _MOST_NAMES:
        return listed(names)
    return f"{len(ops)} ops ({', '.join(names[:_MOST_NAMES])}{', ...' * (len(names) > 3)})"


class _Teller:
    def __init__(self, places: Places, told: Chain) -> None:
        self.places, self.chain = places, told
        self.named = {op for link in told.links if not link.is_run for op in link.ops}

    def steps(self, silent: Constraint | None) -> list[ConflictStep]:
        """A run that joins two steps directly says nothing new, and goes with the next step."""
        links, clash = self.chain.links, self.chain.clash
        if clash:
            links = [*(link for link in links if link is not clash), clash]
        steps, unspoken = list[ConflictStep](), list[Link]()
        for link in links:
            direct = link.is_run and link is not clash and not self._through(link)
            if link.constraints != [silent]:
                unspoken.append(link)
                if not direct or (link is links[-1] and not steps):
                    steps.append(self._step(link))
                    self._include(steps[-1], unspoken)
        if steps:
            self._include(steps[-1], unspoken)
        return self._folded(steps) if len(steps) > MOST_STEPS else steps

    def _include(self, step: ConflictStep, links: list[Link]) -> None:
        for scope, _, origin in (c for link in links for c in link.constraints):
            step.ops.append(origin.op)
            step.values += self.places.values(scope, origin.op)
        step.ops, step.values = sorted(set(step.ops)), list(dict.fromkeys(step.values))
        links.clear()

    def _through(self, run: Link) -> list[int]:
        return [op for op in run.ops if op not in self.named]

    def _step(self, link: Link) -> ConflictStep:
        rule, message, op, annotation = link.constraints[0].origin
        if link is self.chain.clash:
            op = max(c.origin.op for c in link.constraints if is_conversion(c))
            rule, message = CLASH_RULE, self._clash(link, op)
        elif link.is_run and (through := self._through(link)):
            op = through[0]
            if len(through) > 1 or any(map(is_conversion, link.constraints)):
                rule = RUN_RULE
                message = f"the layout carries through {_names(self.places, through)}"
            else:
                rule, message, *_ = next(c.origin for c in link.constraints if c.origin.op == op)
        elif len(link.variables) > 1:
            message += self._layouts(link)
        return ConflictStep(
            **self.places.fields(op), rule=rule, message=message, annotation=annotation
        )

    def _layouts(self, link: Link) -> str:
        """What the rest of the chain leaves for the link's variables, where that is little."""
        parts = []
        for variable in link.variables:
            subject = self.places.subject(variable, link.ops[0])
            if subject and (names := _brief(self.places, self.chain.left[variable])):
                parts.append(f"{subject.value.type}: {names}")
        return f" ({'; '.join(parts)})" if parts else ""

    def _clash(self, run: Link, op: int) -> str:
        ends, left = self.chain.ends, self.chain.left
        if len(ends) == 2 and not run.flows(*ends):
            ends = ends[::-1] if run.flows(*ends[::-1]) else ends
        sides = [describe(self.places, left[end]) for end in ends]
        if len(set(sides)) < max(len(sides), 2):
            message = "no conversion makes these agree"
        elif len(ends) == 2 and run.flows(*ends):
            message = f"no conversion leads from {sides[0]} to {sides[1]}"
        else:
            message = f"no conversion reconciles {sides[0]} with {listed(sides[1:])}"
        if len(ends) == 2 and (reason := self._obstacle(op, *ends)):
            message += f": {reason}"
        through = [index for index in self._through(run) if index != op]
        passing = f"the layout carries through {_names(self.places, through)}, and "
        return passing + message if through else message

    def _obstacle(self, op: int, source: Variable, target: Variable) -> str | None:
        """The compiler's reason, if it is the same for all the layouts on either side."""
        subject, left = self.places.subject(source, op), self.chain.left
        if subject is None:
            return None
        pairs = ((a, b) for a in left[source].values for b in left[target].values)
        reasons = {
            getattr(self.places.encoding, "obstacle", lambda *_: None)(subject.value, a, b)
            for a, b in pairs
        }
        return reasons.pop() if len(reasons) == 1 else None

    def _folded(self, steps: list[ConflictStep]) -> list[ConflictStep]:
        kept = []
        middle = range(2, len(steps) - 3)
        for folds, group in groupby(
            enumerate(steps), lambda pair: pair[0] in middle and not pair[1].annotation
        ):
            part = [step for _, step in group]
            if folds and len(part) > 1:
                ops = sorted({op for step in part for op in step.ops})
                first = ConflictStep(
                    **self.places.fields(part[0].op_index),
                    rule=FOLDED_RULE,
                    message=f"each layout decides the next through {_names(self.places, ops)}",
                    ops=ops,
                    values=list(dict.fromkeys(v for step in part for v in step.values)),
                )
                part = [first]
            kept += part
        return kept

    def summary(self) -> str:
        """Names the value at which the chain breaks."""
        links, clash = self.chain.links, self.chain.clash
        constraints = [c for link in links for c in link.constraints]
        last = [c for c in clash.constraints if is_conversion(c)] if clash else constraints
        for scope, _, origin in (*reversed(last), *constraints):
            for subject in filter(None, (self.places.subject(v, origin.op) for v in scope)):
                return f"no layout fits {self.places.mention_value(subject.value)}"
        if constraints:
            return f"no layout fits {self.places.mention(constraints[0].origin.op)}"
        domains = self.places.encoding.problem.domains
        bare = (s for v, d in enumerate(domains) if not d.values for s in self.places.subjects[v])
        first = next(bare, None)
        return f"no layout fits {self.places.mention_value(first.value) if first else 'a value'}"


def tell(places: Places, core: Core, silent: Constraint | None = None) -> Conflict:
    """`silent` is a member of the core that gets no step, being the question and not the answer."""
    teller = _Teller(places, chain(places.encoding.problem, core.constraints))
    steps = teller.steps(silent) if core.constraints else _without_candidates(places)
    return Conflict(summary=teller.summary(), constraints=steps, minimal=core.minimal)


def _without_candidates(places: Places) -> list[ConflictStep]:
    domains = places.encoding.problem.domains
    return [
        ConflictStep(
            **places.fields(value.owner.index),
            rule="chain.no_candidates",
            message=f"none of the layouts that tilesat searches fits {value.type}",
            ops=[value.owner.index],
            values=[value.id],
        )
        for variable, candidates in enumerate(domains)
        if not candidates.values
        for value, _ in places.subjects[variable]
    ][:1]
