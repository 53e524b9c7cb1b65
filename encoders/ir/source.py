"""A module as it arrives, and the refusals that must come before MLIR's parser sees it."""

import codecs
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, pairwise

from ..errors import InputError
from .containers import BYTECODE_MAGIC, is_dump, kernels_of, unzipped
from .graph import Type
from .strings import STRING_OR_COMMENT

_MODULE = re.compile(r'\n[ \t]*+(?:module[ @{]|(?:builtin\.module|"builtin\.module")[ (])')
_ALIAS_DEFINITION = re.compile(r"\n[ \t]*+([#!][\w$-]++) *=([^\n]*)")
_ALIAS = re.compile(r"[#!][\w$-]++")
_EVERY_BYTE = bytes(range(256))
_LEAST_EXPANSION = 1 << 20
"""An alias may always stand for this many bytes, and in a larger module for the module's size."""


@dataclass(frozen=True)
class Limits:
    module_bytes: int = 32 << 20
    ops: int = 200_000
    nesting: int = 200


def check_size(module: str | bytes, limits: Limits) -> None:
    if isinstance(module, str) and not module.isascii():
        module = module.encode(errors="replace")
    if len(module) > limits.module_bytes:
        detail = f"the module is over the limit of {limits.module_bytes} bytes"
        raise InputError("too_large", detail)


def only_module(content: str | bytes, limits: Limits) -> str | bytes:
    """The module in a gzip file, or the kernel of a JAX program. Anything else comes back."""
    check_size(content, limits)
    given = content if isinstance(content, bytes) else content.encode(errors="replace")
    plain = unzipped(given, limits.module_bytes)
    found, *others = [plain] if is_dump(plain) else [part.content for part in kernels_of(plain)]
    if others:
        detail = f"the program has {len(others) + 1} kernels: `tilesat solve` takes them in turn"
        raise InputError("several_modules", detail)
    if isinstance(found, InputError):
        raise found
    return content if found is given else found


def read_source(module: str | bytes, limits: Limits) -> str | bytes:
    """Text with plain newlines and no byte-order mark, or bytecode as it came."""
    module = only_module(module, limits)
    if isinstance(module, bytes) and module.startswith(BYTECODE_MAGIC):
        return module
    text = _decode(module)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    structure = STRING_OR_COMMENT.sub("", text)
    _check_characters(structure)
    # MLIR's parser recurses, and overflows its stack a few thousand levels down. Parentheses are
    # counted apart, because in generic form each region has one beside its brace.
    brackets = max(accumulate(_steps(structure)), default=0)
    parentheses = max(accumulate(_steps(structure, b"(", b")")), default=0)
    if brackets > limits.nesting or parentheses > 2 * limits.nesting:
        raise InputError("too_deep", f"the module nests deeper than the limit of {limits.nesting}")
    _check_one_module(text)
    _check_aliases(structure, max(len(text), _LEAST_EXPANSION))
    return text


def _decode(module: str | bytes) -> str:
    start = module[:2] if isinstance(module, bytes) else module[:2].encode(errors="replace")
    if start in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) or start.count(0) == 1 < len(start):
        raise InputError("bad_encoding", "the module looks like UTF-16 or UTF-32: save it as UTF-8")
    if isinstance(module, str):
        return module.removeprefix("\ufeff")
    try:
        return module.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = module.count(b"\n", 0, error.start) + 1
        detail = f"the module is neither MLIR bytecode nor UTF-8 text: line {line}: {error.reason}"
        raise InputError("bad_encoding", detail) from None


def _check_characters(structure: str) -> None:
    """MLIR says only "unexpected character", and the usual ones cannot be seen."""
    if structure.isascii() and "\x1b" not in structure:
        return
    if stray := re.search(r"[^\0-\x7f]|\x1b", structure):
        name = "a terminal's colour code" if stray[0] == "\x1b" else unicodedata.name(stray[0], "")
        line = structure.count("\n", 0, stray.start()) + 1
        detail = f"line {line} has U+{ord(stray[0]):04X} ({name or 'unnamed'}), which is not MLIR"
        raise InputError("bad_encoding", detail)


def _steps(structure: str, opening: bytes = b"[{<", closing: bytes = b"]}>") -> Iterable[int]:
    """1 for each bracket that opens and -1 for each that closes."""
    data = structure.encode(errors="replace").replace(b"->", b"").replace(b">=", b"")
    table = bytes.maketrans(opening + closing, b"\x01" * len(opening) + b"\xff" * len(closing))
    others = _EVERY_BYTE.translate(None, opening + closing)
    return memoryview(data.translate(table, others)).cast("b")


def _check_one_module(text: str) -> None:
    """MLIR would wrap several in a new one, or trip over an alias that each of them defines."""
    starts = [found.start() for found in _MODULE.finditer(f"\n{text}")]
    depth, outermost = 0, starts[:1]
    for previous, start in pairwise(starts[:1000]):
        depth += sum(_steps(STRING_OR_COMMENT.sub("", text[previous:start])))
        if depth <= 0:
            outermost.append(start)
    if len(outermost) > 1:
        first, second = (text.count("\n", 0, start) + 1 for start in outermost[:2])
        parting = "" if "// -----" in text else "put a line of `// -----` between them, and "
        detail = (
            f"the file holds several modules (one starts on line {first}, the next on line"
            f" {second}): {parting}use `tilesat solve`"
        )
        raise InputError("several_modules", detail)


def _check_aliases(structure: str, limit: int) -> None:
    """Thirty aliases that each name the last one twice parse at once, and print for ever."""
    sizes: dict[str, int] = {}
    for name, body in _ALIAS_DEFINITION.findall(f"\n{structure}"):
        size = len(body)
        if "#" in body or "!" in body:
            size += sum([sizes.get(alias, 0) for alias in _ALIAS.findall(body)])
        if size > limit:
            detail = f"the alias {name[:100]} expands to more than the limit of {limit} bytes"
            raise InputError("too_complex", detail)
        sizes[name] = size


def check_shape(kind: Type) -> Type:
    """No chip has the registers, or the addresses, for more; and rules count in 64 bits."""
    bits = 26 if kind.kind == "vector" else 48
    if abs(kind.size) > 1 << bits:
        detail = f"{kind.text[:200]} has more than the limit of 2^{bits} elements"
        raise InputError("huge_shape", detail)
    return kind
