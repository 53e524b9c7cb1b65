"""MLIR's text apart from its strings, which hold whatever a kernel prints, and any path."""

import re
from collections.abc import Callable
from functools import lru_cache

STRING_OR_COMMENT = re.compile(r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?|//[^\n]*')
_NAME_OR_ANY = re.compile(rf'(?<!\()("[\w.$-]++"(?=\(| =))|{STRING_OR_COMMENT.pattern}')
_HIDDEN = re.compile(r'"\0(\d+)"')


@lru_cache(1)
def code_of(text: str) -> str:
    """With no comments, and no strings but the quoted names of ops and attributes.

    >>> code_of('"tt.print"() {prefix = "#ttg. \\\\" //"} // tt.func')
    '"tt.print"() {prefix = } '
    """
    return _NAME_OR_ANY.sub(r"\1", text)


def rewritten(text: str, rewrite: Callable[[str], str]) -> str:
    """`rewrite` sees only `code_of` the text, and an opaque string in place of all else."""
    hidden: list[str] = []

    def hide(found: re.Match[str]) -> str:
        if found[1] or found[0].startswith("//"):
            return found[1] or ""
        hidden.append(found[0])
        return f'"\0{len(hidden) - 1}"'

    return _HIDDEN.sub(lambda found: hidden[int(found[1])], rewrite(_NAME_OR_ANY.sub(hide, text)))
