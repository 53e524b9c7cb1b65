"""Words a refusal that may only mean that another release of JAX wrote the text."""

import re
from importlib.metadata import version

from ..errors import InputError


def with_likely_cause(error: InputError, source: str, dialect: str, portable: str) -> InputError:
    """If an op of `dialect` is at fault, advises the `portable` form, which any jaxlib reads."""
    line = error.location.line if error.code == "parse_error" and error.location else 0
    at_fault = [error.detail, *source.split("\n")[line - 1 : line]]
    if not any(re.search(rf"(^'?|\s){dialect}\.", text) for text in at_fault):
        return error
    detail = (
        f"{error.detail}. If another JAX wrote this, jaxlib {version('jaxlib')} cannot read it: "
        f"solve it beside that JAX, or send {portable}"
    )
    return InputError(error.code, detail, error.location)
