"""A pytest plugin that marks each test with the oracles and programs that it uses.

`pytest -m ptx_emulator` selects one's tests, and `pytest --markers` lists them. No test carries
these markers: they follow from its fixtures and from what its code calls.
"""

from functools import cache
from inspect import isfunction
from typing import NamedTuple

import pytest

from .reach import reached


class Marker(NamedTuple):
    meaning: str
    uses: tuple[str, ...]
    """Fixtures by their bare names, and packages, modules, classes and functions by their full."""
    unless: tuple[str, ...] = ()
    """The parameters with which a fixture does without it."""


MARKERS = {
    "ptx_emulator": Marker("runs Triton's PTX on numpy", ("testkit.oracles.ptx",)),
    "mosaic_gpu_emulator": Marker(
        "runs what Mosaic GPU lowers on numpy", ("testkit.oracles.mosaic_gpu",)
    ),
    "amd_emulator": Marker(
        "runs Triton's LLVM IR for AMD on numpy",
        ("testkit.oracles.amd.emulator", "testkit.oracles.amd.copies"),
    ),
    "tpu_simulator": Marker(
        "runs Mosaic's register-level code on numpy", ("tilesat.clients.mosaic_tpu.simulator",)
    ),
    "open_passes": Marker(
        "asks Mosaic's open layout passes, in jaxlib 0.8.1",
        ("open_passes", "testkit.oracles.mosaic_tpu.open_passes"),
    ),
    "libtpu": Marker(
        "asks libtpu", ("libtpu", "testkit.kernels.mosaic_tpu.environment.require_libtpu")
    ),
    "recorded_libtpu": Marker(
        "reads what libtpu once answered", ("testkit.oracles.mosaic_tpu.recording",)
    ),
    "stock_mosaic_gpu": Marker(
        "asks JAX's own inference or lowering",
        (
            "jax.experimental.mosaic.gpu.layout_inference.infer_layout",
            "testkit.kernels.mosaic_gpu.lowering.lower",
            "testkit.kernels.mosaic_gpu.lowering.lower_annotated",
        ),
    ),
    "stock_triton": Marker(
        "asks Triton's own compiler, analyses or layouts",
        (
            "triton.compiler.compiler",
            "testkit.oracles.amd.assembly",
            "testkit.oracles.amd.sweep.Oracle",
            "testkit.oracles.axis_info",
            "testkit.oracles.triton_conflicts",
            "testkit.oracles.vectors",
        ),
    ),
    "sass": Marker("reads what NVIDIA's assembler made", ("testkit.oracles.sass",)),
    "pycute": Marker("asks NVIDIA's pycute", ("pycute",)),
    "brute_force": Marker(
        "tries every assignment of a Problem", ("testkit.inputs.random_problems.assignments",)
    ),
    "other_jax": Marker("runs under the newest JAX", ("newer_python",)),
    "other_triton": Marker("runs under a later Triton", ("testkit.kernels.triton.versions",)),
    "redis": Marker("starts Redis", ("testkit.harness.farm.Redis",), ("sqlite", "one machine")),
    "chromium": Marker("drives Chromium", ("testkit.harness.browsers.chromium",)),
}

# These run a compiler only to get the module that it would send us, and ask it nothing.
INPUTS = (
    "testkit.kernels.mosaic_gpu.lowering.modules_of",
    "testkit.kernels.triton.lowering.context",
    "testkit.kernels.triton.lowering.lowered",
)


def _with_parents(name):
    parts = name.split(".")
    return {name} | {".".join(parts[:length]) for length in range(2, len(parts))}


@cache
def _used_by(*roots):
    return set().union(*map(_with_parents, reached(roots, INPUTS)))


def markers_of(item):
    given = item.callspec.params if hasattr(item, "callspec") else {}
    fixtures = {
        name: definitions[-1].func
        for name, definitions in item._fixtureinfo.name2fixturedefs.items()
        if not definitions[-1].func.__module__.startswith("_pytest")
    }
    # A fixture may ask for another by its parameter.
    chosen = {str(given[name]) for name in given.keys() & fixtures}
    arguments = [value if isfunction(value) else type(value) for value in given.values()]
    used = _used_by(item.function, *fixtures.values(), *arguments) | {*fixtures, *chosen}
    return [
        name
        for name, marker in MARKERS.items()
        if not used.isdisjoint(marker.uses) and chosen.isdisjoint(marker.unless)
    ]


def pytest_configure(config):
    for name, marker in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {marker.meaning}")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if any(name in config.option.markexpr for name in MARKERS):
        for item in items:
            for name in markers_of(item):
                item.add_marker(name)
