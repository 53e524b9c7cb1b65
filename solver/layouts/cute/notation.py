"""Reading CuTe's notation, and expressions over it.

expression = term { "o" term }                  composition; an integer between is an offset
term       = atom [ ":" atom ] { "(" items ")" | "[" integer "]" }
atom       = integer | "_" | "(" items ")" | "[" items "]" | "<" items ">"
           | "Sw<" items ">" | name [ "(" items ")" ]
"""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from .. import gf2
from .algebra import composition
from .layout import AnyLayout, ComposedLayout, Layout, Swizzle, is_layout
from .tuples import flatten, show

MAX_LENGTH, MAX_DEPTH, MAX_MODES, MAX_BITS = 4096, 24, 128, 128
"""Characters, brackets within brackets, modes of a layout, and bits of an integer."""

_TOKEN = re.compile(
    r"(?P<integer>_?-?[0-9]+)|(?P<pointer>smem_ptr\[[0-9]+b\]\(\w*\))"
    r"|(?P<name>[A-Za-z_][A-Za-z0-9_.]*)|(?P<mark>\S)"
)
_CLOSING = {"(": ")", "[": "]", "<": ">"}
_SWIZZLES = ("Sw", "S", "Swizzle")
_CONSTANTS = {"_": None, "None": None, "True": True, "False": False}


class NotationError(ValueError):
    """`position` counts characters from 0. `too_large` means a limit, rather than a mistake."""

    def __init__(self, reason: str, position: int, too_large: bool = False) -> None:
        super().__init__(reason, position, too_large)
        self.reason, self.position, self.too_large = reason, position, too_large

    def __str__(self) -> str:
        return f"column {self.position + 1}: {self.reason}"


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


@dataclass(frozen=True, slots=True)
class _Pointer:
    """CuTe's `smem_ptr[16b]`: the swizzle before it acts on byte addresses, not on elements."""

    element_bits: int


class _Reader:
    """Evaluates as it reads. Only the given functions can be called."""

    def __init__(self, text: str, functions: Mapping[str, Callable[..., Any]]) -> None:
        if len(text) > MAX_LENGTH:
            raise NotationError(f"the text is over the limit of {MAX_LENGTH} characters", 0, True)
        text = text.replace("\N{BYTE ORDER MARK}", " ").replace("\N{RING OPERATOR}", "o")
        tokens = [_Token(m.lastgroup or "", m[0], m.start()) for m in _TOKEN.finditer(text)]
        self.tokens = [_Token("end", "", len(text)), *reversed(tokens)]
        self.functions, self.depth = functions, 0

    def take(self, text: str) -> bool:
        return self.tokens[-1].text == text and bool(self.tokens.pop())

    def unexpected(self, wanted: str) -> NotationError:
        token = self.tokens[-1]
        found = repr(token.text) if token.text else "the end"
        return NotationError(f"expected {wanted}, found {found}", token.position)

    def apply(self, at: _Token, function: Callable[..., Any], /, *items: Any, **named: Any) -> Any:
        try:
            value = function(*items, **named)
        except (ValueError, IndexError) as error:
            raise NotationError(str(error), at.position) from None
        if excess := _excess(value):
            raise NotationError(f"the result is over the limit of {excess}", at.position, True)
        return value

    def expression(self) -> Any:
        terms, marks = [self.term()], []
        while self.tokens[-1].text == "o":
            marks.append(self.tokens.pop())
            terms.append(self.term())
        value = terms.pop()
        while terms:
            outer, mark, between = terms.pop(), marks.pop(), 0
            if terms and isinstance(outer, int | _Pointer):
                between, outer, mark = outer, terms.pop(), marks.pop()  # type: ignore[assignment]
                value = self.apply(mark, _with_offset, outer, between, value)
            else:
                value = self.apply(mark, composition, outer, value)
        return value

    def term(self) -> Any:
        start, value = self.tokens[-1], self.atom()
        if self.take(":"):
            value = self.apply(start, Layout, value, self.atom())
        while is_layout(value) or isinstance(value, Swizzle):
            opening = self.tokens[-1]
            if opening.text not in ("(", "["):
                break
            use = _called if opening.text == "(" else _indexed
            value = self.apply(opening, use, value, self.items())
        return value

    def atom(self) -> Any:
        token = self.tokens[-1]
        if token.text in _CLOSING:
            items = self.items()
            # Brackets around one layout only group it; <L> is a tiler of one mode.
            grouped = token.text == "(" and len(items) == 1 and not self.had_comma
            return items[0] if grouped and not isinstance(items[0], int | tuple | None) else items
        if token.kind in ("mark", "end"):
            raise self.unexpected("a number, a bracket or a name")
        self.tokens.pop()
        if token.kind == "integer":
            return self.apply(token, int, token.text.removeprefix("_"))
        if token.kind == "pointer":
            return _Pointer(int(token.text.partition("[")[2].partition("b")[0]))
        if token.text in _CONSTANTS:
            return _CONSTANTS[token.text]
        if token.text in _SWIZZLES and self.tokens[-1].text in ("<", "("):
            return self.call(token, Swizzle)
        if numbers := re.fullmatch(r"SW_([0-9]+)_([0-9]+)_([0-9]+)", token.text):
            return self.apply(token, Swizzle, *map(int, numbers.groups()))
        if function := self.functions.get(token.text.rpartition(".")[2]):
            return self.call(token, function)
        known = f": use {', '.join(sorted(self.functions))}" if self.functions else ""
        raise NotationError(f"unknown name {token.text!r}{known}", token.position)

    def call(self, name: _Token, function: Callable[..., Any]) -> Any:
        named: dict[str, Any] = {}
        items = self.items(named) if self.tokens[-1].text in ("(", "<") else ()
        try:
            inspect.signature(function).bind(*items, **named)
        except TypeError as error:
            raise NotationError(f"{name.text}: {error}", name.position) from None
        return self.apply(name, function, *items, **named)

    def items(self, named: dict[str, Any] | None = None) -> tuple[Any, ...]:
        opening, items, comma = self.tokens.pop(), [], False
        closing = _CLOSING[opening.text]
        self.depth += 1
        if self.depth > MAX_DEPTH:
            reason = f"the brackets are over the limit of {MAX_DEPTH} deep"
            raise NotationError(reason, opening.position, True)
        while not self.take(closing):
            if named is not None and self.tokens[-1].kind == "name" and self.tokens[-2].text == "=":
                key, _ = self.tokens.pop(), self.tokens.pop()
                if key.text in named:
                    raise NotationError(f"{key.text} is given twice", key.position)
                named[key.text] = self.expression()
            else:
                items.append(self.expression())
            comma = self.take(",")
            if not comma and self.tokens[-1].text != closing:
                raise self.unexpected(f"',' or {closing!r}")
        self.depth -= 1
        self.had_comma = comma
        return tuple(items)


