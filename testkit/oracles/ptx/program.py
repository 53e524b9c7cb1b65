"""A kernel's PTX as functions of statements."""

import re
from typing import NamedTuple

from .values import TYPES

_FUNCTION = re.compile(
    r"\.(entry|func)\s+(?:\(([^)]*)\)\s*)?([\w$]+)\s*\(([^)]*)\)[^;{]*\{(.*?)\$L__func_end", re.S
)
_STATEMENT = re.compile(r"(?:@(!?%?\w+)\s+)?([\w.:]+)\s*(.*)", re.S)
_OPERAND = re.compile(r"\{[^}]*\}|\[[^\]]*\]|\([^)]*\)|[^,\s]+")
_PIECE = re.compile(r"[\s{}]*(?:\.loc\s+\d+ (\d+).*|([$\w]+):\s|([^;]*);)")
_DECLARED = re.compile(r"([%$\w]+)(?:<\d+>|\[\d+\])?\s*(?:,|$)")
_KNOWN_QUALIFIERS = re.compile(
    # Those that the instructions heed.
    r"global|shared(::cta)?|param|v[248]|lo|hi|wide|r[nzmp]i?|sat|satfinite|NaN|relu|l|r|wrap|clamp"
    r"|eq|ne|[lg][te]|(eq|ne|[lg][te])u|nan|num|add|min|max|and|or|xor|exch|cas|warp"
    r"|up|down|bfly|idx|ballot|x[124]|trans|m\d+n\d+(k\d+)?|row|col|mma_async"
    # Those about caches, ordering and the last bits of a result, which change nothing here.
    r"|L[12]::\w+|fractional|c[agsv]|w[bt]|nc|volatile|relaxed|acquire|release|acq_rel|sc|cta|gpu|sys"
    r"|sync|aligned|uni|to|async|proxy|fence|commit_group|wait_group|wait_all|approx|full|(no)?ftz"
)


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
    is_known: bool
    """Whether all of `words` after the first are."""


class Function(NamedTuple):
    statements: list[Statement]
    labels: dict[str, int]
    parameters: list[str]
    results: list[str]
    registers: set[str]
    """Those that are declared. `%r` stands for `%r1`, `%r2` and so on."""


class Program(NamedTuple):
    entry: Function
    functions: dict[str, Function]
    threads: int


def _function(results, parameters, body):
    statements, labels, registers, line = [], {}, set(), 0
    for located, label, text in _PIECE.findall(body):
        if located:
            line = int(located)
        elif label:
            if labels.setdefault(label, len(statements)) != len(statements):
                raise NotImplementedError(f"two labels named {label}")
        elif text.startswith(".reg"):
            registers.update(_DECLARED.findall(text))
        elif text.startswith(".branchtargets") or (text and not text.startswith(".")):
            guard, name, rest = _STATEMENT.fullmatch(text.removeprefix(".")).groups()
            words = name.split(".")
            operands = [re.findall(r"[-!%$.\w]+", operand) for operand in _OPERAND.findall(rest)]
            types = [word for word in words if word.removesuffix("x2") in TYPES]
            known = all(word in types or _KNOWN_QUALIFIERS.fullmatch(word) for word in words[1:])
            statements.append(Statement(guard, words, types, operands, line, known))
    return Function(statements, labels, *map(_DECLARED.findall, (parameters, results)), registers)


def parse(ptx):
    found = _FUNCTION.findall(re.sub(r"//.*", "", ptx))
    functions = {name: _function(results, *rest) for _, results, name, *rest in found}
    [entry] = [functions[name] for kind, _, name, *_ in found if kind == "entry"]
    return Program(entry, functions, int(re.search(r"\.(?:req|max)ntid (\d+)", ptx)[1]))
