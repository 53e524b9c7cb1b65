"""Which accesses to global memory may touch the same bytes.

A module does not say which input an output aliases. XLA allows it only between arrays of one type.
"""

from collections.abc import Hashable

from ...ir.graph import Op, Value
from ..refs import kind_of
from .regions import STORE

_ARGUMENT = "mosaic_gpu.original_kernel_arg"


def _views(access: Op) -> list[Value]:
    """From the reference that it takes back to the array."""
    found = [access.operands[access.name == STORE]]
    while (op := found[-1].owner).name.startswith("memref.") and op.operands:
        found.append(op.operands[0])
    return found


def is_global(access: Op) -> bool:
    return not kind_of(_views(access)[0].type)


def may_overlap(first: Op, second: Op) -> bool:
    left, right = _views(first)[-1], _views(second)[-1]
    are_arguments = _ARGUMENT in left.owner.attributes and _ARGUMENT in right.owner.attributes
    return left.type == right.type or not are_arguments


def _window(access: Op) -> Hashable:
    *views, array = _views(access)
    steps = [(v.type, v.owner.operands[1:], *v.owner.attributes.items()) for v in views]
    return array.type if _ARGUMENT in array.owner.attributes else array, *steps


def have_one_window(first: Op, second: Op) -> bool:
    """Whether they could share only the elements that have the same indices in both."""
    return _window(first) == _window(second)
