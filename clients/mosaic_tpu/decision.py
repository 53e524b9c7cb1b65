"""The hook's record of a kernel."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Decision:
    """What became of one kernel. Bundles are None where it was not compiled, or was refused."""

    kernel: str
    chip: str
    module: str | None = None
    """The module that replaced JAX's, or None if the kernel was left as it was."""
    stock_bundles: int | None = None
    bundles: int | None = None
    tried: tuple[int | None, ...] = ()
    """The bundles of each of our alternatives, in the order of the result's. Where ops were
    rewritten, the last is of that module with no pins."""
