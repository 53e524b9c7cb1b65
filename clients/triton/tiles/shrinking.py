"""Which of a config's sizes to lower so that it fits. The smaller ones are lowered, never run."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from .binding import Specialisation
from .pool import Pool
from .race import Trial
from .sources import FrontEnd
from .tasks import look_at

_MOST_STEPS = 6
_STAGES = "num_stages"

type _Sizes = dict[str, int]


def _smaller(sizes: _Sizes) -> Iterator[_Sizes]:
    for name, size in sizes.items():
        if size > 1:
            yield sizes | {name: size - 1 if name == _STAGES else size // 2}


def _resized(kernel: Specialisation, sizes: _Sizes) -> Specialisation:
    source, names = copy.copy(kernel.source), kernel.source.fn.arg_names
    blocks: dict[Any, int] = {(names.index(n),): size for n, size in sizes.items() if n in names}
    source.constants = source.constants | blocks
    return Specialisation(source, kernel.target, replace(kernel.options, num_stages=sizes[_STAGES]))


def advice(trial: Trial, front_end: FrontEnd, pool: Pool) -> str | None:
    """Each step takes the change that saves most. All single changes that suffice are named."""
    if not (trial.forecast and trial.forecast.overflow):
        return None
    kernel = trial.bound.kernel
    constants = {name for name, kind in kernel.source.signature.items() if kind == "constexpr"}
    own = {n: v for n, v in trial.config.kwargs.items() if n in constants and type(v) is int}
    sizes = own = own | {_STAGES: kernel.options.num_stages}

    def told(other: _Sizes, shared: int) -> str:
        changes = [f"{n} from {own[n]} to {size}" for n, size in other.items() if size != own[n]]
        return f"{' and '.join(changes)} ({shared:,} bytes)"

    for _ in range(_MOST_STEPS):
        looks = []
        for other in _smaller(sizes):
            with suppress(Exception):  # A dot has a least size.
                source = front_end.source(*_resized(kernel, other))
                looks.append((other, pool.submit(look_at, source, None, trial.launch)))
        found = [(other, look.result()[1]) for other, look in looks if not look.exception()]
        if fitting := [told(other, each.shared) for other, each in found if not each.overflow]:
            return f"lower {', or '.join(fitting)}"
        if not found:
            break
        sizes = min(found, key=lambda pair: pair[1].shared)[0]
    return None
