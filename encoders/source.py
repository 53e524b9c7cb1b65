"""A module as it arrives, and the refusals that must come before MLIR's parser sees it."""

import re
from dataclasses import dataclass

import numpy as np

from .errors import InputError

BYTECODE_MAGIC = b"ML\xefR"

_NOT_STRUCTURE = re.compile(r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"|//[^\n]*|->|>=')
_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"[{<")] = 1
_DEPTH_CHANGE[list(b"]}>")] = -1


@dataclass(frozen=True)
class Limits:
    module_bytes: int = 32 << 20
    ops: int = 200_000
    nesting: int = 200


def read_source(module: str | bytes, limits: Limits) -> str | bytes:
    """Text without its byte-order mark, or bytecode as it came."""
    if len(module) > limits.module_bytes:
        raise InputError(
            "too_large", f"the module is over the limit of {limits.module_bytes} bytes"
        )
    if isinstance(module, bytes):
        if module.startswith(BYTECODE_MAGIC):
            return module
        try:
            module = module.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            detail = f"the module is neither MLIR bytecode nor UTF-8 text: {error}"
            raise InputError("bad_encoding", detail) from None
    text = module.removeprefix("\ufeff")
    structure = np.frombuffer(_NOT_STRUCTURE.sub("", text).encode(errors="replace"), np.uint8)
    # MLIR's parser recurses, and overflows its stack a few thousand levels down.
    if _DEPTH_CHANGE[structure].cumsum(dtype=np.int32).max(initial=0) > limits.nesting:
        raise InputError("too_deep", f"the module nests deeper than the limit of {limits.nesting}")
    return text
