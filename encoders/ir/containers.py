"""Files that hold modules: gzip, a dump of many, and a JAX program with kernels in custom calls.

A program is searched as bytes, which works alike for StableHLO and HLO, as text or not, and for
`jax.export`'s artefacts. No parser sees it.
"""

import base64
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from ..errors import InputError

BYTECODE_MAGIC = b"ML\xefR"
LOCATIONS_FOLLOW = b"\0tilesat.locations\0"
"""From 0.12, JAX keeps a TPU kernel's locations in a bytecode of their own. This joins the two."""

_GZIP_MAGIC = b"\x1f\x8b"
_SEPARATOR = re.compile(rb"^[ \t]*// -----.*$", re.M)
_CODE = re.compile(rb"^[ \t]*[^\s/\xef]", re.M)
_TPU_FIELD = re.compile(rb'(body|debug_locations)(?:\\22|\\?"): ?(?:\\22|\\?")(TUzvU[\w+/]*=*)')
_ANY_PROGRAM = re.compile(rb"\AHloModule |= \"?stablehlo\.|\0(?:vhlo|stablehlo)\0")
_PROGRAM_START = re.compile(rb"mhlo\.num_|ML\xefR|\A\n.{1,2}(?:jit|pmap)_", re.S)
"""A program's first bytes: as text, as bytecode, and as a protocol buffer."""
_PAST_INFERENCE = {
    rb"mosaic_gpu(?:_v\d+)?(?![a-z_.<])": (
        "this Mosaic GPU kernel is already past layout inference: send the "
        "*.before_layout_inference.txt that MOSAIC_GPU_DUMP_MLIR_PASSES=1 makes JAX write, "
        "or run the program under `tilesat run`"
    ),
    rb"triton_kernel_call": (
        "this Triton kernel is already compiled: send its .ttgir from Triton's cache, "
        "or run the program under `tilesat run`"
    ),
    rb"__gpu\$xla\.gpu\.triton": (
        "this Pallas Triton kernel is in the bytecode of XLA's own Triton, which alone can read "
        "it: send the TTIR that pallas_call(debug=True) prints"
    ),
}
_CALL = rb'(?:custom_call @"?|call_target(?:_name = |=)"|[\x00-\x1f])'


class Part(NamedTuple):
    label: str
    content: bytes | InputError
    lines_before: int = 0
    """Padding every part to its line at once would take the square of a dump's size."""


def unzipped(content: bytes, most_bytes: int) -> bytes:
    """What is not gzip comes back."""
    if not content.startswith(_GZIP_MAGIC):
        return content
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(content)).read(most_bytes + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError("bad_gzip", f"the file's gzip stream is damaged: {error}") from None
    if len(data) > most_bytes:
        raise InputError("too_large", f"unzipped, it is over the limit of {most_bytes} bytes")
    return data


def _tpu_kernels(program: bytes) -> list[bytes]:
    kernels: list[bytes] = []
    for field, text in _TPU_FIELD.findall(program):
        text = text.rstrip(b"=")
        bytecode = base64.b64decode(text[: len(text) - (len(text) % 4 == 1)] + b"==")
        if field == b"body":
            kernels.append(bytecode)
        elif kernels and LOCATIONS_FOLLOW not in kernels[-1]:
            kernels[-1] += LOCATIONS_FOLLOW + bytecode
    return kernels


def _kernels(program: bytes) -> Iterator[bytes | InputError]:
    yield from dict.fromkeys(_tpu_kernels(program))
    for target, detail in _PAST_INFERENCE.items():
        if re.search(_CALL + target, program):
            yield InputError("past_inference", detail)


def _dumped(text: bytes) -> Iterator[Part]:
    line = start = 0
    separators = (found.span() for found in _SEPARATOR.finditer(text))
    for end, following in chain(separators, [(len(text), len(text))]):
        piece, start = text[start:end], following
        if _CODE.search(piece.removeprefix(b"\xef\xbb\xbf")):
            yield Part(f"line {line + 1}", piece, line)
        line += piece.count(b"\n")


def _is_binary(content: bytes) -> bool:
    return b"\0" in content[:1024]


def is_dump(content: bytes) -> bool:
    """Of several modules. Looks no further than the second."""
    if _is_binary(content) or b"// -----" not in content:
        return False
    return len(list(islice(_dumped(content), 2))) > 1


def may_hold_several(start: bytes) -> bool:
    """Whether a file that starts so may be a dump or a program, and so larger than any module."""
    return any(sign.search(start) for sign in (_SEPARATOR, _ANY_PROGRAM, _PROGRAM_START))


def parts_of(content: bytes) -> list[Part]:
    return list(_dumped(content)) if is_dump(content) else kernels_of(content)


def kernels_of(content: bytes) -> list[Part]:
    """Of a JAX program. An ordinary module is its own only part."""
    is_kernel = content.startswith(BYTECODE_MAGIC) and not _ANY_PROGRAM.search(content)
    if (
        not is_kernel
        and (_is_binary(content) or b"custom_call" in content)
        and (found := [*_kernels(content)])
    ):
        return [Part(f"kernel {number}", kernel) for number, kernel in enumerate(found, 1)]
    if (content.startswith(b"HloModule") or b"hlo" in content) and _ANY_PROGRAM.search(content):
        raise InputError("no_kernels", "this is a JAX program with no Pallas kernel in it")
    return [Part("", content)]
