"""Choosing between a kernel as it is written and as rewritten to load each address once.

Each is lowered by the user's Triton and solved, so the rewrite is judged with its own layouts.
"""

from ...service.schemas import Choice, Result

LEAST_GAIN = 1.1
"""By the two answers' costs. They are of different modules, which the ranker cannot compare."""


def may_pay(written: Result) -> bool:
    return bool(written.stats.get("repeats_addresses"))


def _is_as_safe(once: Result, written: Result) -> bool:
    """Whether it relies no more on what is not proved. Only a module that is right says."""
    if "trusted" not in once.stats or any(w.code == "does_not_fit" for w in once.warnings):
        return False
    before = written.stats["trusted"]
    return all(bits <= before.get(kind, 0) for kind, bits in once.stats["trusted"].items())


def _gain(once: Result, written: Result) -> float:
    before, after = (
        (result.cost or 1) + result.stats["waiting_cost"] for result in (written, once)
    )
    return float(before / after)


def preferred(written: Result, once: Result) -> Result | None:
    """`once` as an answer for the written kernel, if it is clearly the better."""
    if not (written.choice and once.choice and _is_as_safe(once, written)):
        return None
    # A loop that waited for no load must not begin to: no cost says how long it would.
    if once.stats["waiting_cost"] and not written.stats["waiting_cost"]:
        return None
    if (gain := _gain(once, written)) < LEAST_GAIN:
        return None
    speedup = round(written.choice.speedup * gain, 3)
    choice = Choice(
        stock=False,
        reason="faster",
        message=f"loads each address once, and is predicted to be {speedup:.2f}x as fast as stock",
        speedup=speedup,
        cheapest_cost=once.choice.cheapest_cost,
    )
    fields = {"baseline_cost": written.baseline_cost, "choice": choice, "edits": None}
    return once.model_copy(update=fields | {"warnings": written.warnings})


def merged(written: Result, once: Result, count: int) -> Result:
    """With `count` alternatives to time: stock's, the first of each form, and the likeliest."""
    if not (written.choice and once.choice and _is_as_safe(once, written)):
        return written
    scale = written.choice.speedup * _gain(once, written) / once.choice.speedup
    changes = {"stock": False, "edits": None}
    others = [
        answer.model_copy(update=changes | {"speedup": round(scale * (answer.speedup or 1), 3)})
        for answer in once.alternatives
    ]
    answers, firsts = [*written.alternatives, *others], (0, len(written.alternatives))
    ranks = [(a.stock, n in firsts, a.speedup or 0) for n, a in enumerate(answers)]
    kept = sorted(range(len(answers)), key=ranks.__getitem__, reverse=True)[:count]
    return written.model_copy(update={"alternatives": [answers[n] for n in sorted(kept)]})
