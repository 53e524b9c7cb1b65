"""From a target's name to its vendor's package, which nothing shared by vendors imports."""

from ..errors import InputError
from ..nvidia import chip_named
from .targets import Target, nvidia_target


def find_target(name: str) -> Target:
    """By any of its names: `sm_90a`, `SM_90`, `cuda:90`, `gfx942`, `hip:gfx942`."""
    if chip := chip_named(name):
        return nvidia_target(chip)
    if name.strip().lower().removeprefix("hip:").startswith("gfx"):
        from . import amd  # Registers AMD's encodings and rules, which other targets do not need.

        return amd.target(name)
    raise InputError(
        "unknown_target", f"{name!r} is not a target of Triton's: try sm_90a, sm_100a or gfx942"
    )
