"""Judges generated Triton and Gluon kernels by numpy: under stock, the hook, and `bitwise=True`.

They run on the emulator, or with --gpu on a GPU. Exits with 1 if any count in capitals is not zero.
"""

import argparse
import json
import multiprocessing
import os
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import FIRST_COMPLETED, wait
from itertools import islice
from pathlib import Path
from statistics import geometric_mean

import pebble
import triton

from testkit.harness import cuda_launcher
from testkit.harness.triton_modes import MODES
from testkit.harness.triton_verdicts import Trial, Verdict
from testkit.kernels.triton.indexed import indexed, serving

MOST_SECONDS = 120
"""For one kernel."""
_LISTED = 25
"""Seeds of each kind in what is printed. The JSON has all."""


def judge(seed, options, folder, lost):
    """A kernel's record. `lost` has verdicts for the modes that ended an earlier process."""
    # Triton's C++ writes its errors there, whole modules and all. --show lets them through.
    with open(os.devnull, "w") as sink:
        os.dup2(sink.fileno(), sys.__stderr__.fileno())
    trial, verdicts = Trial(options.family(seed), options.capability, options.gpu), {}
    for mode in trial.modes:
        (folder / str(seed)).write_text(mode)
        verdicts[mode] = lost.get(mode) or trial.verdict(mode)
    return {"gluon": trial.program.gluon} | {m: found._asdict() for m, found in verdicts.items()}


def sweep(options, folder, context):
    """Yields each seed with its record. No kernel starts after the time limit."""
    seeds, running = iter(range(options.first, options.first + options.count)), {}
    deadline = time.monotonic() + options.seconds
    with pebble.ProcessPool(options.jobs, context=context) as pool:

        def start(seed, lost):
            running[pool.schedule(judge, [seed, options, folder, lost], {}, MOST_SECONDS)] = (
                seed,
                lost,
            )

        while True:
            if time.monotonic() < deadline:
                for seed in islice(seeds, max(2 * options.jobs - len(running), 0)):
                    start(seed, {})
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                (seed, lost), error = running.pop(future), future.exception()
                ended = isinstance(error, pebble.ProcessExpired | TimeoutError)
                note = folder / str(seed)
                if ended and note.exists() and (mode := note.read_text()) not in lost:
                    start(seed, lost | {mode: Verdict("failed", f"the process ends: {error!r}")})
                else:
                    yield seed, {"error": repr(error)} if error else future.result()


def _fault(mode, ours, stock, gluon):
    """Stock rejects much of Gluon that leaves layouts open, and the hook may refuse Gluon."""
    beside = f"where stock {'fails' if stock == 'failed' else f'is {stock}'}"
    allowed = gluon if ours == "refused" else ours == stock == "failed"
    subject = f"{mode} {ours}" + " in Gluon" * (gluon and ours == "refused")
    return f"{subject if allowed else subject.upper()}, {beside}"


def findings(record):
    """The counts to which a kernel adds."""
    if "error" in record:
        yield "NOT JUDGED"
        return
    stock = record["stock"]["outcome"]
    yield "Gluon kernels" if record["gluon"] else "Triton kernels"
    yield f"stock {stock}"
    for mode in ("hook", "bitwise"):
        if not (ours := record.get(mode)):
            continue
        if ours["outcome"] == "right":
            yield f"{mode} right"
        else:
            yield _fault(mode, ours["outcome"], stock, record["gluon"])
        if ours["changed"]:
            yield f"{mode} changed"
        if ours["outcome"] == stock == "right" and not ours["has_stocks_bits"]:
            if mode == "hook":
                yield "hook has other bits"
            elif ours["mended"]:
                yield "bitwise mends a value that is wrong within the tolerance"
            else:
                yield "BITWISE LACKS stock's bits"


def narrow_sums(records):
    """The hook's error in 16-bit sums as a multiple of stock's, where both are right."""
    pairs = {
        seed: (record["hook"]["error"], record["stock"]["error"])
        for seed, record in records.items()
        if "error" not in record
        and record["hook"]["outcome"] == record["stock"]["outcome"] == "right"
    }
    ratios = {seed: ours / stock for seed, (ours, stock) in pairs.items() if ours and stock}
    changed = {seed: ratio for seed, ratio in ratios.items() if ratio != 1}
    worst = sorted(changed.items(), key=lambda item: -item[1])[:5]
    return {
        "kernels": len(ratios),
        "changed": len(changed),
        "geometric mean of those": round(geometric_mean(changed.values() or [1]), 3),
        "worst": {seed: round(ratio, 2) for seed, ratio in worst},
    }


def report(records, options, seconds):
    seeds = defaultdict(list)
    for seed, record in sorted(records.items()):
        for finding in findings(record):
            seeds[finding].append(seed)
    where = f"{'a GPU' if options.gpu else 'the emulator'}, sm_{options.capability}"
    print(f"Triton {triton.__version__} on {where}: {len(records)} kernels in {seconds:.0f} s")
    for finding, its in sorted(seeds.items(), key=lambda item: item[0].lower()):
        plain = (
            finding.endswith(("kernels", "changed", "other bits")) or finding.split()[1] == "right"
        )
        listed = "" if plain else f": {' '.join(map(str, its[:_LISTED]))}"
        print(f"{len(its):6} {finding}{listed}")
    print(f"error of 16-bit sums beside stock's: {(sums := narrow_sums(records))}")
    if options.json:
        run = {"triton": triton.__version__, "on": where, "seconds": seconds, "16-bit sums": sums}
        counts = {finding: len(its) for finding, its in seeds.items()}
        whole = run | {"counts": counts, "seeds": seeds, "kernels": records}
        options.json.write_text(json.dumps(whole))
    return any(finding.split()[0].isupper() for finding in seeds)


def show(options):
    program = options.family(options.show)
    print(program.source("kernel"))
    pointers = ", ".join(f"p{n}: *{kind}" for n, kind in enumerate(program.types))
    launch = f"{program.warps} warps" + f", {program.stages} stages" * bool(program.stages)
    print(f"# {'Gluon' if program.gluon else 'Triton'}, {launch}, {program.scalars}")
    print(f"# {pointers}; tolerances {program.tolerances}", flush=True)
    trial = Trial(program, options.capability, options.gpu)
    if options.ir:
        print(getattr(trial.compilations.compile(options.ir[0]), options.ir[1]))
    for mode in trial.modes:
        print(f"# {mode}: {trial.verdict(mode)}", flush=True)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=float("inf"), help="a time limit")
    family = {"dest": "family", "const": serving, "default": indexed}
    meaning = "draw quantised matmuls and paged attention"
    parser.add_argument("--serving", action="store_const", **family, help=meaning)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--capability", type=int, default=90, help="for the emulator: 80 or 90")
    parser.add_argument("--json", type=Path, help="where to write every verdict")
    parser.add_argument(
        "--show", type=int, metavar="SEED", help="print one kernel and its verdicts"
    )
    stages = f"with --show: one of {', '.join(MODES)}, and ttgir or ptx"
    parser.add_argument("--ir", nargs=2, metavar=("MODE", "STAGE"), help=stages)
    options = parser.parse_args(arguments)
    if options.gpu:
        options.capability = cuda_launcher.capability()
    if options.show is not None:
        return show(options)
    start, context = time.monotonic(), multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["testkit.harness.triton_verdicts", "jaxlib.mlir.ir", "z3"])
    with tempfile.TemporaryDirectory() as folder:
        records = dict(sweep(options, Path(folder), context))
    return report(records, options, time.monotonic() - start)


if __name__ == "__main__":
    sys.exit(main())
