"""The hook for `pallas_call` on a TPU, live or ahead of time."""

from functools import partial
from typing import TYPE_CHECKING, Any

from ...encoders.mosaic_tpu.targets import chip_named
from ...service.reports import KernelReport
from ...service.schemas import Result
from ..errors import NoAnswer
from ..hook import Hook, OnError
from .decision import Decision
from .libtpu.calls import Kernel, rewriting
from .libtpu.compiler import COVERED_VERSIONS, PYTHON_VARIABLE, Compiler

if TYPE_CHECKING:
    from .libtpu.memory import Memory

__all__ = ["Decision", "TpuHook", "install"]

DEFAULT_ALTERNATIVES = 8


class TpuHook(Hook):
    def __init__(
        self,
        url: str | None,
        on_error: OnError,
        target: str | None,
        verify: bool,
        python: str | None,
        **options: Any,
    ) -> None:
        super().__init__("mosaic_tpu", url, on_error, **options)
        self._target, self._verify = target and chip_named(target).name, verify
        self.compiler = Compiler(python)
        self.decisions: list[Decision] = []
        self._memory: Memory | None = None

    def attach(self) -> None:
        self.undo.callback(self.compiler.close)
        self.undo.enter_context(rewriting(self._rewrite))

    def _rewrite(self, kernel: Kernel) -> Kernel:
        key, decided = KernelReport.new_key(), list[Decision]()

        def report(**fields: Any) -> KernelReport:
            return KernelReport.of(kernel.text(), "mosaic_tpu", key=key, name=kernel.name, **fields)

        if kernel.is_sparsecore:
            self.record(report(outcome="passed_by", reason="it runs on SparseCore"))
            return kernel
        ours = partial(self._solved, kernel, decided)
        second_opinion = partial(self._accepted_by_libtpu, kernel)
        rewritten = self.lay_out(report, ours, lambda: kernel, second_opinion)
        for decision in decided:
            self.decisions.append(decision)
            self.amend(key, outcome="kept" if decision.module is None else "changed")
        return rewritten

    def _chip(self, kernel: Kernel) -> str:
        return self._target or chip_named(kernel.device_kind()).name

    def _remembered(self) -> "Memory":
        from .libtpu.memory import Memory

        if self._memory is None or self._memory.compiler is not self.compiler:
            self._memory = Memory(self.compiler, lasting=self.options.get("cache", True))
        return self._memory

    def _distrust(self, chip: str) -> str | None:
        """Why this libtpu is given no pins for the chip, if it is not."""
        version = self.compiler.version
        if version is None:
            raise NoAnswer(f"found no libtpu (see {PYTHON_VARIABLE})")
        if version in COVERED_VERSIONS:
            return None
        from ...service.calls import rules_version

        question = "canaries", chip, rules_version()
        if not (verdict := self._remembered().recall(*question)):
            from .canaries import objection

            solve = partial(self.client.solve, cache=self.options.get("cache", True))
            verdict = [objection(self.compiler, solve, chip)]
            self._remembered().keep(verdict, *question)
        return verdict[0] and f"libtpu {version} gets no pins, since {verdict[0]}"

    def _solved(self, kernel: Kernel, decided: list[Decision]) -> tuple[Kernel, Result]:
        from .deciding import Decider

        chip = self._chip(kernel)
        count = self.options.get("alternatives", DEFAULT_ALTERNATIVES) if self._verify else 1
        solve = partial(self.ask, target=chip, alternatives=max(count, 1))
        decider = Decider(
            kernel, chip, self._remembered(), solve, self._verify, self._distrust(chip)
        )
        decision, result = decider.decide()
        rewritten = kernel if decision.module is None else kernel.with_module(decision.module)
        decided.append(decision)
        return rewritten, result

    def _accepted_by_libtpu(self, kernel: Kernel) -> Kernel:
        if error := self._remembered().compile(kernel, self._chip(kernel)).error:
            raise NoAnswer(error)
        return kernel


def install(
    url: str | None = None,
    on_error: OnError = "stock",
    *,
    target: str | None = None,
    verify: bool = True,
    python: str | None = None,
    **options: Any,
) -> TpuHook:
    """Solves the layouts of each TPU kernel that JAX lowers from now on.

    Stock and our best `alternatives` are compiled in a child process, and ours is kept only if its
    schedule is shorter; `verify=False` trusts the cost model instead. A kernel that libtpu refuses
    is rescued or explained. `target` names the chip where JAX cannot, and `python` the interpreter
    that has libtpu, if this one does not. Nothing is started, and libtpu is not looked for, until
    a TPU kernel comes.
    """
    hook = TpuHook(url, on_error, target, verify, python, **options)
    return hook.hook_into("jax", hook.attach)
