"""A kernel's PTX as statements."""

import re
from typing import NamedTuple

from .values import TYPES

_STATEMENT = re.compile(r"(?:@(!?%?\w+)\s+)?([\w.:]+)\s*(.*)", re.S)
_OPERAND = re.compile(r"\{[^}]*\}|\[[^\]]*\]|[^,\s]+")
_PIECE = re.compile(r"[\s{}]*(?:\.loc\s+\d+ (\d+).*|([$\w]+):\s|([^;]*);)")


class Statement(NamedTuple):
    guard: str | None
    words: list[str]
    """Of the instruction's name."""
    types: list[str]
    """Those of `words` that are types."""
    operands: list[list[str]]
    """Each as the registers of a vector or of a pair of results, or as the terms of an address."""
    line: int
    """Of the kernel's source."""


class Program(NamedTuple):
    statements: list[Statement]
    labels: dict[str, int]
    threads: int


def parse(ptx):
    entry = re.sub(r"//.*", "", ptx[ptx.index(".entry") :])
    statements, labels, line = [], {}, 0
    for located, label, text in _PIECE.findall(
        entry[entry.index("{") : entry.index("$L__func_end")]
    ):
        if located:
            line = int(located)
        elif label:
            labels[label] = len(statements)
        elif text and not text.startswith("."):
            guard, name, rest = _STATEMENT.fullmatch(text).groups()
            words = name.split(".")
            operands = [re.findall(r"[-!%$.\w]+", operand) for operand in _OPERAND.findall(rest)]
            types = [word for word in words if word.removesuffix("x2") in TYPES]
            statements.append(Statement(guard, words, types, operands, line))
    return Program(statements, labels, int(re.search(r"\.(?:req|max)ntid (\d+)", ptx)[1]))
