"""What the compilers' hooks share."""

import sys
import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from time import perf_counter
from typing import Any, Literal, Self

from ..encoders.dialects import Dialect
from ..service.reports import KernelReport, RunReport
from ..service.schemas import Options, Result
from . import journal, versions
from .client import Client
from .errors import InputError, LayoutConflict, NoAnswer, Unauthorized, drop_frames
from .redaction import redacted

type OnError = Literal["stock", "raise"]

_HOOKS_OF_PACKAGE = {"jax": ("mosaic_gpu", "mosaic_tpu"), "triton": ("triton",)}
_ORIGINAL = "tilesat_original"
WHOLE_RESULTS = 128
"""A hook keeps the modules of this many results, the latest. Earlier ones keep their figures."""
_ONLY_REPORTED = frozenset(["kept", "unknown_op", "illegal_input", "does_not_fit"])
"""Notices that ask nothing of a hook's user, or that the compiler gives itself."""


class TilesatWarning(UserWarning):
    """A repair, or a module that was left to its compiler's own inference."""


def warn(message: str) -> None:
    """From one place, so that Python shows each text once."""
    warnings.warn(f"tilesat: {message}", TilesatWarning, stacklevel=1)


def cause_of(error: Exception) -> str:
    if isinstance(error, LayoutConflict):
        return f"found no layouts where the compiler does, which is a gap in tilesat:\n{error}\n"
    if isinstance(error, (NoAnswer, Unauthorized)):
        return str(error)
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return f"met a limit of its own, not a fault in your kernel ({kind}{error})"


def is_patched(function: Any) -> bool:
    return hasattr(function, _ORIGINAL)


def unpatched(function: Any) -> Any:
    """What is under every hook's patch of it."""
    while is_patched(function):
        function = getattr(function, _ORIGINAL)
    return function


def _run_unhooked(package: str, on_error: OnError, cause: Exception | str) -> None:
    reason = cause if isinstance(cause, str) else f"{type(cause).__name__}: {cause}"
    if on_error == "raise":
        origin = None if isinstance(cause, str) else cause
        raise RuntimeError(f"tilesat cannot hook {package}: {reason}") from origin
    warn(f"{package} runs unhooked: {reason}")


class Installed:
    """Stays in place until `uninstall`, or the end of its `with` block."""

    def __init__(self) -> None:
        self.undo = ExitStack()
        self._run = RunReport(command=redacted(sys.orig_argv))

    @property
    def kernels(self) -> Iterable[KernelReport]:
        return ()

    def report(self) -> RunReport:
        """What became of each kernel so far."""
        seconds = (datetime.now(UTC) - self._run.started).total_seconds()
        return self._run.model_copy(update={"kernels": list(self.kernels), "seconds": seconds})

    def uninstall(self) -> None:
        self.undo.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.uninstall()


