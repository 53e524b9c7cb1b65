"""Each kernel of real models and libraries: stock's layouts, the ranker's and the tuner's.

    python -m benchmarks.triton_models [--keep FOLDER] [--seconds N]
        [--second-set | --libraries | WORKLOAD...]

Needs an H100 or H200, and what triton_field/workloads.py names. The workloads run unedited under
`install(tune=True)`. Once the tuner has picked a form, a new sample of times judges it. What is
kept in FOLDER can be added to the fit by `triton_fit.py --record`.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

from triton.runtime import Autotuner

from tilesat.clients import triton
from tilesat.clients.triton.autotuning import tuner
from tilesat.clients.triton.autotuning.forms import Form
from tilesat.clients.triton.autotuning.search import Search
from tilesat.service.names import identify

from .triton_field.turns import Turns
from .triton_field.workloads import HELD_OUT, HELD_OUT_LIBRARIES, SECOND_HELD_OUT, WORKLOADS

SAMPLES, SLOWER, LEAST_BYTES = 24, 0.97, 1 << 20


class Judged(Search):
    workload, folder, count = "", Path(), 0

    def winner(self):
        tuned, forms, stock = (yield from super().winner()), self._forms, self._stock
        if not isinstance(tuned, Form):
            return tuned
        ranked = stock if forms.solved(stock.sizes).choice.stock else Form(stock.sizes, 0)
        all_forms = list(dict.fromkeys([stock, ranked, *self._times]))
        times = self._sandbox.milliseconds(list(map(self._run, all_forms)), SAMPLES)
        Judged.count += 1
        name = f"{self.workload}.{Judged.count:02}.{identify(forms.text(stock.sizes))[0]}"[:80]
        (self.folder / name).mkdir()
        for form in all_forms:
            text = forms.text(form.sizes) if form.answer is None else forms.module(form)
            (self.folder / name / f"{form}.ttgir").write_text(text)
        line = {
            "name": name,
            "options": {"num_warps": stock.sizes.warps, "blocks": stock.sizes.blocks},
            "forms": {
                str(form): {"us": 1e3 * took, "blocks": form.sizes.blocks}
                for form, took in zip(all_forms, times, strict=True)
            },
            "stock": str(stock),
            "ranked": str(ranked),
            "tuned": str(tuned),
            "dropped": list(map(str, self._dropped)),
        }
        with open(self.folder / "timings.jsonl", "a") as file:
            print(json.dumps(line), file=file)
        return tuned


def run_one(name, folder, turns, deadline):
    def in_time(self, *arguments, key=tuner.Tuner.key):
        return key(self, *arguments) if time.time() < deadline else None

    Judged.workload, Judged.folder = name, folder
    tuner.Search, tuner.LEAST_BYTES, tuner.Tuner.key = Judged, LEAST_BYTES, in_time
    Autotuner._bench = turns.alone()(Autotuner._bench)
    try:
        with triton.install(on_error="raise", tune=True, cache=False):
            turns.for_all_timing()
            WORKLOADS[name]()()
    finally:
        print(f"{name}: {Judged.count} kernels, {deadline - time.time():.0f} s left", flush=True)
        turns.meet("done", name)


def report(folder):
    kernels = list(map(json.loads, (folder / "timings.jsonl").read_text().splitlines()))
    groups = {}
    for kernel in kernels:
        groups.setdefault(kernel["name"].partition(".")[0], []).append(kernel)
    print(f"{'':16}{'kernels':>8}{'ranked':>9}{'worst':>7}{'slower':>7}", end="")
    print(f"{'tuned':>9}{'worst':>7}{'slower':>7}")
    for name, group in (dict(sorted(groups.items())) | {"all": kernels}).items():
        print(f"{name:16}{len(group):8}", end="")
        for choice in ("ranked", "tuned"):
            speeds = [k["forms"][k["stock"]]["us"] / k["forms"][k[choice]]["us"] for k in group]
            slower = sum(speed < SLOWER for speed in speeds)
            print(f"{geometric_mean(speeds):8.3f}x{min(speeds):6.2f}x{slower:7}", end="")
        print()


def main(arguments, scratch):
    folder, turns = arguments.keep or Path(scratch, "kept"), Turns(scratch)
    folder.mkdir(exist_ok=True)
    command = [sys.executable, "-m", __spec__.name, "--keep", folder, "--child", scratch]
    command += ["--seconds", str(arguments.seconds)]
    names = arguments.workloads or arguments.group
    failed = turns.run_all({name: [*command, name] for name in names}, "done")
    report(folder)
    return failed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    which = parser.add_mutually_exclusive_group()
    which.add_argument("workloads", nargs="*", default=[])
    for flag, group, meaning in (
        ("--second-set", SECOND_HELD_OUT, "the other held-out models"),
        ("--libraries", HELD_OUT_LIBRARIES, "the held-out libraries"),
    ):
        which.add_argument(flag, action="store_const", dest="group", const=group, help=meaning)
    parser.set_defaults(group=HELD_OUT)
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    parser.add_argument("--seconds", type=float, default=3600, help="later kernels are left out")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.child:
        run_one(*given.workloads, given.keep, Turns(given.child), time.time() + given.seconds)
    else:
        with tempfile.TemporaryDirectory() as temporary:
            sys.exit(main(given, temporary))
