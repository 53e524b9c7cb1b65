"""Gets a module in custom form past Triton's own checks of its dots.

Only Triton reads custom form, and it stops at the first thing that it dislikes, in a few words. In
disguise the module reaches our rules, which name every mistake and what would be right.
"""

import re
from collections.abc import Callable
from functools import partial

from ...errors import InputError
from ...ir.strings import code_of, rewritten
from ..bridge import inline_aliases
from ..rules.dot import ELEMENT_FORMATS
from .dot import PRECISIONS

_CAST, _MARK = "builtin.unrealized_conversion_cast", "tilesat.stands_for"
_VALUE = r"%[\w$.#-]+"
_REST = r"(?: \{(?P<more>[^}]*)\})? : (?P<a>.*) \* (?P<b>.*) -> (?P<c>tensor<.*?>)(?= loc\(|\s*$)"
_DOT = re.compile(
    rf"tt\.dot (?P<values>{_VALUE}, {_VALUE}, {_VALUE})"
    rf"(?:, inputPrecision = (?P<precision>{'|'.join(PRECISIONS)}))?{_REST}",
    re.M,
)
_SCALED_DOT = re.compile(
    rf"tt\.dot_scaled (?P<x>{_VALUE})(?: scale (?P<xs>{_VALUE}))?, (?P<w>{_VALUE})"
    rf"(?: scale (?P<ws>{_VALUE}))?, (?P<acc>{_VALUE}) "
    rf"lhs = (?P<lhs>{'|'.join(ELEMENT_FORMATS)}) "
    rf"rhs = (?P<rhs>{'|'.join(ELEMENT_FORMATS)}){_REST}",
    re.M,
)
_STAND_IN = re.compile(rf'"{_CAST}"(.*), {_MARK} = "([\w.]+)"')
_WMMA_WIDTH = re.compile(r"(parent = #ttg\.amd_wmma<\{version = (\d)[^>]*>, kWidth = )(\d+)")
_ADMITTED_WIDTHS = {"1": ("8", "16"), "2": ("4", "8", "16"), "3": ("2", "8", "16")}


def _cast(found: re.Match[str], name: str, values: str, types: str, attributes: str) -> str:
    """MLIR's own cast takes any types, and checks nothing."""
    every = ", ".join(filter(None, (attributes, found["more"], f'{_MARK} = "{name}"')))
    return f"{_CAST} {values} : {types} to {found['c']} {{{every}}}"


def _dot(found: re.Match[str]) -> str:
    precision = f"inputPrecision = {PRECISIONS.index(found['precision'] or 'ieee')} : i32"
    types = ", ".join(found.group("a", "b", "c"))
    return _cast(found, "tt.dot", found["values"], types, precision)


def _scaled_dot(found: re.Match[str]) -> str:
    (a, *a_scale), (b, *b_scale) = (re.split(r", (?=tensor<)", found[side]) for side in "ab")
    values = ", ".join(filter(None, found.group("x", "w", "acc", "xs", "ws")))
    attributes = (
        f"a_elem_type = {ELEMENT_FORMATS.index(found['lhs'])} : i32, "
        f"b_elem_type = {ELEMENT_FORMATS.index(found['rhs'])} : i32, "
        f"operandSegmentSizes = array<i32: 1, 1, 1, {len(a_scale)}, {len(b_scale)}>"
    )
    types = ", ".join([a, b, found["c"], *a_scale, *b_scale])
    return _cast(found, "tt.dot_scaled", values, types, attributes)


def _with_widths(text: str, changes: dict[tuple[str, str], str]) -> str:
    change = partial(_WMMA_WIDTH.sub, lambda at: at[1] + changes.get((at[2], at[3]), at[3]))
    return rewritten(text, change)


def _as_casts(code: str) -> str:
    return _SCALED_DOT.sub(_scaled_dot, _DOT.sub(_dot, code))


def in_disguise(text: str, to_generic: Callable[[str], str]) -> str | None:
    """The generic form of a module that Triton refused, or None if not only for its dots."""
    if "tt.dot" not in text:
        return None
    text = rewritten(inline_aliases(text), _as_casts)
    # A k_width that WMMA does not admit fails to parse, so one that is not in use stands in.
    used = dict.fromkeys(found[1:] for found in _WMMA_WIDTH.findall(code_of(text)))
    changes: dict[tuple[str, str], str] = {}
    for version, admitted in _ADMITTED_WIDTHS.items():
        refused = [key for key in used if key[0] == version and key[1] not in admitted]
        spare = [width for width in admitted if (version, width) not in used]
        changes.update(zip(refused, spare, strict=False))
    try:
        generic = inline_aliases(to_generic(_with_widths(text, changes)))
    except InputError:
        return None
    back = {(version, spare): width for (version, width), spare in changes.items()}
    return _with_widths(_STAND_IN.sub(r'"\2"\1', generic), back)
