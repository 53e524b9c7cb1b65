"""The file in which every process under one `tilesat run` notes its kernels, a line each."""

import os
from contextlib import suppress

from pydantic import ValidationError

from ..service.reports import KernelReport

VARIABLE = "TILESAT_JOURNAL"


def append(kernel: KernelReport) -> None:
    """One write in append mode, so that processes' lines do not mix. A process may outlive its
    run, and the folder with it."""
    if path := os.environ.get(VARIABLE):
        with suppress(OSError, ValueError), open(path, "ab", buffering=0) as file:
            file.write(f"{kernel.model_dump_json()}\n".encode())


def merge(known: dict[str, KernelReport], kernel: KernelReport) -> bool:
    """Says whether it was news. The latest record stands, unless it only repeats a cache."""
    if (
        kernel.from_compiler_cache
        and kernel.key in known
        and not (kernel.timings or kernel.configs)
    ):
        return False
    known[kernel.key] = kernel
    return True


def read(notes: bytes) -> list[KernelReport]:
    known: dict[str, KernelReport] = {}
    for line in notes.splitlines():
        with suppress(ValidationError):  # A process that is killed may leave half a line.
            merge(known, KernelReport.model_validate_json(line))
    return list(known.values())