def _called(function: AnyLayout | Swizzle, items: tuple[Any, ...]) -> Any:
    if isinstance(function, Swizzle) and [type(item) for item in items] != [int]:
        raise ValueError(f"{function} takes one offset, not {show(items)}")
    return function(*items)


def _indexed(layout: AnyLayout | Swizzle, items: tuple[Any, ...]) -> AnyLayout:
    if (
        isinstance(layout, Swizzle)
        or len(items) != 1
        or items[0] not in range(-len(layout), len(layout))
    ):
        raise ValueError(f"{layout} has no mode {show(items)}")
    return layout[items[0]]


def _with_offset(outer: Any, between: int | _Pointer, inner: Any) -> ComposedLayout:
    if isinstance(between, int):
        return ComposedLayout(outer, between, inner)
    if not isinstance(outer, Swizzle):
        raise ValueError("smem_ptr must follow a swizzle")
    base = outer.base + 3 - gf2.log2(between.element_bits, "an element's width")
    return ComposedLayout(Swizzle(outer.bits, base, outer.shift), 0, inner)


def _leaves(value: Any) -> list[int]:
    match value:
        case Layout():
            return [value.size(), *flatten(value.stride)]
        case ComposedLayout():
            return [*_leaves(value.outer), value.offset, *_leaves(value.inner)]
        case Swizzle():
            return [0]
    return [value] if isinstance(value, int) else []


def _excess(value: Any) -> str | None:
    leaves = _leaves(value)
    if len(leaves) > MAX_MODES + 1:
        return f"{MAX_MODES} modes"
    return f"{MAX_BITS} bits a number" if any(abs(n) >> MAX_BITS for n in leaves) else None


def read(text: str, functions: Mapping[str, Callable[..., Any]]) -> Any:
    """The value of an expression that may call these functions."""
    reader = _Reader(text, functions)
    value = reader.expression()
    if reader.tokens[-1].kind != "end":
        raise reader.unexpected("the end")
    if isinstance(value, _Pointer):
        raise NotationError("smem_ptr must stand between a swizzle and a layout", 0)
    return value


def parse(text: str) -> AnyLayout | Swizzle:
    """What `str` prints, or CuTe in C++ or Python does. A shape alone is its compact layout."""
    value = read(text, {})
    return value if isinstance(value, Layout | ComposedLayout | Swizzle) else Layout(value)
