"""Serving libraries' kernels under the default hook, beside stock: speeds, and equal outputs.

    python -m benchmarks.triton_serving FILES [--keep FOLDER] [--dry-run] [PATTERN...]

Needs torch, an H100 or H200, and the folder FILES that excerpts.py makes. Patterns such as
`vllm.*` choose problems. Each kernel is compiled from its source in each mode, and timed from a
cold cache. Exits with 1 if a kernel fails, or if its outputs differ from stock's.
"""

import argparse
import json
import os
import sys
import tempfile
import time
import traceback
from contextlib import contextmanager, nullcontext
from fnmatch import fnmatch
from pathlib import Path

import torch
import triton

from benchmarks.triton_field.turns import Turns
from tilesat.clients.triton.autotuning.sandbox import Sandbox

from . import unseen_problems, vllm_problems
from .dry_run import no_gpu
from .excerpts import Finder
from .launches import launches_of
from .report import report
from .stand_ins import stand_ins

_LIBRARIES = {
    "vllm": vllm_problems.PROBLEMS,
    "sglang": unseen_problems.SGLANG,
    "torchao": unseen_problems.TORCHAO,
}
PROBLEMS = {f"{library}.{n}": run for library, its in _LIBRARIES.items() for n, run in its.items()}


def _record(name, **fields):
    library, problem = name.split(".")
    return {"library": library, "problem": problem, **fields}


class Share:
    """The problems of one process. All processes compile, and then they time in turn."""

    def __init__(self, options):
        self._options, self._turns, self._launches = options, Turns(options.scratch), []

    def _write(self, name, **fields):
        with open(self._turns.folder / "kernels.jsonl", "a") as file:
            print(json.dumps(_record(name, **fields)), file=file)

    @contextmanager
    def _guarded(self, name):
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            self._write(name, error=f"{error!r:.300}")

    def _snapshot(self, arguments):
        return [] if self._options.dry_run else Sandbox(arguments).arguments

    def _compile(self, name):
        def program():
            torch.manual_seed(0)
            with torch.device("cpu" if self._options.dry_run else "cuda"):
                PROBLEMS[name]()

        for launch in launches_of(program, self._snapshot):
            self._launches.append((name, launch))
            if self._options.keep:
                launch.save(self._options.keep / f"{name}.{launch.kernels['stock'].name}")

    def run(self, names):
        options, deadline = self._options, time.monotonic() + self._options.seconds
        sys.meta_path.insert(
            0, Finder(options.files, stand_ins(torch.cuda.get_device_properties()))
        )
        for name in names:
            with self._guarded(name):
                if time.monotonic() > deadline:
                    raise TimeoutError("no time was left for it")
                self._compile(name)
        if not options.dry_run:
            torch.cuda.empty_cache()
        self._turns.meet("compiled", options.share)
        for name, launch in self._launches:
            with self._guarded(name), self._turns.alone():
                measured = {} if options.dry_run else launch.measure(Sandbox)
                self._write(name, **launch.describe(), **measured)
        self._turns.meet("done", options.share)


def main(options, names, scratch):
    command = [sys.executable, "-m", __package__, *sys.argv[1:], "--scratch", scratch]
    commands = {n: [*command, "--share", str(n)] for n in range(min(options.jobs, len(names)))}
    (results := Path(scratch, "kernels.jsonl")).touch()
    ended_badly = Turns(scratch).run_all(commands, "compiled", "done")
    kernels = list(map(json.loads, results.read_text().splitlines()))
    seen = {f"{kernel['library']}.{kernel['problem']}" for kernel in kernels}
    kernels += [_record(name, error="it left no result") for name in names if name not in seen]
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
        (options.keep / "kernels.json").write_text(json.dumps(kernels))
    gpu = "no GPU" if options.dry_run else torch.cuda.get_device_name()
    print(f"Triton {triton.__version__} and torch {torch.__version__}, on {gpu}")
    return report(kernels) or ended_badly


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("files", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for the IR and the figures")
    parser.add_argument("--dry-run", action="store_true", help="only compile, for sm_90")
    parser.add_argument("--jobs", type=int, default=min(len(os.sched_getaffinity(0)), 16))
    parser.add_argument("--seconds", type=float, default=3600, help="no problem starts later")
    parser.add_argument("--scratch", help=argparse.SUPPRESS)
    parser.add_argument("--share", type=int, help=argparse.SUPPRESS)
    given = parser.parse_intermixed_args()
    chosen = [name for name in PROBLEMS if any(fnmatch(name, each) for each in given.patterns)]
    if not chosen:
        parser.error(f"no problem matches: they are {', '.join(PROBLEMS)}")
    if lacking := {n.split(".")[0] for n in chosen} - {p.name for p in given.files.glob("*")}:
        parser.error(f"{given.files} lacks the files of {', '.join(sorted(lacking))}")
    if given.scratch:
        with no_gpu() if given.dry_run else nullcontext():
            Share(given).run(chosen[given.share :: given.jobs])
    else:
        with tempfile.TemporaryDirectory() as temporary:
            sys.exit(main(given, chosen, temporary))
