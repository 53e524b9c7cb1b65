"""Copies straight to LDS. Before Triton 3.8 they ask for a blocked layout, and need none."""

from typing import Any

from .stand_ins import Call, wraps


@wraps("buffer_load_to_shared", "global_load_to_shared")
def copy_to_lds(call: Call, *arguments: Any, **named: Any) -> Any:
    return call.rebound(BlockedLayout=object)(*arguments, **named)
