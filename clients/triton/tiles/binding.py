"""What Triton would compile and launch for one config, found by a launch that stops short."""

from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, NoReturn

from ..autotuning import jit
from ..stages import TritonHook, setting
from .tasks import Declined

is_binding = ContextVar("binding", default=False)


class Call(NamedTuple):
    """Of an autotuned kernel, as the program made it."""

    autotuner: Any
    arguments: Sequence[Any]
    named: Mapping[str, Any]

    def by_name(self, config: Any) -> dict[str, Any]:
        """As the author's hooks get them."""
        return {**self.autotuner.nargs, **self.named, **config.all_kwargs()}


class Specialisation(NamedTuple):
    source: Any
    target: Any
    options: Any

    @classmethod
    def of(cls, function: Any, *given: Any) -> "Specialisation":
        """From the arguments of `JITFunction._do_compile`."""
        _, signature, device, constants, options, attributes, _ = given
        source = function.ASTSource(function, signature, constants, attributes)
        return cls(source, function.device_caches[device][2], options)

    @property
    def identity(self) -> tuple[str, ...]:
        return jit.identity(self.source, self.options)

    def launch_metadata(self, grid: Sequence[int], _: Any, *arguments: Any) -> NoReturn:
        """It stands in for the compiled kernel, which Triton asks this just before a launch."""
        raise _Reached(Bound(self, tuple(map(int, grid)), arguments))


def _integers(kind: Any, argument: Any) -> Iterator[int]:
    if isinstance(kind, tuple):
        for pair in zip(kind, argument, strict=True):
            yield from _integers(*pair)
    elif kind.startswith("tensordesc"):
        yield from (*argument.shape, *argument.strides)
    elif kind.startswith(("i", "u")):
        yield int(argument)


class Bound(NamedTuple):
    kernel: Specialisation
    grid: tuple[int, ...]
    arguments: tuple[Any, ...]

    @property
    def integers(self) -> tuple[int, ...]:
        """That the compiled kernel takes, in its order."""
        return tuple(_integers(tuple(self.kernel.source.signature.values()), self.arguments))

    @property
    def floats(self) -> tuple[float, ...]:
        return tuple(argument for argument in self.arguments if isinstance(argument, float))


class _Reached(Exception):
    pass


def bind(call: Call, config: Any) -> Bound:
    """Under a hook of its own, Triton finds no kernel in its memory, and asks for one."""
    try:
        with TritonHook(None, "raise", {}, str, "binding").attach(), setting(is_binding, True):
            if config.pre_hook:
                config.pre_hook(call.by_name(config))
            call.autotuner.fn.run(*call.arguments, **call.named, **config.all_kwargs())
    except _Reached as reached:
        bound: Bound = reached.args[0]
        return bound
    except Exception as error:
        raise Declined(str(error)) from None
    raise Declined("the launch did not go through Triton")
