"""What people call a kernel and where they wrote it, from its module's text, with no parser."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from ..encoders.ir.locator import unescaped

ANONYMOUS = "anonymous"
"""What JAX calls a Mosaic GPU kernel that has no `__name__`, such as a `functools.partial`."""
_MOST_FILES = 8

_SYMBOL = re.compile(
    r'(?:(?:module|func) (?:\w+ )?@|sym_name = )(?:"([^"\n]{1,600})"|([\w$.]{1,200}))'
)
_PLACE = re.compile(r'"([^"\n]{1,1000}+)":([1-9]\d{0,8}):\d')
_COMPILERS_OWN = re.compile(r"^-$|(^|[/\\])(jax|triton)[/\\](_src|experimental|language)[/\\]")
_DEFINITION = re.compile(r"\s*(?:async )?def (\w+)")


class Identity(NamedTuple):
    kernel: str | None
    line: int | None
    """The first that the module names, in the first of `files`."""
    files: list[str]


def identify(module: str) -> Identity:
    symbol, lines = _SYMBOL.search(module), dict[str, str]()
    for file, line in _PLACE.findall(module):
        lines.setdefault(file, line)
    files = [file for file in lines if not _COMPILERS_OWN.search(file)][:_MOST_FILES]
    return Identity(
        symbol and unescaped(symbol[1] or symbol[2]),
        int(lines[files[0]]) if files else None,
        list(map(unescaped, files)),
    )


def function_at(source: str, line: int) -> str | None:
    """The innermost function around a line of Python."""
    depth = None
    for text in reversed(source.splitlines()[:line]):
        code = text.lstrip()
        # A signature that takes several lines ends at the depth of its `def`.
        if code[:1] not in "#)" and (depth is None or len(text) - len(code) < depth):
            if found := _DEFINITION.match(text):
                return found[1]
            depth = len(text) - len(code)
    return None


def written_name(identity: Identity, sources: Mapping[str, str]) -> str | None:
    """The kernel's name or, where its compiler lost that, the function that its source has."""
    kernel, line, files = identity
    if kernel != ANONYMOUS or line is None:
        return kernel
    return function_at(sources.get(files[0], ""), line) or kernel
