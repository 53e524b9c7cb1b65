"""The question and the answer, for a hook that has not imported the encoder."""

from typing import NamedTuple


class Launch(NamedTuple):
    grid: tuple[int, ...]
    integers: tuple[int, ...]
    """Its integer arguments, in order."""
    bytes: int
    """Of its arrays."""
    processors: int
    most_registers: int | None = None
    """The author's limit for a thread."""


class Forecast(NamedTuple):
    seconds: float
    shared: int
    """Bytes, at most."""
    overflow: str | None
    """What takes the shared memory, if that may be more than the chip has."""
    cannot_fit: bool
