"""Which compiler a module is for. A compiler's folder is imported when a module needs it."""

import re
from importlib import import_module
from typing import TYPE_CHECKING, Literal, cast

from .errors import InputError
from .ir.strings import code_of

if TYPE_CHECKING:
    from .encoding import Compiler

type Dialect = Literal["mosaic_gpu", "triton", "mosaic_tpu"]

_TEXT_MARKS: dict[Dialect, re.Pattern[str]] = {
    "triton": re.compile(r"tt\.func\b"),
    "mosaic_gpu": re.compile(r"mosaic_gpu\.\w"),
    "mosaic_tpu": re.compile(r"tpu\.\w|stable_mosaic\."),
}
# Bytecode keeps the names of its dialects as strings that end in a zero byte.
_BYTECODE_MARKS: dict[Dialect, re.Pattern[bytes]] = {
    "mosaic_gpu": re.compile(rb"\0mosaic_gpu[\0.]"),
    "mosaic_tpu": re.compile(rb"\0(tpu|stable_mosaic\w*)[\0.]"),
}
_ALIAS, _ALIAS_USE = re.compile(r"^[ \t]*(#\w+) = (#(?:ttg|gluon)\..*)", re.M), re.compile(r"#\w+")


def detect(source: str | bytes) -> Dialect | None:
    if isinstance(source, bytes):
        return next((name for name, mark in _BYTECODE_MARKS.items() if mark.search(source)), None)
    text = code_of(source)
    return next((name for name, mark in _TEXT_MARKS.items() if mark.search(text)), None)


def is_ttgir(source: str | bytes) -> bool:
    """As against TTIR, which Triton has yet to lower for a target."""
    code = code_of(source) if isinstance(source, str) else ""
    if "ttg.target" in code:
        return True
    # An excerpt of a dump may keep the aliases of layouts that nothing in it has.
    aliases = dict(_ALIAS.findall(code))
    body = _ALIAS.sub("", code)
    code = (
        body + "".join(aliases.get(name, "") for name in set(_ALIAS_USE.findall(body)))
        if aliases
        else code
    )
    return "#ttg." in code or "#gluon." in code


def refuse_if_lowered(source: str | bytes) -> None:
    """Of a module that is for no compiler. The last passes of Triton's dumps are such."""
    code = code_of(source) if isinstance(source, str) else ""
    if "llvm.func" in code and "ttg.num-warps" in code:
        detail = (
            "this Triton kernel is already lowered to LLVM, and has no layouts left: "
            "send its .ttgir, or a module from before convert-triton-gpu-to-llvm"
        )
        raise InputError("past_inference", detail)


def compiler(dialect: Dialect) -> "Compiler":
    return cast("Compiler", import_module(f"{__package__}.{dialect}.encoder"))
