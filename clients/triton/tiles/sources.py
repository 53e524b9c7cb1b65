"""A kernel as Triton's front end leaves it, which a process can compile without its Python."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from triton import compile as compile_source
from triton._C.libtriton import ir
from triton.compiler import ASTSource, make_backend

from ....encoders.triton import bridge
from ..stages import lowering_by, standing_aside


class Lowered(NamedTuple):
    """Stock's TTGIR, in generic form, and the metadata that its stages have added."""

    text: str
    metadata: dict[str, Any]


class Stored(NamedTuple):
    """A compiled kernel, in Triton's cache."""

    files: dict[str, str]
    hash: str


def _context(backend: Any) -> Any:
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    return context


@dataclass
class Source(ASTSource):  # type: ignore[misc]
    """Triton compiles it to the same entry of its cache as the ASTSource that it came from."""

    name: str
    ext: str
    language: Any
    digest: str
    text: str
    target: Any
    options: dict[str, Any]

    def hash(self) -> str:
        return self.digest

    def make_ir(self, *given: Any) -> Any:
        return bridge.load(self.text, given[-1])

    def lowered(self) -> Lowered:
        backend = make_backend(self.target)
        given = self.make_ir(_context(backend))
        with standing_aside():
            module, metadata = bridge.lowered(given, backend, self.options, self.language)
        return Lowered(bridge.generic_form(module), metadata)

    def compiled(self, lowered: Lowered | None) -> Stored:
        with lowering_by(lowered and partial(_replayed, lowered)):
            return stored(compile_source(self, self.target, self.options))


def _replayed(lowered: Lowered, module: Any, metadata: dict[str, Any]) -> Any:
    metadata.update(lowered.metadata)
    return bridge.load(lowered.text, module.context)


def stored(compiled: Any) -> Stored:
    return Stored(dict(compiled.metadata_group), compiled.hash)


def _noting(options: Any, read: set[str]) -> Any:
    """A copy of the options that notes which of them are read."""

    class Noting(type(options)):  # type: ignore[misc]
        def __getattribute__(self, name: str) -> Any:
            read.add(name)
            return object.__getattribute__(self, name)

    noting = object.__new__(Noting)
    object.__setattr__(noting, "__dict__", dict(vars(options)))
    return noting


class FrontEnd:
    """Configs that differ only in options that a kernel never asks for, as most do with their
    warps and stages, share one run of it."""

    def __init__(self) -> None:
        self._made: dict[str, list[tuple[Mapping[str, Any], Source]]] = {}

    def source(self, given: Any, target: Any, options: Any) -> Source:
        made, every = self._made.setdefault(given.hash(), []), dict(vars(options))
        for asked, source in made:
            if all(every[name] == value for name, value in asked.items()):
                return replace(source, options=every)
        backend, noting = make_backend(target), _noting(options, read := set[str]())
        builtins = backend.get_codegen_implementation(noting), backend.get_module_map()
        module = given.make_ir(target, noting, *builtins, context := _context(backend))
        module.context = context
        identity = given.name, given.ext, given.language, given.hash()
        source = Source(*identity, str(module), target, every)
        made.append(({n: v for n, v in every.items() if n in read or "__dict__" in read}, source))
        return source
