"""What runs in the user's process: the client, a hook for each compiler, and the command line.

Importing a hook's module imports no compiler: only installing the hook does.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from .client import Client
from .errors import InputError, LayoutConflict, NoAnswer, Unauthorized
from .hook import TilesatWarning, install

if TYPE_CHECKING:
    from . import mosaic_gpu, mosaic_tpu, triton

__all__ = [
    "Client",
    "InputError",
    "LayoutConflict",
    "NoAnswer",
    "TilesatWarning",
    "Unauthorized",
    "install",
    "mosaic_gpu",
    "mosaic_tpu",
    "triton",
]


def __getattr__(name: str) -> ModuleType:
    """Each hook is imported when it is first named, so that a command starts without them."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f".{name}", __name__)
