"""Times each verb at a usual size and at ten times that, through each way of asking.

    python -m benchmarks.scaling [WORD...]      only the rows that have all of these words

Each figure is from a new process that has answered one tiny question of the same kind. Times are
CPU seconds, of the server and its workers too, and the command line's include its start. Memory
is how far the question raises the peak. `testkit/inputs/large_modules.py` describes the shapes.

Triton's own passes take minutes on 2,000 steps. They make its wide modules, and its hook's time
includes them, so those rows have a tenth of the steps.
"""

import argparse
import os
import sys

from .meter import in_child, measured
from .questions import CONFLICTS, Subject, fields_of
from .routes import ROUTES

FACTOR, MOST_GROWTH = 10, 15
TINY = 6
LEAST_MEBIBYTES = 4
"""A peak that rises by less is hidden by memory that was free already."""

SHAPES = {
    "mosaic_gpu": ("long", "wide", "conflicts", "far"),
    "mosaic_tpu": ("long", "wide", "conflicts"),
    "triton": ("long", "wide", "pairs", "conflicts"),
}


def rows():
    """A command or a server adds the same to every shape, so two stand for all."""
    for route in ROUTES:
        for compiler, shapes in SHAPES.items():
            verbs = ["solve", "check", "why", "hints"][: 4 if compiler == "mosaic_gpu" else 3]
            for shape in shapes if route in ("client", "hook") else ("long", "conflicts"):
                for verb in verbs[:1] if route == "hook" or shape in CONFLICTS else verbs:
                    yield route, compiler, shape, verb
        if route != "hook":
            yield route, "algebra", "operations", "layout"
            yield route, "algebra", "accesses", "swizzle"


def _read(route, timeout_s, tiny, question):
    with ROUTES[route](timeout_s) as ready:
        ready(*tiny)()
        return measured(ready(*question))


def reading(row, size, timeout_s):
    route, compiler, shape, verb = row
    if compiler == "triton" and shape != "conflicts" and (route == "hook" or shape == "wide"):
        size //= FACTOR
    subjects = Subject(compiler, shape, TINY), Subject(compiler, shape, size)
    questions = [(verb, subject, fields_of(verb, subject)) for subject in subjects]
    return in_child(_read, route, timeout_s, *questions)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("words", nargs="*", metavar="WORD", help="such as hook, triton, wide, why")
    parser.add_argument("--size", type=int, default=200, help="the steps of a usual module")
    parser.add_argument("--timeout", type=float, default=30, help="the limit of each request")
    asked = parser.parse_args()
    chosen = [row for row in rows() if set(asked.words) <= set(row)]
    if not chosen:
        parser.error("no row has all of those words")
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"  # Each new process of JAX's would name its devices.
    print(f"{'':38}{'seconds':>8}{'at 10x':>8}{'ratio':>7}{'MiB':>7}{'at 10x':>8}{'ratio':>7}")
    misses = 0
    for row in chosen:
        usual, large = (reading(row, n, asked.timeout) for n in (asked.size, FACTOR * asked.size))
        time = large.seconds / usual.seconds
        memory = max(large.mebibytes, LEAST_MEBIBYTES) / max(usual.mebibytes, LEAST_MEBIBYTES)
        is_excused = large.outcome.endswith("limit") and not large.outcome.startswith("unknown")
        is_miss = large.outcome.startswith("unknown") or max(time, memory) > MOST_GROWTH
        misses += (is_miss := is_miss and not is_excused)
        print(
            "{:7}{:12}{:11}{:8}".format(*row)
            + f"{usual.seconds:8.3f}{large.seconds:8.3f}{time:7.1f}"
            + f"{usual.mebibytes:7.0f}{large.mebibytes:8.0f}{memory:7.1f}  "
            + "; ".join(dict.fromkeys([usual.outcome, large.outcome]))
            + "  MISS" * is_miss,
            flush=True,
        )
    print(f"{misses} of {len(chosen)} grow over {MOST_GROWTH} times, or have no answer in time")
    sys.exit(bool(misses))


if __name__ == "__main__":
    main()