class Hook(Installed):
    """One compiler's hook. Its `install` patches the compiler, and pushes the reverse on `undo`."""

    def __init__(
        self, dialect: Dialect, url: str | None, on_error: OnError, **options: Any
    ) -> None:
        super().__init__()
        if on_error not in ("stock", "raise"):
            raise ValueError(f"on_error must be 'stock' or 'raise', not {on_error!r}")
        self.dialect: Dialect = dialect
        self.client, self.on_error = Client(url), on_error
        self.options = Options(**options).model_dump(exclude_unset=True)
        self.results: list[Result] = []
        self._kernels: dict[str, KernelReport] = {}
        self._causes: set[str] = set()
        """Warned of already. Python forgets what it has shown at each of Triton's compiles."""

    @property
    def kernels(self) -> Iterable[KernelReport]:
        return list(self._kernels.values())

    def hook_into(self, package: str, patches: Callable[[], object]) -> Self:
        """Applies all of the patches or, where the compiler is not as they expect, none."""
        cause: Exception | str | None = versions.objection(package)
        try:
            if cause is None:
                patches()
                return self
        except Exception as error:
            cause = error
        self.uninstall()
        _run_unhooked(package, self.on_error, cause)
        return self

    def patch(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        """Replaces the function or method `owner.name` by `wrapper`, which is given it first."""
        original = getattr(owner, name)
        current = [partial(wrapper, original)]

        def patched(*arguments: Any, **named: Any) -> Any:
            return current[0](*arguments, **named)

        def restore() -> None:
            # If something was installed on top, this stays under it, and does nothing.
            current[0] = original or current[0]
            if getattr(owner, name) is patched:
                setattr(owner, name, original)

        setattr(patched, _ORIGINAL, original)
        setattr(owner, name, patched)
        self.undo.callback(restore)

    def kernel(self, key: str) -> KernelReport | None:
        return self._kernels.get(key)

    def record(self, kernel: KernelReport) -> None:
        """Adds a kernel to the report, in place of any that has its key."""
        if journal.merge(self._kernels, kernel):
            journal.append(kernel)

    def amend(self, key: str, **fields: Any) -> None:
        """Changes fields of a kernel's record, if there is one."""
        if known := self._kernels.get(key):
            self.record(KernelReport.model_validate(dict(known) | fields))

    def absorb(self, results: Iterable[Result], kernels: Iterable[KernelReport] = ()) -> None:
        """Takes in what was solved, here or in a child process."""
        for kernel in kernels:
            self.record(kernel)
        for result in results:
            self.results.append(result)
            if (old := len(self.results) - WHOLE_RESULTS - 1) >= 0:
                bulk = {"module": None, "edits": None, "smt2": None, "view": None}
                self.results[old] = self.results[old].model_copy(update=bulk | {"alternatives": []})

    def ask(self, module: str | bytes, target: str | None = None, **options: Any) -> Result:
        """A result that has layouts, or an exception."""
        result = self.client.solve(module, target, dialect=self.dialect, **self.options | options)
        if result.status == "unknown":
            raise NoAnswer("the solver ran out of time before it found any layouts")
        return result

    def lay_out[T](
        self,
        kernel: Callable[[], KernelReport],
        ours: Callable[[], tuple[T, Result]],
        stock: Callable[[], T],
        second_opinion: Callable[[], T] | None = None,
    ) -> T:
        """What `ours` makes of a kernel or, if that fails in any way, what `stock` does.

        An error of stock's is the user's to see, as it would be without us. A conflict stands
        unless `second_opinion`, a brief try of stock's, finds layouts.
        """
        start = perf_counter()

        def report(result: Result | None, **fields: Any) -> None:
            with suppress(Exception):  # A report is never worth a build.
                known = kernel().solved(result) if result else kernel()
                self.record(known.model_copy(update={"seconds": perf_counter() - start, **fields}))

        try:
            made, result = ours()
        except Exception as error:
            failure = error
        else:
            report(result)
            self.accept(result)
            return made
        conflict = failure.result if isinstance(failure, LayoutConflict) else None
        report(conflict, outcome="failed", **{} if conflict else {"reason": str(failure)})
        try:
            if self.on_error == "raise":
                raise failure
            if conflict is None:
                drop_frames(failure)
                made = stock()
            elif second_opinion is None or (conflict.conflict and conflict.conflict.miscompiles):
                raise failure
            else:
                try:
                    made = second_opinion()
                except Exception:
                    raise failure from None
            report(conflict, outcome="fallen_back", reason=cause_of(failure).strip())
            self.give_up(failure)
            return made
        finally:
            del failure  # Its traceback holds this frame.

    def solve(
        self, module: str | bytes, target: str | None = None, **options: Any
    ) -> Result | None:
        """None means that the compiler is to do its own inference. A conflict always raises."""
        try:
            result = self.ask(module, target, **options)
        except LayoutConflict:
            raise
        except Exception as error:
            self.give_up(error)
            return None
        self.accept(result)
        return result

    def accept(self, result: Result) -> None:
        self.absorb([result])
        for warning in result.warnings:
            if warning.code not in _ONLY_REPORTED:
                warn(str(warning))

    def give_up(self, error: Exception) -> None:
        if self.on_error == "raise":
            raise error
        cause = cause_of(error)
        joint = "" if cause.endswith("\n") else "; "
        if cause not in self._causes:
            self._causes.add(cause)
            warn(f"{cause}{joint}the compiler infers this module's layouts itself")
        drop_frames(error)


class Hooks(Installed):
    def __init__(self) -> None:
        super().__init__()
        self.hooks: dict[str, Hook] = {}

    @property
    def results(self) -> list[Result]:
        return [result for hook in self.hooks.values() for result in hook.results]

    @property
    def kernels(self) -> Iterable[KernelReport]:
        return [kernel for hook in self.hooks.values() for kernel in hook.kernels]


def install(
    url: str | None = None,
    on_error: OnError = "stock",
    *,
    package: str | None = None,
    tune: bool = False,
    **options: Any,
) -> Hooks:
    """Hooks every compiler that is installed, or only those of `package`: "jax" or "triton".

    `tune` times Triton's best few answers on the GPU.
    """
    Hook("triton", url, on_error, **options)  # Bad arguments are refused before any patch.
    installed = Hooks()
    with ExitStack() as undo:
        for needed, names in _HOOKS_OF_PACKAGE.items():
            if package not in (None, needed) or not find_spec(needed):
                continue
            cause: Exception | str | None
            try:
                cause = versions.objection(needed)
            except Exception as error:
                cause = error
            if cause is not None:
                _run_unhooked(needed, on_error, cause)
                continue
            own = {"tune": True} if tune and needed == "triton" else {}
            for name in names:
                module = import_module(f".{name}", __package__)
                hook = module.install(url, on_error, **own, **options)
                installed.hooks[name] = undo.enter_context(hook)
        installed.undo = undo.pop_all()
    return installed
