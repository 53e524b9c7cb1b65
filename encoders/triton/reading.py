"""Any Triton file as generic TTGIR: as the hook sends it, or as it lies in Triton's cache."""

import json
import re
import subprocess
import sys
import tempfile
from functools import lru_cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from ..errors import InputError, Location
from .bridge import inline_aliases, readable
from .targets import Target, find_target

_CONVERSION_SECONDS = 120
_LOWERING_OPTIONS = {"num_warps": (1, 2, 4, 8, 16, 32), "num_stages": range(1, 17)}
_DIAGNOSTIC = re.compile(
    r'^(?:loc\(.*?"([^"]*)"|([^\s:][^:\n]*)):(\d+):(\d+)\)*: error: (.*)', re.M
)
_CRASH = re.compile(r"(?:error|ERROR|Assertion|Error):? (.*)")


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


def generic_ttgir(text: str, name: str, target: str | None) -> str:
    code = re.sub(r"(?m)^\s*//.*", "", text) if "//" in text else text
    lowered = any(mark in code for mark in ("#ttg.", "#gluon.", "ttg.target"))
    if lowered and '"tt.func"' in code:
        return inline_aliases(text)
    if not lowered and target is None:
        raise InputError("missing_target", "TTIR names no target: give one, such as sm_90a")
    if find_spec("triton") is None:
        raise InputError(
            "missing_extra",
            f"only Triton can read {'TTGIR in custom form' if lowered else 'TTIR'}: "
            "run `pip install 'tilesat[triton]'`",
        )
    try:
        return inline_aliases(_converted(text, name, None if lowered else target))
    except InputError:
        # Triton's verifier refuses some wrong AMD dots tersely. Our rules can say what is wrong.
        if '"hip:' in code:
            reader = import_module(".amd.unverified", __package__)
            if found := reader.in_disguise(text, lambda changed: _converted(changed, name, None)):
                return str(found)
        raise


@lru_cache(4)
def _converted(text: str, name: str, target: str | None) -> str:
    lowering = []
    if target is not None:
        chip, options = split_target(target)
        lowering = [str(chip.capability or chip.name), str(chip.lanes), json.dumps(options)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "module.mlir")
        path.write_text(readable(text), "utf-8", "replace")
        command = [sys.executable, "-P", "-m", f"{__package__}.convert", str(path), *lowering]
        try:
            done = subprocess.run(
                command,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_CONVERSION_SECONDS,
            )
        except subprocess.TimeoutExpired:
            detail = f"Triton did not read the module within {_CONVERSION_SECONDS} seconds"
            raise InputError("too_large", detail) from None
    if not done.returncode:
        # Ops with no location of their own are located in the file: "-" stands for the request's.
        return done.stdout.replace(f'"{path}"', '"-"')
    if found := _DIAGNOSTIC.search(done.stderr):
        file = found[1] or found[2]
        location = Location(name if file == str(path) else file, int(found[3]), int(found[4]))
        raise InputError("parse_error", found[5][:1000], location)
    reason = _CRASH.search(done.stderr)
    detail = reason[1][:1000] if reason else f"it ended with status {done.returncode}"
    raise InputError("invalid_module", f"Triton cannot read the module: {detail}")
