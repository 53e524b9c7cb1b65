"""What is refused on sight, before it takes up a worker."""

from collections.abc import Iterable
from math import prod

from ...encoders.errors import InputError
from ...solver.layouts.cute.notation import MAX_LENGTH
from .schemas import LayoutRequest, SwizzleRequest

MAX_ACCESSES, MAX_AXES, MAX_ELEMENTS = 16, 5, 1 << 20


def _check(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise InputError("too_large", f"the request is over the limit of {limit} {what}")


def _check_texts(texts: Iterable[str]) -> None:
    _check(max(map(len, texts)), MAX_LENGTH, "characters an expression")


def check_layout(request: LayoutRequest) -> None:
    _check_texts([request.expression])


def check_swizzle(request: SwizzleRequest) -> None:
    _check(len(request.writes) + len(request.reads), MAX_ACCESSES, "accesses")
    _check_texts([*request.writes, *request.reads, request.before or ""])
    _check(max(len(request.shape), len(request.order or ())), MAX_AXES, "axes")
    _check(prod(map(abs, request.shape)), MAX_ELEMENTS, "elements a tile")
