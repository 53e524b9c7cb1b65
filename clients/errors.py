"""The ways in which a client ends without layouts."""

from inspect import currentframe
from traceback import walk_stack
from types import FrameType

from ..encoders.errors import InputError
from ..service.errors import Unauthorized
from ..service.schemas import Result
from .excerpts import Modules
from .render import render_conflict

__all__ = ["InputError", "LayoutConflict", "NoAnswer", "Unauthorized"]


class NoAnswer(RuntimeError):
    """The server could not be reached, or the solve ran out of time or memory."""


class LayoutConflict(ValueError):
    """No legal layouts exist. The message says why, and `result` has it as data."""

    def __init__(
        self, result: Result, link: str | None = None, modules: Modules | None = None
    ) -> None:
        super().__init__(result, link, modules)
        self.result, self.link, self._modules = result, link, modules

    def __str__(self) -> str:
        text = render_conflict(self.result, self._modules)
        return f"{text}\ndetails: {self.link}" if self.link else text


def _is_running(frame: FrameType) -> bool:
    return frame in dict(walk_stack(currentframe()))


def drop_frames(error: BaseException) -> None:
    """For an error that goes no further. Its traceback holds every caller's frame, and so the
    program's tensors, which a cycle through it would keep until Python's next full collection.
    An earlier error that a caller is still handling may be the program's, and stays whole."""
    error.__traceback__ = None
    for earlier in (error.__cause__, error.__context__):
        if earlier and (trace := earlier.__traceback__) and not _is_running(trace.tb_frame):
            drop_frames(earlier)
