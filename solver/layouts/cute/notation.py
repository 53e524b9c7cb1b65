"""Reading CuTe's notation, and expressions over it.

expression = term { "o" term }                  composition; an integer between is an offset,
                                                and so is a tuple before coordinate strides
term       = atom [ ":" atom ] { "(" items ")" | "[" integer "]" }
atom       = integer { "@" integer } | "_" | "(" items ")" | "[" items "]" | "<" items ">"
           | "Sw<" items ">" | name [ "<" items ">" ] [ "(" items ")" ] | literal
"""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, NamedTuple

from .. import gf2
from .algebra import composition
from .basis import ArithTuple, ScaledBasis
from .layout import (
    IDENTITY,
    AnyLayout,
    ComposedLayout,
    Layout,
    Swizzle,
    gives_coordinates,
    is_layout,
)
from .tuples import flatten, int_tuple, show

MAX_LENGTH, MAX_DEPTH, MAX_MODES, MAX_BITS = 4096, 24, 128, 128
"""Characters, brackets within brackets, modes of a layout, and bits of an integer."""
_TOO_DEEP = f"the brackets are over the limit of {MAX_DEPTH} deep"

_TOKEN = re.compile(
    r"(?P<basis>_?-?[0-9]+(?:/_?[0-9]+)?(?:@[0-9]+)+)"
    r"|(?P<integer>(?:cute::)?_?-?[0-9]+)"
    r"|(?P<pointer>_?(?:[a-z]+_)?ptr(?:\[[0-9]+b\]|_[0-9]+b)\(\w*\)"
    r"|ptr<(?:[^<>]|<[^<>]*>)*>|raw_ptr\([^()]*\))"
    r"|(?P<name>[A-Za-z_](?:[A-Za-z0-9_.]|::)*)|(?P<mark>\S)"
)
_AROUND_THE_CODE = re.compile(
    r"\{\s*\}|//.*|;(?=\s*(?://.*)?\s*\Z)|\A\s*(?:\w+\s+){0,4}\w+(?:: [\w.]+)?\s*="
    r"|(?P<stride>:[^\s:]+):[ \t]*\r?\n[-+.\s\de]*\Z|,\s*data=[^)]*(?=\))"
)
"""C++'s `{}`, a comment, the declaration of a name, and the values of a printed tensor."""
_CLOSING = {"(": ")", "[": "]", "<": ">"}
_SWIZZLES = ("Sw", "S", "Swizzle", "make_swizzle")
_CONSTANTS = dict.fromkeys(("_", "None", "X", "Underscore")) | {
    word: word.lower() == "true" for word in ("True", "False", "true", "false")
}

type Functions = Mapping[str, Callable[..., Any]]
type Literals = Mapping[str, Callable[[str], Any]]
"""By the pattern that starts one. If that ends in `<`, the literal runs to the matching `>`."""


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
class Pointer:
    """A swizzle before CuTe's `smem_ptr[16b]`, or in it, acts on bytes and not on elements."""

    element_bits: int
    swizzle: Swizzle | None = None

    @staticmethod
    def printed(text: str) -> "Pointer":
        width = re.search(r"(?<=[\[_])[0-9]{1,3}(?=b)|(?<=[< ][a-z])[0-9]{1,3}|(?<=bf)16", text)
        found = re.search(r"S<(\d\d?), ?(\d\d?), ?(\d\d?)>", text)
        return Pointer(int(width[0]) if width else 0, found and Swizzle(*map(int, found.groups())))


def _tokens(text: str, literals: Literals) -> Iterator[_Token]:
    patterns, at = [(kind, re.compile(kind)) for kind in literals], 0
    while token := _TOKEN.search(text, at):
        kind, (start, at) = token.lastgroup or "", token.span()
        for literal, pattern in patterns:
            if found := pattern.match(text, start):
                kind, at = literal, found.end()
                depth = int(found[0].endswith("<"))
                while depth and at < len(text):
                    depth, at = depth + (text[at] == "<") - (text[at] == ">"), at + 1
                    if depth > MAX_DEPTH:
                        raise NotationError(_TOO_DEEP, at, True)
                break
        yield _Token(kind, text[start:at], start)


