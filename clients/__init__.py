"""What runs in the user's process: the client, a hook for each compiler, and the command line.

Importing a hook's module imports no compiler: only installing the hook does.
"""

from . import mosaic_gpu, mosaic_tpu, triton
from .client import Client
from .errors import InputError, LayoutConflict, NoAnswer, Unauthorized
from .hook import TilesatWarning, install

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
