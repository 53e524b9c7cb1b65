"""Rules by op name. A vendor's own rule for an op replaces the shared one on its targets."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from ..graph import Op

if TYPE_CHECKING:
    from .model import Model

type Rule = Callable[[Op, "Model"], None]

_RULES: dict[tuple[str, str | None], Rule] = {}


def rule(*names: str, vendor: str | None = None) -> Callable[[Rule], Rule]:
    """A name such as `arith.*` stands for each op of a dialect that has no rule of its own."""

    def register(function: Rule) -> Rule:
        _RULES.update({(name, vendor): function for name in names})
        return function

    return register


def rule_for(name: str, vendor: str | None) -> Rule | None:
    for key in (name, f"{name.partition('.')[0]}.*"):
        if found := _RULES.get((key, vendor)) or _RULES.get((key, None)):
            return found
    return None