class _Reader:
    """Evaluates as it reads. Only the given functions can be called."""

    def __init__(self, text: str, functions: Functions, literals: Literals) -> None:
        if len(text) > MAX_LENGTH:
            raise NotationError(f"the text is over the limit of {MAX_LENGTH} characters", 0, True)
        text = text.replace("\N{BYTE ORDER MARK}", " ").replace("\N{RING OPERATOR}", "o")
        text = _AROUND_THE_CODE.sub(
            lambda found: (found["stride"] or "").ljust(len(found[0])), text
        )
        self.tokens = [_Token("end", "", len(text)), *reversed([*_tokens(text, literals)])]
        self.functions, self.literals, self.depth = functions, literals, 0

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
        while self.tokens[-1].text == "o" or self.tokens[-1].kind == "pointer":
            marks.append(self.tokens[-1])
            self.take("o")  # C++ joins a swizzle to its pointer with an underscore.
            terms.append(self.term())
        value = terms.pop()
        while terms:
            outer, mark, between = terms.pop(), marks.pop(), 0
            if terms and isinstance(outer, int | Pointer):
                between, outer, mark = outer, terms.pop(), marks.pop()  # type: ignore[assignment]
                value = self.apply(mark, with_offset, outer, between, value)
            elif isinstance(outer, Pointer):
                if outer.swizzle:
                    value = self.apply(mark, with_offset, outer.swizzle, outer, value)
            elif isinstance(outer, ArithTuple) or (
                isinstance(outer, tuple) and gives_coordinates(value)
            ):
                value = self.apply(mark, with_offset, IDENTITY, outer, value)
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
            use = _at if opening.text == "(" else _indexed
            value = self.apply(opening, use, value, self.items())
        return value

    def atom(self) -> Any:
        token = self.tokens[-1]
        if token.text in _CLOSING:
            items = self.items()
            # Brackets around one layout only group it; <L> is a tiler of one mode.
            grouped = token.text == "(" and len(items) == 1 and not self.had_comma
            if grouped and not isinstance(items[0], int | ScaledBasis | tuple | None):
                return items[0]
            return items
        if token.kind in ("mark", "end"):
            raise self.unexpected("a number, a bracket or a name")
        self.tokens.pop()
        if token.kind == "integer":
            return self.apply(token, int, token.text.rpartition("_")[2].removeprefix("cute::"))
        if token.kind == "basis":
            return self.apply(token, _basis, token.text)
        if token.kind == "pointer":
            return self.apply(token, Pointer.printed, token.text)
        if token.kind in self.literals:
            return self.apply(token, self.literals[token.kind], token.text)
        *_, owner, name = ["", *re.split(r"\.|::", token.text)]
        if name in _CONSTANTS:
            return _CONSTANTS[name]
        if name in _SWIZZLES and self.tokens[-1].text in ("<", "("):
            return self.call(token, Swizzle)
        if name == "ArithTuple":
            return self.call(token, _coordinate)
        if numbers := re.fullmatch(r"SW_([0-9]+)_([0-9]+)_([0-9]+)", token.text):
            return self.apply(token, Swizzle, *map(int, numbers.groups()))
        if function := self.functions.get(f"{owner}.{name}") or self.functions.get(name):
            return self.call(token, function)
        known = ", ".join(get_close_matches(name, self.functions, 5, 0))
        advice = f": use {known} or another of those in the manual" if known else ""
        raise NotationError(f"unknown name {token.text!r}{advice}", token.position)

    def call(self, name: _Token, function: Callable[..., Any]) -> Any:
        named: dict[str, Any] = {}
        if self.tokens[-1].text == "<" and "mode" in inspect.signature(function).parameters:
            named["mode"] = self.items()
        items = self.items(named) if self.tokens[-1].text in ("(", "<") else ()
        return self.apply(name, called, name.text, function, *items, **named)

    def items(self, named: dict[str, Any] | None = None) -> tuple[Any, ...]:
        opening, items, comma = self.tokens.pop(), [], False
        closing = _CLOSING[opening.text]
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise NotationError(_TOO_DEEP, opening.position, True)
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


def called(name: str, function: Callable[..., Any], /, *items: Any, **named: Any) -> Any:
    """Arguments that the function does not take are a ValueError."""
    try:
        inspect.signature(function).bind(*items, **named)
    except TypeError as error:
        raise ValueError(f"{name}: {error}") from None
    return function(*items, **named)


def _basis(text: str) -> ScaledBasis:
    value, *path = text.replace("_", "").split("@")
    if "/" in value:
        raise ValueError(f"the stride {text} is a fraction, and only whole steps are supported")
    return ScaledBasis(int(value), tuple(map(int, reversed(path))))


def _coordinate(*items: Any) -> ArithTuple:
    return ArithTuple(int_tuple(item, "a coordinate") for item in items)


def _at(function: AnyLayout | Swizzle, items: tuple[Any, ...]) -> Any:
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


def with_offset(outer: Any, between: Any, inner: Any) -> ComposedLayout:
    if not isinstance(between, Pointer):
        return ComposedLayout(outer, between, inner)
    if not isinstance(outer, Swizzle):
        raise ValueError("smem_ptr must follow a swizzle")
    base = outer.base + 3 - gf2.log2(between.element_bits, "an element's width")
    return ComposedLayout(Swizzle(outer.bits, base, outer.shift), 0, inner)


def _leaves(value: Any) -> list[int]:
    match value:
        case Layout():
            return [value.size(), *(n for _, step in value.any_modes for n in _leaves(step))]
        case ComposedLayout():
            return [*_leaves(value.outer), *_leaves(value.offset), *_leaves(value.inner)]
        case Swizzle():
            return [0]
        case ScaledBasis():
            return [value.value]
        case ArithTuple():
            return list(flatten(value))
    return [value] if isinstance(value, int) else []


def _excess(value: Any) -> str | None:
    leaves = _leaves(value)
    if len(leaves) > MAX_MODES + 1:
        return f"{MAX_MODES} modes"
    return f"{MAX_BITS} bits a number" if any(abs(n) >> MAX_BITS for n in leaves) else None


def read(text: str, functions: Functions, literals: Literals | None = None) -> Any:
    """The value of an expression that may call these functions."""
    reader = _Reader(text, functions, literals or {})
    value = reader.expression()
    if reader.tokens[-1].kind != "end":
        raise reader.unexpected("the end")
    if isinstance(value, Pointer):
        raise NotationError("a pointer, such as smem_ptr, must stand before a layout", 0)
    return value


def parse(text: str) -> AnyLayout | Swizzle:
    """What `str` prints, or CuTe in C++ or Python does. A shape alone is its compact layout."""
    value = read(text, {})
    return value if isinstance(value, Layout | ComposedLayout | Swizzle) else Layout(value)
