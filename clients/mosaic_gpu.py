"""The hook for JAX's Mosaic GPU."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..encoders.mosaic_gpu.releases import RELEASE
from ..service.reports import KernelReport
from ..service.schemas import Options, Result
from .errors import InputError, LayoutConflict, NoAnswer
from .hook import Hook, OnError, warn

if TYPE_CHECKING:
    from ..encoders.ir.mlir import Module

SECOND_OPINION_FUEL = 300
"""Steps of stock's search. With all of its own, it takes minutes to refuse a real conflict."""


class _StockWorded(LayoutConflict):
    """Callers of `mosaic.gpu.infer_layout`, Pallas among them, know a conflict by this sentence."""

    def __str__(self) -> str:
        return f"Failed to infer a possible set of layouts.\n{super().__str__()}"


def _kernel(module: Any, **fields: Any) -> KernelReport:
    text = module.operation.get_asm(enable_debug_info=True, assume_verified=True)
    return KernelReport.of(text, "mosaic_gpu", **fields)


def _target(arch: Any) -> str | None:
    if arch is None:
        return None
    # From JAX 0.12.2 it is an `Arch`.
    major, minor = arch if isinstance(arch, tuple) else (arch.major, arch.minor)
    return f"sm_{major}{minor}"


def _in_time(result: Result) -> Result:
    if result.status == "unknown":
        raise NoAnswer("the solver ran out of time before it found any layouts")
    return result


@contextmanager
def _naming_its_release(module: Any) -> Iterator[None]:
    """Only for the solve, so that JAX gets nothing back but layouts."""
    import jax
    from jaxlib.mlir import ir

    module.operation.attributes[RELEASE] = ir.StringAttr.get(jax.__version__, module.context)
    try:
        yield
    finally:
        del module.operation.attributes[RELEASE]


class MosaicGpuHook(Hook):
    def __init__(self, url: str | None, on_error: OnError, **options: Any) -> None:
        super().__init__("mosaic_gpu", url, on_error, **options)
        self._told_of_lanes, self._bitwise = False, self.options.pop("bitwise", False)

    def attach(self) -> None:
        import jax
        from jax.experimental.mosaic import gpu

        # Kernels that JAX has already lowered would otherwise keep their old layouts.
        jax.clear_caches()
        self.undo.callback(jax.clear_caches)
        self.patch(import_module(f"{gpu.__name__}.layout_inference"), "infer_layout", self._infer)
        self.patch(gpu, "infer_layout", self._infer_in_stock_words)
        self.patch(import_module(f"{gpu.__name__}.core"), "lower_mgpu_module", self._lower)

    def _in_place(self, module: "Module", target: str | None) -> Result | None:
        asked = {name for name, value in self.options.items() if (name, value) != ("cache", False)}
        if self.client.url is not None or not asked <= {"repair", "timeout_s"}:
            return None
        from ..service.solving.in_place import solve_in_place

        result = solve_in_place(module, "mosaic_gpu", target, Options(**self.options))
        return result and _in_time(result)

    def _judged(self, stock: Any, module: Any, **arguments: Any) -> Result | None:
        """What `check` says of the layouts that JAX gives a copy. None if JAX finds none."""
        from jaxlib.mlir import ir

        from ..encoders.ir.mlir import Module

        with _naming_its_release(module):
            copy = ir.Module.parse(Module(module).text(), module.context)
        try:
            stock(copy, **arguments)
        except Exception:
            return None
        options = {name: v for name, v in self.options.items() if name in ("timeout_s", "cache")}
        target = _target(arguments.get("arch"))
        return _in_time(
            self.client.check(Module(copy).text(), target, dialect=self.dialect, **options)
        )

    def _second_opinion(self, stock: Any, module: Any, **arguments: Any) -> None:
        """A conflict's core may not name the rule that JAX's answer breaks."""
        arguments["fuel"] = SECOND_OPINION_FUEL
        verdict = self._judged(stock, module, **arguments)
        if verdict is None or (verdict.conflict and verdict.conflict.miscompiles):
            raise NoAnswer("JAX finds no layouts that the GPU gets right")
        stock(module, **arguments)

    def _infer(self, stock: Any, module: Any, **arguments: Any) -> None:
        solved: list[str] = []

        def ours() -> tuple[None, Result]:
            from ..encoders.ir.mlir import Module

            # Layouts order sums, and also decide which products LLVM fuses with an addition.
            verdict = self._judged(stock, module, **arguments) if self._bitwise else None
            if verdict and verdict.status == "valid":
                stock(module, **arguments)
                return None, verdict
            live, target, result = Module(module), _target(arguments.get("arch")), None
            with _naming_its_release(module):
                with suppress(InputError):  # The engine will say it again.
                    result = self._in_place(live, target)
                if result is None:
                    result = self.ask(live.text(), target, edits=True)
                    live.apply(result.edits or ())
            solved.extend(filter(None, [result.module]))
            return None, result

        key = KernelReport.new_key()
        self.lay_out(
            lambda: (
                KernelReport.of(solved[0], "mosaic_gpu", key=key)
                if solved
                else _kernel(module, key=key)
            ),
            ours,
            partial(stock, module, **arguments),
            partial(self._second_opinion, stock, module, **arguments),
        )

    def _infer_in_stock_words(self, stock: Any, module: Any, **arguments: Any) -> None:
        try:
            self._infer(stock, module, **arguments)
        except LayoutConflict as conflict:
            raise _StockWorded(*conflict.args) from None

    def _lower(self, stock: Any, module: Any, *arguments: Any, **named: Any) -> Any:
        """Only Warpgroup semantics has layouts to infer."""
        if any(getattr(a, "name", None) == "Lane" for a in (*arguments, *named.values())):
            reason = "it is lowered in Lane semantics, which infers no layouts"
            with suppress(Exception):  # A report is never worth a build.
                self.record(_kernel(module, outcome="passed_by", reason=reason))
            if not self._told_of_lanes:
                self._told_of_lanes = True
                warn(
                    f"a kernel passed the hook by: {reason}. For tilesat to lay it out, pass "
                    "plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Warpgroup)"
                )
        return stock(module, *arguments, **named)


def install(url: str | None = None, on_error: OnError = "stock", **options: Any) -> Hook:
    """Replaces Mosaic GPU's layout inference, for every kernel that JAX lowers from now on."""
    hook = MosaicGpuHook(url, on_error, **options)
    return hook.hook_into("jax", hook.attach)
