"""Splitting and unpacking, whose result's layout Triton infers as it builds them."""

from typing import Any

from .stand_ins import Call, is_open, wraps


@wraps("split", "tensor.split")
def split(call: Call, a: Any) -> Any:
    if not is_open(a) or len(a.shape) < 2:
        return call(a)
    pairs = call.blocked([1] * (len(a.shape) - 1) + [2])
    return tuple(map(call.opened, call(call.placed(a, pairs))))


@wraps("fp4_to_fp")
def fp4_to_fp(call: Call, src: Any, elem_type: Any, axis: Any) -> Any:
    if not is_open(src):
        return call(src, elem_type, axis)
    words = call.blocked([4 if axis == a else 1 for a in range(len(src.shape))])
    return call.opened(call(call.placed(src, words), elem_type, axis))
