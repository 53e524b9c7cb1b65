"""What each release of JAX lowers differently. Mosaic's dialects change with each one."""

from collections.abc import Mapping
from functools import cache
from importlib import metadata
from typing import NamedTuple

RELEASE = "tilesat.jax"
"""A module attribute: the version of JAX that will lower the module."""


class Release(NamedTuple):
    optimizes_global: bool = False
    """Whether a tiled transfer of global memory may be `optimized`, if it is coalesced."""
    orders_barriers: bool = False
    """Whether an optimization barrier gives long vectors of narrow elements back in order."""
    steps_within_swizzles: bool = False
    """Whether tcgen05_mma takes a K that is not a multiple of its operands' swizzles."""


OLDEST = Release()
_0_12 = Release(optimizes_global=True)
RELEASES = {
    "0.11.2": OLDEST,
    "0.12.0": _0_12,
    "0.12.1": _0_12,
    "0.12.2": _0_12._replace(orders_barriers=True, steps_within_swizzles=True),
}


def release(version: str) -> Release | None:
    """None for a version outside the table."""
    return RELEASES.get(version.partition("+")[0])


@cache
def _unnamed() -> Release:
    """Only judging another's answer needs a guess, and the likeliest JAX is the installed one."""
    installed = release(metadata.version("jaxlib")) or _0_12
    return OLDEST._replace(optimizes_global=installed.optimizes_global)


def release_of(attributes: Mapping[str, str]) -> Release:
    """A module that names no known release gets layouts that are right on all of them."""
    return release(attributes.get(RELEASE, "").strip('"')) or _unnamed()
