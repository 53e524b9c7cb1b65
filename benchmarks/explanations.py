"""Times the explanation of each kernel that has no layouts, beside stock's failure on it.

"First" is a worker's first sight of the kernel, in a process that has solved one unrelated kernel.
"Again" is the same process's second solve, with no result cache. Figures are CPU seconds, and
include proving the conflict, shrinking the core, and solving the kernel with each fix.

With --corruptions N it instead damages stock's answers N times, and holds `check` against JAX's
lowering. It exits with status 1 if `check` accepted a module that the lowering rejects.
"""

import argparse
import contextlib
import multiprocessing
import sys
import time
from collections import Counter

from tilesat.service import engine
from tilesat.service.schemas import Request


def explained(warm_up, text):
    """Runs in a fresh process, which loads what a worker preloads."""
    import z3  # noqa: F401

    engine.solve(Request(module=warm_up))
    seconds = []
    for _ in range(2):
        start = time.process_time()
        result = engine.solve(Request(module=text))
        seconds.append(time.process_time() - start)
    return result, *seconds


def explanations():
    from testkit.kernels.mosaic_gpu import names_in
    from testkit.kernels.mosaic_gpu.lowering import module_of, stock_answer

    print(f"{'':28}{'status':>8}{'steps':>7}{'fixes':>7}{'first s':>9}{'again s':>9}{'stock s':>9}")
    warm_up = module_of("axpy")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in names_in("unsat"):
            text = module_of(name)
            result, first, again = pool.apply(explained, (warm_up, text))
            start = time.process_time()
            with contextlib.suppress(ValueError):
                stock_answer(text)
            stock, conflict = time.process_time() - start, result.conflict
            steps, fixes = (len(conflict.constraints), len(conflict.fixes)) if conflict else (0, 0)
            print(
                f"{name:28}{result.status:>8}{steps:7}{fixes:7}{first:9.2f}{again:9.3f}{stock:9.3f}"
            )


def corruptions(count, first_seed):
    from testkit.inputs.corruption import verdicts
    from testkit.kernels.mosaic_gpu import CASES, names_in
    from testkit.kernels.mosaic_gpu.lowering import module_of, stock_answer

    names, outcomes = names_in("realistic", "hinted"), Counter()
    for position, name in enumerate(names):
        arch = CASES[name].arch
        answer = stock_answer(module_of(name), arch)
        for seed in range(first_seed + position, first_seed + count, len(names)):
            accepted, complaint, change = verdicts(answer, arch, seed)
            outcomes[accepted, complaint is None] += 1
            if accepted and complaint:
                print(f"MISSED {name}, seed {seed}: {change}\n  {complaint[:300]}", flush=True)
    print(f"{'':16}{'JAX lowers':>12}{'JAX rejects':>13}")
    for accepted, label in ((True, "check accepts"), (False, "check rejects")):
        print(f"{label:16}{outcomes[accepted, True]:12}{outcomes[accepted, False]:13}")
    return bool(outcomes[True, False])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corruptions", type=int, metavar="N")
    parser.add_argument("--seed", type=int, default=0, help="of the first corruption")
    arguments = parser.parse_args()
    if arguments.corruptions:
        sys.exit(corruptions(arguments.corruptions, arguments.seed))
    explanations()
