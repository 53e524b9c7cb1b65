"""The source files that a module's locations name, for those who choose to send them."""

import os
import re
from pathlib import Path

MAX_FILES, MAX_FILE_BYTES = 16, 1 << 20

# In text a path is quoted, and in bytecode it lies between zero bytes.
_PYTHON_PATH = re.compile(rb'(?<=["\0])[^"\0\n]{1,1024}\.py(?=["\0])')
_ESCAPE = re.compile(rb"\\([0-9A-F]{2})")
_LIBRARY = re.compile(r"(site|dist)-packages/")


def read_sources(module: str | bytes) -> dict[str, str]:
    """Only Python files, and only those that the module names: a server cannot ask for any."""
    data = module.encode(errors="replace") if isinstance(module, str) else module
    sources: dict[str, str] = {}
    for spelled in dict.fromkeys(_PYTHON_PATH.findall(data)):
        path = os.fsdecode(_ESCAPE.sub(lambda digits: bytes([int(digits[1], 16)]), spelled))
        readable = os.path.isfile(path) and os.access(path, os.R_OK)
        if readable and not _LIBRARY.search(path) and os.path.getsize(path) <= MAX_FILE_BYTES:
            sources[path] = Path(path).read_text("utf-8-sig", "replace")
        if len(sources) == MAX_FILES:
            break
    return sources
