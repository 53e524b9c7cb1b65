"""Legal answers other than the best, to try the whole search space on the real compiler."""

import random

from tilesat.encoders.mosaic_tpu import encoder
from tilesat.encoders.mosaic_tpu.targets import Work
from tilesat.encoders.prices import repriced
from tilesat.solver.budget import Budget
from tilesat.solver.problem import Origin, relation
from tilesat.solver.search import optimize

_ANY_PRICES = (10, 25, 50, 100, 200)


def _is(layout, wanted):
    return layout == wanted


def sample_answers(encoding, count, seed=0):
    """Up to `count`, each the best under random prices once a few layouts are drawn by lot."""
    rng, domains = random.Random(seed), encoding.problem.domains
    open_variables = [v for v, candidates in enumerate(domains) if len(candidates) > 1]
    found = {}
    for _ in range(4 * count if open_variables else 0):
        problem = repriced(encoding.problem, Work(*rng.choices(_ANY_PRICES, k=len(Work()))))
        for variable in rng.choices(open_variables, k=rng.randint(1, 2)):
            drawn = relation(_is, rng.choice(domains[variable].values))
            problem.require((variable,), drawn, Origin("sample", "drawn by lot", 0))
        answer = optimize.solve(problem, Budget(rlimit=100_000)).assignment
        if answer is not None and answer != encoding.baseline:
            found[tuple(answer)] = answer
        if len(found) == count:
            break
    return list(found.values())


def module_with(source, encoding, answer):
    module = encoder.parse(source, "<module>", encoding.target)
    module.apply(encoding.edits(answer))
    return module.text()
