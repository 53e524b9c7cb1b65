"""A call gets layouts that Triton's front end accepts, and a mark that they are not its author's.

The solver takes those layouts out again: see `encoders/triton/opening.py`.
"""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from importlib import import_module
from inspect import signature, unwrap
from types import FunctionType
from typing import Any, Self

from ....encoders.triton.bridge import STAND_IN
from ...hook import Hook

type Wrapper = Callable[..., Any]

_WRAPPERS: dict[str, Wrapper] = {}
_CHECKS: dict[str, Wrapper] = {}


def wraps(*names: str) -> Callable[[Wrapper], Wrapper]:
    """Of a builtin, or as `tensor.split` of a method. The wrapper takes a `Call` first."""

    def register(wrapper: Wrapper) -> Wrapper:
        _WRAPPERS.update(dict.fromkeys(names, wrapper))
        return wrapper

    return register


def checks(name: str) -> Callable[[Wrapper], Wrapper]:
    """Of a function that is no builtin. The check takes the builder first, and may raise."""
    return partial(_CHECKS.setdefault, name)


def type_of(value: Any) -> Any:
    """That of an accumulator in flight is inside its own."""
    kind = getattr(value, "type", None)
    return getattr(kind, "tensor_type", kind)


def is_open(value: Any) -> bool:
    return type(getattr(type_of(value), "layout", None)).__name__ == "AutoLayout"


class Call:
    """One call of a builtin, as the front end comes to it."""

    def __init__(self, generator: Any, function: Any) -> None:
        self._generator, self._function, self.semantic = generator, function, generator.semantic
        self._marks = [STAND_IN]
        self.gl = import_module("triton.experimental.gluon.language")
        self.options = generator.builder.options
        self.warps: int = self.semantic.num_warps(generator).value

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        own = {"_semantic": self.semantic, "_generator": self._generator}
        parameters = signature(self._function).parameters
        return self._function(*arguments, **named, **{k: own[k] for k in own if k in parameters})

    def rebound(self, **names: Any) -> "Call":
        """Of a copy of the builtin, to which these names of its module mean something else."""
        body = unwrap(self._function)
        same = FunctionType(body.__code__, body.__globals__ | names, None, body.__defaults__)
        return Call(self._generator, same)

    def copies(self, rank: int) -> list[list[int]]:
        """A `cga_layout` in which each block of the cluster has the whole tensor."""
        return [[0] * rank] * (self.options.num_ctas.bit_length() - 1)

    def blocked(self, registers: Sequence[int]) -> Any:
        """With its threads along the first axis."""
        rank, rest = len(registers), [1] * (len(registers) - 1)
        threads = [self.options.warp_size, *rest], [self.warps, *rest]
        return self.gl.BlockedLayout(
            [*registers], *threads, [*range(rank)][::-1], self.copies(rank)
        )

    def converted(self, value: Any, layout: Any) -> Any:
        tensor = self.gl.tensor(value.handle, type_of(value))
        self._mark(tensor := self.semantic.convert_layout(tensor, layout))
        if value.type is type_of(value):
            return tensor
        (flying := copy(value)).handle, flying.type = tensor.handle, type(value.type)(tensor.type)
        return flying

    def _mark(self, result: Any, name: str = STAND_IN) -> None:
        result.handle.set_attr(name, self._generator.builder.get_unit_attr())

    def marking(self, name: str) -> Self:
        """The op gets this attribute too, if its result is opened."""
        self._marks.append(name)
        return self

    def placed(self, value: Any, layout: Any) -> Any:
        """An argument in a layout that stands in for AutoLayout, unless it has one of its own."""
        return self.converted(value, layout) if is_open(value) else value

    def opened(self, result: Any) -> Any:
        """In AutoLayout, as is each other result of its op."""
        for name in self._marks:
            self._mark(result, name)
        return self.converted(result, self.gl.AutoLayout())


def _wrapped(generator: Any, node: Any, function: Any) -> Any:
    name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    if owner is not None:
        name = f"{type(owner).__name__}.{getattr(getattr(node, 'func', None), 'attr', name)}"
    if name not in _WRAPPERS or not getattr(function, "__triton_builtin__", False):
        return function
    call, first = Call(generator, getattr(function, "__func__", function)), [owner] * ("." in name)

    def builtin(*arguments: Any, **named: Any) -> Any:
        return _WRAPPERS[name](call, *first, *arguments, **named)

    vars(builtin)["__triton_builtin__"] = True
    return builtin


def _check(generator: Any, node: Any, function: Any, arguments: Any, named: Any) -> None:
    if check := _CHECKS.get(getattr(function, "__name__", "")):
        try:
            check(generator.builder, *arguments, **named)
        except ValueError as error:
            at_line = import_module("triton.compiler.errors").CompilationError
            raise at_line(generator.jit_fn.src, node, str(error)) from error


def _call(
    acts: Callable[[], object], original: Wrapper, generator: Any, node: Any, *call: Any
) -> Any:
    function, *arguments = call
    if generator.is_gluon and acts():
        _check(generator, node, *call)
        function = _wrapped(generator, node, function)
    return original(generator, node, function, *arguments)


def attach(hook: Hook, acts: Callable[[], object]) -> None:
    generator = import_module("triton.compiler.code_generator").CodeGenerator
    hook.patch(generator, "call_Function", partial(_call, acts))
