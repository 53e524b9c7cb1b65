"""The hook for `pallas_call` on a TPU, live or ahead of time."""

import warnings
from dataclasses import dataclass
from typing import Any

from ..encoders.errors import InputError
from ..encoders.mosaic_tpu.targets import chip_named
from ..service.schemas import Result
from .errors import LayoutConflict, NoAnswer
from .hook import Hook, OnError, TilesatWarning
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


def _warn(message: str) -> None:
    warnings.warn(f"tilesat: {message}", TilesatWarning, stacklevel=3)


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
        self.undo.callback(self.compiler.close)
        self.undo.enter_context(rewriting(self._rewrite))

    def _rewrite(self, kernel: Kernel) -> Kernel:
        if kernel.is_sparsecore or not self._libtpu_is_covered():
            return kernel
        try:
            chip = self._target or chip_named(kernel.device_kind()).name
        except InputError as error:
            self.give_up(error)
            return kernel
        count = self.options.get("alternatives", DEFAULT_ALTERNATIVES) if self._verify else 1
        try:
            result = self.solve(kernel.bytecode, chip, alternatives=max(count, 1))
        except LayoutConflict:
            if not self._verify or self.compiler.compile(kernel.call(), chip).error:
                raise
            _warn(f"found no layouts for {kernel.name}, but libtpu does, so it is left as it is")
            return kernel
        if result is None:
            return kernel
        decision = self._decide(kernel, result)
        self.decisions.append(decision)
        return kernel if decision.module is None else kernel.with_module(decision.module)

    def _libtpu_is_covered(self) -> bool:
        version = self.compiler.version
        if version is None:
            _warn(f"found no libtpu (see {PYTHON_VARIABLE}), so TPU kernels are left as they are")
        elif version not in COVERED_VERSIONS:
            _warn(
                f"pins are tested with libtpu {', '.join(COVERED_VERSIONS)} and not with {version},"
                " so TPU kernels are left as they are"
            )
        return version in COVERED_VERSIONS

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
            self.give_up(NoAnswer(f"libtpu could not compile {name} by itself: {stock.error}"))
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
    return TpuHook(url, on_error, target, verify, python, **options)
