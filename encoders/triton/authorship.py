"""Whether a TTGIR file is a Gluon kernel's, whose layouts are its author's. No file says so.

Triton is imported only inside the function that needs it.
"""

import re
from collections import defaultdict
from math import prod
from pathlib import Path
from typing import Any

from ..ir.strings import code_of
from .bridge import LANGUAGE, RELEASE

_HEADER = re.compile(rb"^[ \t]*module attributes \{(?=.*ttg\.)", re.M)
_VERSION = re.compile(rb'"triton_version": "([\w.+]+)"')
_WRITES = ("tt.store", "tt.atomic_rmw")
_NEEDS_BUFFERS = re.compile(r"\b(scf\.(for|while)|ttng\.|amdg\.|ttg\.async|tt\.dot|tt\.descriptor)")
"""Triton stages values in shared memory only for these."""
_LOCATION = re.compile(r" loc\((#loc\d*)\)$")


def with_origin(content: bytes, file: Path) -> bytes:
    """Marks a file in Triton's cache by its neighbours. Gluon's pipeline has no TTIR, and the
    kernel's metadata names the release."""

    def beside(suffix: str) -> bool:
        return file.with_suffix(suffix).is_file()

    if file.suffix not in (".ttgir", ".glir") or not (beside(".source") or beside(".glir")):
        return content
    marks = {LANGUAGE: "triton" if beside(".ttir") else "gluon"}
    if version := beside(".json") and _VERSION.search(file.with_suffix(".json").read_bytes()):
        marks[RELEASE] = version[1].decode()
    said = _header(content).decode(errors="replace")
    new = "".join(f'{name} = "{text}", ' for name, text in marks.items() if name not in said)
    return _HEADER.sub(lambda found: found[0] + new.encode(), content, count=1)


def _header(content: bytes) -> bytes:
    found = _HEADER.search(content)
    return content[found.end() :].partition(b"\n")[0] if found else b""


def _accesses(module: Any, threads: int) -> list[str]:
    """Their pointers' types. Triton repeats a load that is smaller than a block in any layout."""
    types = []

    def visit(op: Any) -> None:
        if (name := op.get_name()) == "tt.load" or name in _WRITES:
            text = str(op.get_operand(0).get_type())
            shape = re.match(r"tensor<((?:\d+x)+)", text)
            if shape and (name in _WRITES or prod(map(int, shape[1].split("x")[:-1])) >= threads):
                types.append(text)

    module.walk(visit)
    return types


def _is_coalesced(module: Any) -> bool:
    """Triton's first pass lays out each global access, and its later ones leave those alone."""
    from triton._C.libtriton import ir, passes

    threads = module.get_int_attr("ttg.num-warps") * module.get_int_attr("ttg.threads-per-warp")
    before, manager = _accesses(module, threads), ir.pass_manager(module.context)
    passes.ttgpuir.add_coalesce(manager)
    manager.run(module, "tilesat")
    return before == _accesses(module, threads)


def _conversions_are_written(code: str) -> bool:
    """One that Triton inserts has the location of the op that it serves."""
    places: dict[bool, set[str]] = defaultdict(set)
    for line in code.split("\n"):
        if found := _LOCATION.search(line):
            places["ttg.convert_layout " in line].add(found[1])
    return bool(places[True]) and places[True].isdisjoint(places[False])


def has_authors_marks(module: Any, text: str) -> bool:
    """Whether Triton's pipeline would not have left `text`. Spoils its parsed `module`."""
    code = code_of(text)
    if re.search(r"\btilesat\.\w+\"? =", code):  # Its layouts may be ours, and it has been judged.
        return False
    if "ttg.local_alloc" in code and not _NEEDS_BUFFERS.search(code):
        return True
    # AMD's pipeline lays out the accesses around a dot again.
    relaid = re.search(r"#ttg\.amd_|#ttg\.dot_op", code) and 'ttg.target = "hip:' in text
    return _conversions_are_written(code) or not (relaid or _is_coalesced(module))
