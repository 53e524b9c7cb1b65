"""Source lines, read where the user is. A server never opens a path that a module names."""

import linecache
import os
from collections.abc import Mapping

from ..encoders.errors import Location

type Modules = Mapping[str, str | bytes]
"""Modules by the names that they were sent under, for locations that point into them."""

LARGEST_SOURCE = 32 << 20


def source_line(location: Location, modules: Modules | None = None) -> str | None:
    """None where it cannot be read. A notebook's cells count, since `linecache` holds them."""
    file = location.file
    if modules and file in modules:
        module = modules[file]
        text = module if isinstance(module, str) else module.decode(errors="replace")
        lines = text.removeprefix("\ufeff").split("\n", location.line)
        return lines[location.line - 1].rstrip() if location.line <= len(lines) else None
    # A module can name anything: a pipe would block, and a device would never end.
    if os.path.isfile(file) and os.path.getsize(file) <= LARGEST_SOURCE:
        linecache.checkcache(file)
    elif file not in linecache.cache:
        return None
    return linecache.getline(file, location.line).rstrip() or None
