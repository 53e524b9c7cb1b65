"""The releases of each compiler that the hooks are known to work with."""

from importlib import import_module

from ..encoders.mosaic_gpu import releases as jax_releases
from ..encoders.triton.releases import RELEASES, release

JAX_VERSIONS: tuple[str, ...] = tuple(jax_releases.RELEASES)


def objection(package: str) -> str | None:
    """Why "jax" or "triton", which this imports, must be left alone."""
    version = getattr(import_module(package), "__version__", "(no version)")
    if package == "jax":
        known, names = jax_releases.release(version) is not None, JAX_VERSIONS
    else:
        known, names = release(version) is not None, tuple(r.name for r in RELEASES)
    return None if known else f"tilesat knows {package} {', '.join(names)}, and this is {version}"
