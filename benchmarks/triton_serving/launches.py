"""Catches a program's launches, compiles each again under the hook, and judges it by stock."""

import json
from functools import partial
from typing import NamedTuple
from unittest.mock import patch

from triton.runtime import Autotuner, JITFunction

from benchmarks.triton_models import SAMPLES
from testkit.harness.triton_modes import MODES, in_mode
from tilesat.clients.triton.autotuning import jit
from tilesat.clients.triton.stages import METADATA
from tilesat.service.reports import KernelReport


class Launch(NamedTuple):
    kernels: dict
    """By mode."""
    grid: tuple
    arguments: list

    def describe(self):
        stock, ours = self.kernels["stock"], self.kernels["hook"]
        report = KernelReport.model_validate_json(getattr(ours.metadata, METADATA))
        has_dots = "tt.dot" in stock.asm["ttir"]
        return {"kernel": stock.name, "has_dots": has_dots, "outcome": report.outcome}

    def save(self, folder):
        stock = self.kernels["stock"]
        folder.mkdir(parents=True, exist_ok=True)
        options = {name: getattr(stock.metadata, name) for name in ("num_warps", "num_stages")}
        (folder / "options.json").write_text(json.dumps(options))
        (folder / "stock.ttir").write_text(stock.asm["ttir"])
        for mode, kernel in self.kernels.items():
            (folder / f"{mode}.ttgir").write_text(kernel.asm["ttgir"])

    def measure(self, sandbox):
        """`sandbox(arguments, exact)` makes copies to compare and time on."""
        runs = {mode: partial(jit.launch, self.grid, each) for mode, each in self.kernels.items()}
        exact, rounded = (sandbox(self.arguments, exact) for exact in (True, False))
        exact.learn(runs["stock"])
        rounded.learn(runs["stock"])
        checks = {
            "agrees": rounded.agrees(runs["hook"]),
            "stock_repeats": exact.agrees(runs["stock"]),
            "has_stocks_bits": exact.agrees(runs["bitwise"]),
        }
        times = rounded.milliseconds(list(runs.values()), SAMPLES)
        return checks | {"us": {mode: 1e3 * took for mode, took in zip(runs, times, strict=True)}}


def _in_each_mode(compile_kernel):
    kernels = {}
    for mode in MODES:
        with in_mode(mode):
            kernels[mode] = jit.loaded(compile_kernel())
    return kernels


def launches_of(program, snapshot):
    """The program runs under stock, and so do its autotuners, whose choice all modes then share.
    `snapshot` is given each launch's arguments before the kernel changes them."""
    run, bench, caught = JITFunction.run, Autotuner._bench, []

    def catch(function, *given, grid, warmup, **named):
        call = partial(run, function, *given, grid=grid, **named)
        if not warmup:
            own = {name: value for name, value in named.items() if name in function.arg_names}
            (bound := function.signature.bind(*given, **own)).apply_defaults()
            sizes = grid(bound.arguments) if callable(grid) else grid
            caught.append((call, tuple(sizes), snapshot(list(bound.arguments.values()))))
        return call(warmup=warmup)

    def unwatched(*given, **named):
        with patch.object(JITFunction, "run", run):
            return bench(*given, **named)

    with patch.object(JITFunction, "run", catch), patch.object(Autotuner, "_bench", unwatched):
        program()
    return [Launch(_in_each_mode(partial(call, warmup=True)), *rest) for call, *rest in caught]
