"""Scheduled bundles with the hook, beside stock's. Static output of libtpu: nothing runs on a TPU.

`solve` is the cost model's first answer, unverified; `hook` is the shortest of stock and our
alternatives. With no flags: the 14 kernels and the ten ordinary ones, for v5e.
"""

import argparse
from statistics import geometric_mean

from testkit.kernels.mosaic_tpu import KERNELS, ORDINARY, shipped
from testkit.kernels.mosaic_tpu.environment import PYTHON
from testkit.kernels.mosaic_tpu.generated import generated
from tilesat.clients import mosaic_tpu
from tilesat.clients.mosaic_tpu.libtpu.calls import rewriting
from tilesat.encoders.mosaic_tpu.targets import CHIPS

GROUPS = {
    "kernels": KERNELS,
    "ordinary": ORDINARY,
    "shipped": shipped.CASES,
    "generated": {f"seed_{seed}": generated(seed) for seed in range(100, 120)},
}


def measure(hook, case, chip):
    """(module, bundles for stock, for the first answer, and with the hook) for each module."""
    kernels = []
    hook.results.clear()
    hook.decisions.clear()
    with rewriting(lambda kernel: kernels.append(kernel) or kernel):
        case.lower(chip)
    for kernel, result, decision in zip(kernels, hook.results, hook.decisions, strict=True):
        stock = decision.stock_bundles or hook.compiler.compile(kernel.call(), chip).bundles
        first = stock if result.alternatives[0].stock else decision.tried[0]
        yield kernel.name, stock, first, decision.bundles or stock


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chips", nargs="+", default=["v5e"], choices=CHIPS)
    parser.add_argument("--groups", nargs="+", default=["kernels", "ordinary"], choices=GROUPS)
    parser.add_argument("--all", action="store_true", help="all 39 modules, for v5e, v6e and v7x")
    arguments = parser.parse_args()
    if arguments.all:
        arguments.chips, arguments.groups = ["v5e", "v6e", "v7x"], list(GROUPS)[:3]
    with mosaic_tpu.install(on_error="raise", python=PYTHON, cache=False) as hook:
        for chip in arguments.chips:
            for group in arguments.groups:
                print(f"\n{f'{group} for {chip}':52}stock  solve   hook")
                rows = []
                for name, case in GROUPS[group].items():
                    for module, *bundles in measure(hook, case, chip):
                        label = f"{name}: {module}" if group == "shipped" else name
                        print(f"  {label:48.48}", *(f"{n:6}" for n in bundles), flush=True)
                        rows.append(bundles)
                means = [geometric_mean(row[0] / row[n] for row in rows) for n in (1, 2)]
                print(f"  {'geometric mean, stock / ours':55}", *(f"{m:5.3f}x" for m in means))


if __name__ == "__main__":
    main()
