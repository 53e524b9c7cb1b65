"""Pallas kernels written as NumPy, with no hints, beside XLA. Needs an H100 or H200.

    python -m benchmarks.mosaic_gpu_numpy [--alternatives N] [--drawn FIRST END] [NAME...]

Each moves about half a gigabyte, and is first compared with XLA's result. With N, that many of the
solver's answers are timed, which shows whether the cost model puts them in order. A name
may give a block's shape, as `softmax:100x7` does, and `--drawn` draws such names from seeds.
"""

import argparse
import json
import multiprocessing
import os
import tempfile
from statistics import geometric_mean, median
from unittest import mock

from .triton_field.turns import Turns
from .triton_gpu.timing import agreement

BYTES, REPEATS, PROCESSES = 1 << 29, 7, 14


def compiled(formula, blocks, number):
    """The kernel under the solver's answer of this rank, after that answer's cost."""
    from tilesat.clients import Client, mosaic_gpu

    solve = Client.solve

    def other_answer(*arguments, **options):
        result = solve(*arguments, **options)
        answer = result.alternatives[: number + 1][-1]
        return result.model_copy(update={"edits": answer.edits, "cost": answer.cost})

    options = {"alternatives": number + 1} if number else {}
    with (
        mock.patch.object(Client, "solve", other_answer if number else solve),
        mosaic_gpu.install(on_error="raise", **options) as hook,
    ):
        kernel = formula.kernel(blocks).lower(*formula.specs(blocks)).compile()
    return hook.results[-1].cost, kernel


def error_of(formula, blocks, reference, answers):
    arguments = formula.arguments(blocks)
    wanted = reference(*arguments)
    return max(formula.error(kernel(*arguments), wanted) for _, kernel in answers)


def microseconds(function, arguments):
    from jax.experimental.mosaic.gpu import profiler

    return 1e3 * median(
        profiler.Cupti(finalize=False).measure(function, iterations=REPEATS)(*arguments)[1]
    )


def work(names, count, turns, number):
    from testkit.kernels.mosaic_gpu.resized import named

    ready = {}
    try:
        for name in names:
            formula = named(name)
            blocks = BYTES // formula.block_bytes()
            reference = formula.reference(blocks).lower(*formula.specs(blocks)).compile()
            answers = [compiled(formula, blocks, n) for n in range(count)]
            ready[name] = blocks, reference, answers, error_of(formula, blocks, reference, answers)
    finally:
        turns.meet("compiled", number)
    try:
        for name, (blocks, reference, answers, error) in ready.items():
            with turns.alone():
                arguments = named(name).arguments(blocks)
                times = [microseconds(f, arguments) for f in (reference, *(k for _, k in answers))]
                del arguments
                line = [name, error, times[0], [cost for cost, _ in answers], times[1:]]
                with open(turns.folder / "times", "a") as file:
                    print(json.dumps(line), file=file)
    finally:
        turns.meet("timed", number)


class _Process(multiprocessing.get_context("spawn").Process):
    def poll(self):
        return self.exitcode


def report(rows):
    print(f"{'':40}{'error':>7}{'XLA':>9}{'ours':>9}{'speed':>8}")
    for name, error, xla, costs, times in rows:
        others = "".join(f"  {c}:{t:.0f}" for c, t in zip(costs, times, strict=True))
        figures = f"{error:7.2f}{xla:6.0f} us{times[0]:6.0f} us{xla / times[0]:7.2f}x"
        print(f"{name:40}{figures}{others * (len(costs) > 1)}")
    speeds = {name: xla / times[0] for name, _, xla, _, times in rows}
    mean, worst = geometric_mean(speeds.values()), min(speeds, key=speeds.get)
    print(
        f"geometric mean {mean:.2f}x of {len(speeds)}; the worst is {worst}, {speeds[worst]:.2f}x"
    )
    right, total = agreement([row[3:] for row in rows], 0.05)
    if total:
        print(f"{right / total:.0%} of {total} pairs 5% or more apart are in order")


def main(names, seeds, count):
    os.environ |= {"XLA_PYTHON_CLIENT_ALLOCATOR": "platform", "JAX_PLATFORMS": "cuda,cpu"}
    from testkit.kernels.mosaic_gpu.numpy_style import FORMULAS
    from testkit.kernels.mosaic_gpu.resized import drawn_name

    names = list(dict.fromkeys([*names, *map(drawn_name, seeds)]) or FORMULAS)
    with tempfile.TemporaryDirectory() as folder:
        turns, shares = Turns(folder), min(PROCESSES, len(names))
        jobs = {n: (names[n::shares], count, turns, n) for n in range(shares)}
        processes = {n: _Process(target=work, args=job) for n, job in jobs.items()}
        for process in processes.values():
            process.start()
        turns.gather("compiled", processes)
        turns.gather("timed", processes)
        for process in processes.values():
            process.join()
        rows = list(map(json.loads, (turns.folder / "times").read_text().splitlines()))
    report(sorted(rows, key=lambda row: names.index(row[0])))
    return len(rows) == len(names) and all(error <= 1 for _, error, *_ in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*")
    parser.add_argument("--alternatives", type=int, default=1)
    parser.add_argument("--drawn", type=int, nargs=2, default=(0, 0), metavar=("FIRST", "END"))
    given = parser.parse_args()
    raise SystemExit(not main(given.names, range(*given.drawn), given.alternatives))
