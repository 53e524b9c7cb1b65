"""The one way to write a rule: register a function of an op, which states what the op needs.

```python
@rule("mosaic_gpu.vector_concat")
def concatenate(op: Op, m: Model) -> None:
    m.require(op, m.define(op.result), relation(is_tiled), "concatenate.tiled", "needs tiles")
```

Each compiler's Model is a Builder that also knows how its values get their variables.
"""

from collections.abc import Callable, Hashable

from ..solver.budget import checkpoint
from ..solver.problem import Origin, Problem, Relation, Scope, Variable, is_one_of, relation
from .encoding import Notice, Subject
from .ir.graph import Op
from .prices import Prices, priced


class Registry[Rule](dict[str, Rule]):
    """A compiler's rules, by the name of their op."""

    def rule(self, *names: str, vendor: str = "") -> Callable[[Rule], Rule]:
        """`arith.*` stands for each op of a dialect that has no rule of its own. A vendor's rule
        replaces the shared one on that vendor's targets."""

        def register(function: Rule) -> Rule:
            self.update({vendor + (vendor and ":") + name: function for name in names})
            return function

        return register

    def find(self, name: str, vendor: str = "") -> Rule | None:
        for key in (name, f"{name.partition('.')[0]}.*"):
            if found := self.get(f"{vendor}:{key}") or self.get(key):
                return found
        return None


class Builder:
    """`weight` says how often an op runs. With `prices`, costs count work, and are priced here.

    Each constraint and cost ends with the stable name of its rule, and a sentence for people.
    Each is also a `checkpoint`, so the time limit holds through every walk that states any.
    """

    least_conversion_price = 0

    def __init__(self, weight: Callable[[Op], int], prices: Prices | None = None) -> None:
        self.weight, self.prices = weight, prices
        self.problem = Problem()
        self.subjects: dict[Variable, Subject] = {}
        self.notices: dict[str, Notice] = {}

    def require(
        self,
        op: Op,
        scope: Variable | Scope,
        holds: Relation,
        rule: str,
        message: str,
        annotation: bool = False,
        miscompiles: bool = False,
    ) -> None:
        """`annotation` and `miscompiles` are as in Origin."""
        checkpoint()
        scope = scope if isinstance(scope, tuple) else (scope,)
        self.problem.require(scope, holds, Origin(rule, message, op.index, annotation, miscompiles))

    def one_of(
        self,
        op: Op,
        variable: Variable,
        options: tuple[Hashable, ...],
        rule: str,
        message: str,
        annotation: bool = False,
    ) -> None:
        self.require(op, variable, relation(is_one_of, options), rule, message, annotation)

    def equal(self, op: Op, left: Variable, right: Variable, rule: str, message: str) -> None:
        checkpoint()
        if left != right:
            self.problem.equal(left, right, Origin(rule, message, op.index))

    def charge(
        self,
        op: Op,
        scope: Variable | Scope,
        amount: Relation,
        rule: str,
        message: str,
        times: int = 1,
    ) -> None:
        checkpoint()
        scope = scope if isinstance(scope, tuple) else (scope,)
        amount = priced(amount, self.prices) if self.prices else amount
        self.problem.charge(scope, amount, times * self.weight(op), Origin(rule, message, op.index))

    def convert(
        self,
        op: Op,
        pair: tuple[Variable, Variable],
        amount: Relation,
        rule: str,
        message: str,
        before: Op | None = None,
    ) -> None:
        """Lets a value and its use differ where `amount` is not None. The conversion runs as often
        as `op` does, unless it will be put `before` another."""
        checkpoint()
        amount = priced(amount, self.prices, self.least_conversion_price) if self.prices else amount
        origin = Origin(rule, message, op.index)
        self.problem.convert(*pair, amount, self.weight(before or op), origin)

    def notice(self, code: str, message: str, op: Op | None = None) -> None:
        """Each message is given once, at the first op that it concerns."""
        self.notices.setdefault(message, Notice(code, message, op))
