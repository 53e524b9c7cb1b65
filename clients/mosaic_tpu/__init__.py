"""The hook for `pallas_call` on a TPU, live or ahead of time."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from ...encoders.mosaic_tpu.targets import chip_named
from ...service.reports import KernelReport
from ...service.schemas import Result
from ..errors import NoAnswer
from ..hook import Hook, OnError
from .libtpu.calls import Kernel, rewriting
from .libtpu.compiler import COVERED_VERSIONS, PYTHON_VARIABLE, Compiler

DEFAULT_ALTERNATIVES = 8


@dataclass(frozen=True)
class Decision:
    """What became of one kernel. Bundles are None where it was not compiled, or was refused."""

    kernel: str
    chip: str
    module: str | None = None
    """The module that replaced JAX's, or None if the kernel was left as it was."""
    stock_bundles: int | None = None
    bundles: int | None = None
    tried: tuple[int | None, ...] = ()
    """The bundles of each of our alternatives, in the order of the result's."""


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

    def attach(self) -> None:
        self.undo.callback(self.compiler.close)
        self.undo.enter_context(rewriting(self._rewrite))

    def _rewrite(self, kernel: Kernel) -> Kernel:
        key, decided = KernelReport.new_key(), list[Decision]()

        def report(**fields: Any) -> KernelReport:
            known = {"key": key, "name": kernel.name, "compiler": "mosaic_tpu"}
            return KernelReport.model_validate(known | {"outcome": "pending"} | fields)

        if kernel.is_sparsecore:
            self.record(report(outcome="passed_by", reason="it runs on SparseCore"))
            return kernel
        ours = partial(self._solved, kernel, decided)
        second_opinion = partial(self._accepted_by_libtpu, kernel) if self._verify else None
        rewritten = self.lay_out(report, ours, lambda: kernel, second_opinion)
        for decision in decided:
            self.decisions.append(decision)
            self.amend(key, outcome="kept" if decision.module is None else "changed")
        return rewritten

    def _chip(self, kernel: Kernel) -> str:
        return self._target or chip_named(kernel.device_kind()).name

    def _solved(self, kernel: Kernel, decided: list[Decision]) -> tuple[Kernel, Result]:
        version = self.compiler.version
        if version is None:
            raise NoAnswer(f"found no libtpu (see {PYTHON_VARIABLE})")
        if version not in COVERED_VERSIONS:
            covered = ", ".join(COVERED_VERSIONS)
            raise NoAnswer(f"pins are tested with libtpu {covered} and not with {version}")
        count = self.options.get("alternatives", DEFAULT_ALTERNATIVES) if self._verify else 1
        result = self.ask(kernel.bytecode, self._chip(kernel), alternatives=max(count, 1))
        decision = self._decide(kernel, result)
        rewritten = kernel if decision.module is None else kernel.with_module(decision.module)
        decided.append(decision)
        return rewritten, result

    def _accepted_by_libtpu(self, kernel: Kernel) -> Kernel:
        if error := self.compiler.compile(kernel.call(), self._chip(kernel)).error:
            raise NoAnswer(error)
        return kernel

    def _decide(self, kernel: Kernel, result: Result) -> Decision:
        """Keeps the shortest schedule, and stock's where they tie."""
        name, chip = kernel.name, result.target
        modules = [other.module for other in result.alternatives if not other.stock]
        if not modules or not self._verify:
            return Decision(name, chip, next(iter(modules), None))
        stock = self.compiler.compile(kernel.call(), chip)
        shortest, kept = stock.bundles, None
        calls = [kernel.with_module(module).call() for module in modules]
        tried = tuple(self.compiler.compile(call, chip).bundles for call in calls)
        for module, bundles in zip(modules, tried, strict=True):
            if bundles is not None and (shortest is None or bundles < shortest):
                shortest, kept = bundles, module
        if shortest is None:
            raise NoAnswer(f"libtpu could not compile {name} by itself: {stock.error}")
        return Decision(name, chip, kept, stock.bundles, shortest, tried)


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
    schedule is shorter; `verify=False` trusts the cost model instead. `target` names the chip where
    JAX cannot, and `python` the interpreter that has libtpu, if this one does not. Nothing is
    started, and libtpu is not looked for, until a TPU kernel comes.
    """
    hook = TpuHook(url, on_error, target, verify, python, **options)
    return hook.hook_into("jax", hook.attach)
