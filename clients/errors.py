"""The three ways in which a client ends without layouts."""

from ..encoders.errors import InputError
from ..service.schemas import Result
from .excerpts import Modules
from .render import render_conflict

__all__ = ["InputError", "LayoutConflict", "NoAnswer"]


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
