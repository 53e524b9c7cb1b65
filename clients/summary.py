"""A run's report in a few lines, for the end of `tilesat run`."""

from collections import Counter
from collections.abc import Sequence

from ..service.reports import RunReport

_MOST_REASONS = 3


def summary(run: RunReport, unhooked: Sequence[str] = ()) -> str:
    """`unhooked` has the command lines of processes that had a compiler and no hook."""
    lines = _of_kernels(run) + [f"ran unhooked: {line}" for line in unhooked[:_MOST_REASONS]]
    if unhooked:
        lines.append(
            "a Python is hooked through the start of PYTHONPATH: add to that only at its end, "
            "as in PYTHONPATH=$PYTHONPATH:., and pass none of -I, -E and -S"
        )
    return "\n".join(f"tilesat: {line}" for line in lines)


def _of_kernels(run: RunReport) -> list[str]:
    counts, kernels = run.counts, run.kernels
    if not kernels:
        return ["no kernel was compiled under the hooks"]
    told = [o for o in counts if counts[o] or o in ("changed", "kept", "fallen_back")]
    outcomes = ", ".join(f"{counts[outcome]} {outcome.replace('_', ' ')}" for outcome in told)
    lines = [f"{len(kernels)} kernel{'s' * (len(kernels) > 1)}: {outcomes}"]
    if run.measured_gain:
        tuned = sum(kernel.measured_gain is not None for kernel in kernels)
        lines.append(f"measured: {run.measured_gain:.2f}x stock's speed over the {tuned} tuned")
    elif run.predicted_gain:
        lines.append(f"predicted: {run.predicted_gain:.2f}x stock's speed over those changed")
    if configs := [c for k in kernels if not k.configs_earlier for c in k.configs]:
        timed = sum(config.milliseconds is not None for config in configs)
        lines.append(f"autotuning: timed {timed} of {len(configs)} configs")
    troubled = [k for k in kernels if k.outcome in ("fallen_back", "passed_by", "failed")]
    reasons = Counter((k.outcome, (k.reason or "").partition("\n")[0][:200]) for k in troubled)
    for (outcome, reason), count in reasons.most_common(_MOST_REASONS):
        lines.append(f"{count} {outcome.replace('_', ' ')}: {reason}")
    return lines
