"""The three ways in which a client ends without layouts."""

from ..encoders.errors import InputError
from ..service.schemas import Result
from .render import render_conflict

__all__ = ["InputError", "LayoutConflict", "NoAnswer"]


class NoAnswer(RuntimeError):
    """The server could not be reached, or the solve ran out of time or memory."""


class LayoutConflict(ValueError):
    """No legal layouts exist. The message says why, and `result` has it as data."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return render_conflict(self.result)
