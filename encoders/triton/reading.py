"""Any Triton file as generic TTGIR: as the hook sends it, or as it lies in Triton's cache."""

import json
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib.util import find_spec

from ...solver.budget import seconds_left
from ..dialects import is_ttgir
from ..errors import InputError, Location
from ..ir.graph import Graph, Op
from ..ir.strings import code_of
from .bridge import READER, RELEASE, inline_aliases
from .convert import PARSED
from .releases import RELEASES, Release, installed_version, lowering_setup, nearest
from .targets import Target
from .vendors import find_target

_LEAST_SECONDS, _MOST_SECONDS = 5, 120
"""For Triton's own process. An ordinary module is read within the first, whatever the limit."""
_LOWERING_OPTIONS = {"num_warps": (1, 2, 4, 8, 16, 32), "num_stages": range(1, 17)}
_DIAGNOSTIC = re.compile(
    r'^(?:loc\(.*?"([^"]*)"|([^\s:][^:\n]*)):(\d+):(\d+)\)*: error: (.*)', re.M
)
_OWN_FILE = re.compile(r'"/proc/self/fd/\d+"(?=:\d|\Z)')
_CRASH = re.compile(r"(?:error|ERROR|Assertion|Error):? (.*)")
_OTHER_RELEASE = "if another release wrote the file, solve it beside that one"


def split_target(name: str) -> tuple[Target, dict[str, int]]:
    """TTIR says nothing of its launch, so a target may: `sm_90a,num_warps=8,num_stages=2`."""
    chip, *settings = name.split(",")
    options = {}
    for setting in settings:
        key, _, value = (part.strip() for part in setting.partition("="))
        if value not in map(str, _LOWERING_OPTIONS.get(key, ())):
            detail = (
                f"cannot read {setting!r}: write a target as in sm_90a,num_warps=8,num_stages=2"
            )
            raise InputError("unknown_target", detail)
        options[key] = int(value)
    return find_target(chip), options


def release_of(graph: Graph) -> Release:
    """The Triton that the module is for, or else the one that read it or is installed here."""
    attributes = graph.ops[0].attributes
    return nearest(attributes.get(RELEASE) or attributes.get(READER) or installed_version())


@contextmanager
def understood(current: Callable[[], Op]) -> Iterator[None]:
    """No verifier has seen the ops of a module in generic form. `current` is the one to blame."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, ValueError, TypeError, StopIteration) as error:
        detail = f"tilesat cannot read this `{current().name}`: {type(error).__name__}: {error}"
        raise InputError("invalid_module", detail, current().location) from error


def generic_ttgir(text: str, name: str, target: str | None, lowering: bool = True) -> str:
    """Without `lowering`, TTIR stays TTIR."""
    code = code_of(text)
    if re.search(r"[#\"\s]triton_(nvidia_)?gpu\.\w", code):
        detail = (
            "this is the `triton_gpu` dialect, which Triton 3.1 and older wrote and later ones "
            f"call `ttg`: compile the kernel again with Triton {RELEASES[0].name} or newer"
        )
        raise InputError("unknown_dialect", detail)
    lowered = is_ttgir(text)
    if not lowered and target is None:
        raise InputError("missing_target", "TTIR names no target: give one, such as sm_90a")
    target = target if lowering and not lowered else None
    if target is None and '"tt.func"' in code:
        return inline_aliases(text)
    if find_spec("triton") is None:
        raise InputError(
            "missing_extra",
            f"only Triton can read {'TTGIR in custom form' if lowered else 'TTIR'}: "
            "run `pip install 'tilesat[triton]'`",
        )
    return inline_aliases(_converted(text, name, target))


def _converted(text: str, name: str, target: str | None) -> str:
    return _converted_under(lowering_setup(), text, name, target)


@lru_cache(4)
def _converted_under(_setup: str, text: str, name: str, target: str | None) -> str:
    lowering = []
    if target is not None:
        chip, options = split_target(target)
        lowering = [str(chip.capability or chip.name), str(chip.lanes), json.dumps(options)]
    seconds = min(max(seconds_left(), _LEAST_SECONDS), _MOST_SECONDS)
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", f"{__package__}.convert", *lowering],
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        detail = f"Triton did not read the module within {seconds:.0f} seconds"
        raise InputError("timeout" if seconds < _MOST_SECONDS else "too_large", detail) from None
    if not done.returncode:
        # Ops with no location of their own are located in the file: "-" stands for the request's.
        return _OWN_FILE.sub('"-"', done.stdout)
    raise _refusal(done, name)


def _refusal(done: subprocess.CompletedProcess[str], name: str) -> InputError:
    parsed = PARSED in done.stderr
    failure = f"Triton cannot {'lower' if parsed else 'read'} the module"
    cause = "" if parsed else f" (read by Triton {installed_version()}: {_OTHER_RELEASE})"
    if found := _DIAGNOSTIC.search(done.stderr):
        file = found[1] or found[2]
        file = name if _OWN_FILE.fullmatch(f'"{file}"') else file
        location, detail = Location(file, int(found[3]), int(found[4])), found[5][:1000]
        if parsed:
            return InputError("invalid_module", f"{failure}: {detail}", location)
        return InputError("parse_error", detail + cause, location)
    reason = _CRASH.search(done.stderr)
    detail = reason[1][:1000] if reason else f"it ended with status {done.returncode}"
    return InputError("invalid_module", f"{failure}: {detail}{cause}")
