"""What the hook makes of a kernel, judged by a compiler and the simulator."""

import warnings
from typing import NamedTuple

import numpy as np

from tilesat.clients import LayoutConflict, NoAnswer, mosaic_tpu
from tilesat.clients.hook import TilesatWarning
from tilesat.clients.mosaic_tpu.libtpu.calls import rewriting
from tilesat.clients.mosaic_tpu.libtpu.compiler import REGISTERS
from tilesat.clients.mosaic_tpu.refusals import QUOTE_RULE
from tilesat.clients.mosaic_tpu.rescue import Rescue
from tilesat.clients.mosaic_tpu.simulator import simulate
from tilesat.encoders.mosaic_tpu.rescue.limits import ANY_OP, limit_of

GOOD = ("same bits", "rescued", "explained")


class Verdict(NamedTuple):
    outcome: str
    kind: str | None = None
    """Of the op that the compiler refuses first, if it refuses the kernel."""
    detail: str = ""


def lowered(case, chip, compiler=None, **options):
    """The hook, and each kernel as it was before the hook and as it entered the program."""
    before, after = [], []
    with (
        rewriting(lambda kernel: after.append(kernel) or kernel),
        mosaic_tpu.install(**{"on_error": "raise"} | options) as hook,
        rewriting(lambda kernel: before.append(kernel) or kernel),
    ):
        hook.compiler = compiler or hook.compiler
        case.lower(chip)
    return hook, list(zip(before, after, strict=True))


def run(case, schedule):
    return simulate(schedule.stages[REGISTERS], case.random_inputs(), case.outputs())


def bits(case, schedule):
    return [array.tobytes() for array in run(case, schedule)]


def is_exact(case, schedule):
    pairs = zip(run(case, schedule), case.expected(case.random_inputs()), strict=True)
    return all(np.all((got == want) | ((got != got) & (want != want))) for got, want in pairs)


def _is_explained(conflict, refused):
    """At the very line of the op that was refused, with a rule, a fix and the compiler's words."""
    here = [s for s in conflict.constraints if refused and s.location == refused.location]
    rules = {step.rule for step in here if step.location}
    return bool(conflict.fixes) and QUOTE_RULE in rules and len(rules) > 1


def _of_compiled(case, chip, compiler, stock, options):
    """The solver's own answer is judged too, since the hook may well have kept stock's."""
    hook, [(kernel, kept)] = lowered(case, chip, compiler, **options)
    for ours in (kept, kernel.with_module(hook.results[0].module)):
        schedule = compiler.compile(ours.call(), chip)
        if schedule.error:
            outcome = "broken" if ours is kept else "solve's answer refused"
            return Verdict(outcome, detail=schedule.error)
        if bits(case, schedule) != bits(case, stock):
            return Verdict("other bits")
    return Verdict("same bits")


def judge(case, chip, compiler, **options):
    [kernel] = case.kernels(chip)
    stock = compiler.compile(kernel.call(), chip)
    if stock.error is None:
        return _of_compiled(case, chip, compiler, stock, options)
    refused = Rescue(kernel, lambda trial: compiler.compile(trial.call(), chip)).trial(()).op
    kind = (limit_of(refused) or ANY_OP).name if refused else "abort"
    try:
        with warnings.catch_warnings(action="ignore", category=TilesatWarning):
            _, [(_, kept)] = lowered(case, chip, compiler, **options)
    except LayoutConflict as error:
        explained = _is_explained(error.result.conflict, refused)
        return Verdict("explained" if explained else "explained elsewhere", kind, str(error))
    except NoAnswer as error:
        return Verdict("unexplained", kind, str(error))
    ours = compiler.compile(kept.call(), chip)
    if ours.error:
        return Verdict("unexplained", kind, ours.error)
    return Verdict("rescued" if is_exact(case, ours) else "wrong numbers", kind)
