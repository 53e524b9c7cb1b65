"""A command line without its secrets, for reports and messages."""

import os
import re
from collections.abc import Sequence

HIDDEN = "***"

_NAME = r"(?:token|password|passwd|secret|(?:api|access|secret)[-_]?key)"
_FLAG = re.compile(rf"-[\w-]*{_NAME}", re.I)
_SECRETS = (
    re.compile(r"(://)\S+(?=@)"),
    re.compile(rf"""({_NAME}=|(?<!\S)-[\w-]*{_NAME} +|bearer +)(?:"[^"]*"|'[^']*'|\S+)""", re.I),
)


def _within(word: str) -> str:
    if token := os.environ.get("TILESAT_TOKEN", "").strip():
        word = re.sub(rf"(?<![a-zA-Z0-9]){re.escape(token)}(?![a-zA-Z0-9])", HIDDEN, word)
    for secret in _SECRETS:
        word = secret.sub(rf"\1{HIDDEN}", word)
    return word


def redacted(command: Sequence[str]) -> list[str]:
    """Hides our token, what signs in to a URL, and the values of names such as `--hf-token`.
    A word may be a whole script, as after `sh -c`."""
    words = [os.fsencode(word).decode(errors="replace") for word in command]
    return [
        HIDDEN if _FLAG.fullmatch(before) else _within(word)
        for before, word in zip(["", *words], words, strict=False)
    ]
