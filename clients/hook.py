"""What the compilers' hooks share."""

import warnings
from contextlib import ExitStack
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal, Self

from ..encoders.dialects import Dialect
from ..service.schemas import Options, Result
from .client import Client
from .errors import InputError, NoAnswer

type OnError = Literal["stock", "raise"]

_PACKAGE_OF_HOOK = {"mosaic_gpu": "jax", "mosaic_tpu": "jax", "triton": "triton"}


class TilesatWarning(UserWarning):
    """A repair, or a module that was left to its compiler's own inference."""


class Installed:
    """Stays in place until `uninstall`, or the end of its `with` block."""

    def __init__(self) -> None:
        self.undo = ExitStack()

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

    def solve(
        self, module: str | bytes, target: str | None = None, **options: Any
    ) -> Result | None:
        """None means that the compiler is to do its own inference. A conflict always raises."""
        try:
            result = self.client.solve(
                module, target, dialect=self.dialect, **self.options | options
            )
            if result.status == "unknown":
                raise NoAnswer("the solver ran out of time before it found any layouts")
        except (InputError, NoAnswer) as error:
            self.give_up(error)
            return None
        self.accept(result)
        return result

    def accept(self, result: Result) -> None:
        for warning in result.warnings:
            warnings.warn(f"tilesat: {warning}", TilesatWarning, stacklevel=3)
        self.results.append(result)

    def give_up(self, error: Exception) -> None:
        if self.on_error == "raise":
            raise error
        message = f"tilesat: {error}; the compiler infers this module's layouts itself"
        warnings.warn(message, TilesatWarning, stacklevel=3)


class Hooks(Installed):
    def __init__(self) -> None:
        super().__init__()
        self.hooks: dict[str, Hook] = {}

    @property
    def results(self) -> list[Result]:
        return [result for hook in self.hooks.values() for result in hook.results]


def install(
    url: str | None = None,
    on_error: OnError = "stock",
    *,
    package: str | None = None,
    **options: Any,
) -> Hooks:
    """Hooks every compiler that is installed, or only those of `package`: "jax" or "triton"."""
    installed = Hooks()
    for name, needed in _PACKAGE_OF_HOOK.items():
        if package in (None, needed) and find_spec(needed):
            hook = import_module(f".{name}", __package__).install(url, on_error, **options)
            installed.hooks[name] = installed.undo.enter_context(hook)
    return installed
