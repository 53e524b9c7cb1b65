"""Splitting and unpacking, whose result's layout Triton infers as it builds them."""

from typing import Any

from ....encoders.triton.releases import installed_version, nearest
from .stand_ins import Call, is_open, wraps


@wraps("set_auto_layout")
def set_auto_layout(call: Call, value: Any, layout: Any) -> Any:
    """So that a kernel's layout argument may be AutoLayout."""
    is_auto = isinstance(getattr(layout, "value", layout), call.gl.AutoLayout)
    return value if is_auto else call(value, layout)


@wraps("split", "tensor.split")
def split(call: Call, a: Any) -> Any:
    if len(getattr(a, "shape", ())) < 2:
        return call(a)
    opened = is_open(a)
    layout = call.blocked([1] * (len(a.shape) - 1) + [2]) if opened else a.type.layout
    if call.options.num_ctas > 1 and not nearest(installed_version()).splits_on_clusters:
        layout = call.semantic.to_linear_layout(layout, list(a.type.shape)).value
        a = a if opened else call.semantic.convert_layout(a, layout)
    return tuple(map(call.opened, call(call.placed(a, layout)))) if opened else call(a)


@wraps("fp4_to_fp")
def fp4_to_fp(call: Call, src: Any, elem_type: Any, axis: Any) -> Any:
    if not is_open(src):
        return call(src, elem_type, axis)
    words = call.blocked([4 if axis == a else 1 for a in range(len(src.shape))])
    return call.opened(call(call.placed(src, words), elem_type, axis))
