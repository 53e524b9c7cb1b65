"""Which module a kernel gets: its own, a shorter one, or one that rescues it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ...service.schemas import Result, Warning
from ..errors import InputError, LayoutConflict, NoAnswer
from .decision import Decision
from .libtpu.calls import Kernel
from .libtpu.compiler import Schedule
from .libtpu.memory import Memory
from .refusals import explain, is_final, quoting
from .rescue import Rescue


def _is_rescue(result: Result) -> bool:
    return any(warning.code == "rescued" for warning in result.warnings)


def _is_the_authors(result: Result) -> bool:
    """A conflict with a layout that the author wrote, which no rewrite may drop."""
    return (
        any(step.annotation for step in result.conflict.constraints) if result.conflict else False
    )


@dataclass
class Decider:
    kernel: Kernel
    chip: str
    memory: Memory
    solve: Callable[[str | bytes], Result]
    verify: bool
    distrust: str | None
    """Why this libtpu gets no pins. It may still get rewrites, which are ordinary ops."""

    def __post_init__(self) -> None:
        self._rescue = Rescue(self.kernel, self._compile)

    def _compile(self, kernel: Kernel) -> Schedule:
        return self.memory.compile(kernel, self.chip)

    def _ours(self, result: Result) -> list[str]:
        others = () if self.distrust else result.alternatives
        return [other.module for other in others if not other.stock]

    def _shortest(self, modules: Sequence[str], stock: int | None = None) -> Decision:
        """Stock's wins a tie, and so does the earlier of ours."""
        tried = tuple(self._compile(self.kernel.with_module(m)).bundles for m in modules)
        shortest, kept = stock, None
        for module, bundles in zip(modules, tried, strict=True):
            if bundles is not None and (shortest is None or bundles < shortest):
                shortest, kept = bundles, module
        return Decision(self.kernel.name, self.chip, kept, stock, shortest, tried)

    def decide(self) -> tuple[Decision, Result]:
        """Raises LayoutConflict if our rules find no layouts, or libtpu accepts no module."""
        if self.distrust and not self._rescue.suspects:
            raise NoAnswer(self.distrust)
        try:
            result = self.solve(self.kernel.bytecode)
        except LayoutConflict as conflict:
            stock = self._compile(self.kernel)
            if stock.error is None or _is_the_authors(conflict.result):
                raise
            return self._rescued(stock, conflict.result)
        modules = self._ours(result)
        may_trust = not (_is_rescue(result) or self.distrust)
        if may_trust and not (self.verify and (modules or self._rescue.suspects)):
            return Decision(self.kernel.name, self.chip, next(iter(modules), None)), result
        stock = self._compile(self.kernel)
        if stock.transient and not (modules or self.distrust):
            return Decision(self.kernel.name, self.chip), result
        if stock.error is not None:
            return self._rescued(stock, result)
        if self.distrust:
            raise NoAnswer(self.distrust)
        if _is_rescue(result):  # This libtpu has learnt to do without.
            modules = []
            others = [warning for warning in result.warnings if warning.code != "rescued"]
            result = result.model_copy(update={"warnings": others})
        return self._shortest(modules, stock.bundles), result

    def _rescued(self, stock: Schedule, solved: Result) -> tuple[Decision, Result]:
        if stock.transient:
            raise self._not_alone(stock)
        decision, result = self._shortest(self._ours(solved)), solved
        if decision.module is None and (rewritten := self._rescue.module()):
            pinned: list[str] = []
            with suppress(LayoutConflict, InputError, NoAnswer):  # It may need no pins.
                result = self.solve(rewritten)
                pinned = self._ours(result)
            decision = self._shortest([*pinned, rewritten])
        if decision.module is None:
            raise self._refusal(stock, solved)
        return decision, self._as_rescue(result)

    def _not_alone(self, stock: Schedule) -> NoAnswer:
        return NoAnswer(f"libtpu could not compile {self.kernel.name} by itself: {stock.error}")

    def _refusal(self, stock: Schedule, solved: Result) -> Exception:
        """The child compiles the call alone, for one device. So only what is sure to recur in the
        real compile may fail a build: a refusal of a vector op, or one that our rules foresee."""
        refusals = self._rescue.refusals
        conflict, is_sure = explain(refusals, self._rescue.suspects), any(map(is_final, refusals))
        if solved.conflict and not is_sure:
            conflict, is_sure = quoting(solved.conflict, stock.error or ""), True
        if conflict is None:
            return self._not_alone(stock)
        status = "unsat" if solved.conflict else "unknown"
        refused = Result(
            id=solved.id, status=status, dialect=solved.dialect, target=self.chip, conflict=conflict
        )
        error = LayoutConflict(refused)
        return error if is_sure else NoAnswer(f"{str(error).removeprefix('error: ')}\n")

    def _as_rescue(self, result: Result) -> Result:
        warnings = result.warnings
        if not _is_rescue(result):
            message = f"libtpu alone refuses {self.kernel.name}, and another form of it rescues it"
            warnings = [*warnings, Warning(code="rescued", message=message)]
        status = "feasible" if result.status == "unsat" else result.status
        changes = {"warnings": warnings, "status": status, "conflict": None, "baseline_cost": None}
        return result.model_copy(update=changes)
