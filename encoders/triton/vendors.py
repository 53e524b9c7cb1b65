"""From a target's name to its vendor's package, which nothing shared by vendors imports."""

from ..errors import InputError
from ..nvidia import chip_named
from .targets import Target, nvidia_target


def find_target(name: str) -> Target:
    """By any of its names: `sm_90a`, `cuda:90`, `H100`, `gfx942`, `hip:gfx942`, `MI300X`."""
    if chip := chip_named(name):
        return nvidia_target(chip)
    from . import amd  # Registers AMD's encodings and rules, which other targets do not need.

    try:
        return amd.target(name)
    except InputError:
        detail = f"tilesat knows no Triton target {name!r}: try sm_90a, B200, gfx942 or MI355X"
        raise InputError("unknown_target", detail) from None
