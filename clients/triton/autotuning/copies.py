"""Copies of a launch's arrays, so that trying a form never touches the program's memory."""

import copy
from collections.abc import Callable, Collection, Sequence
from typing import Any

type Run = Callable[[Sequence[Any]], object]
"""Launches one form with these arguments."""


def is_wrapper(argument: Any) -> bool:
    """A tensor descriptor, or a tensor under another type."""
    return hasattr(argument, "base") and hasattr(argument.base, "data_ptr")


def arrays_of(arguments: Sequence[Any]) -> list[Any]:
    """Triton nests arguments only in tuples. A pytree is too slow to walk at every launch."""
    found = []
    for argument in arguments:
        if isinstance(argument, tuple):
            found += arrays_of(argument)
        elif is_wrapper(argument):
            found += arrays_of([argument.base])
        elif hasattr(argument, "data_ptr"):
            found.append(argument)
    return found


class Copies:
    """Of any arrays that have `clone` and `copy_`, which is all that `triton.autotune` asks of one.
    Such arrays cannot be compared, as a Sandbox's can."""

    def __init__(self, arguments: Sequence[Any]) -> None:
        distinct = {self._place(array): array for array in arrays_of(arguments)}
        self._before = {place: self._memory(array).clone() for place, array in distinct.items()}
        self._live = {place: data.clone() for place, data in self._before.items()}
        self._written: Collection[int] = self._live.keys()
        self.arguments = [self._copied(argument) for argument in arguments]

    def _place(self, array: Any) -> int:
        """Arrays with one place share their copy."""
        return id(array)

    def _memory(self, array: Any) -> Any:
        return array

    def _view(self, array: Any, memory: Any) -> Any:
        """What `array` would be, in a copy of its memory."""
        return memory

    def _copied(self, argument: Any) -> Any:
        if isinstance(argument, tuple):
            return getattr(argument, "_make", tuple)(map(self._copied, argument))
        if is_wrapper(argument):
            wrapper = copy.copy(argument)
            wrapper.base = self._copied(argument.base)
            return wrapper
        if hasattr(argument, "data_ptr"):
            return self._view(argument, self._live[self._place(argument)])
        return argument

    def _restore(self, places: Collection[int]) -> None:
        for place in places:
            self._live[place].copy_(self._before[place])

    def launch(self, run: Run) -> None:
        """On the program's values: what a kernel updates, such as a count, must not run away."""
        self._restore(self._written)
        run(self.arguments)

    def learn(self, trusted: Run) -> None:
        """What a right form computes."""

    def agrees(self, run: Run) -> bool:
        """Whether nothing shows that it computes something else."""
        return True
