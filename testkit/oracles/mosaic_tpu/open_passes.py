"""Mosaic's layout passes as they were open source in November 2025, in libtpu's place.

They judge layouts and numbers. They have no scheduler, so their `bundles` are only a count of
register-level ops, and they do not say what today's libtpu refuses.
"""

import base64
import json
import re
from dataclasses import replace
from pathlib import Path

from testkit.harness.missing import ROOT
from testkit.kernels.mosaic_tpu.dumps import CANONICAL
from tilesat.clients.mosaic_tpu.libtpu.compiler import Compiler
from tilesat.encoders.ir.containers import LOCATIONS_FOLLOW
from tilesat.encoders.ir.edits import SetAttributes
from tilesat.encoders.ir.source import Limits
from tilesat.encoders.mosaic_tpu.parsing import parse
from tilesat.encoders.mosaic_tpu.targets import chip_named

from .differences import SPELLINGS, WAIT

VENV = ".venv-open-passes"
_NEWEST_THEY_READ = 9


def _module(call):
    """As generic text, since the old MLIR cannot read the new one's bytecode."""
    config = json.loads(call.config)["custom_call_config"]
    parts = [base64.b64decode(config[key]) for key in ("body", "debug_locations") if key in config]
    module = parse(LOCATIONS_FOLLOW.join(parts), "<module>", None)
    serde = f"mosaic-serde{{serialize=true target-version={_NEWEST_THEY_READ}}}"
    module.run_passes(f"builtin.module({serde})")
    text = re.sub(*WAIT, module.text())
    for new, old in SPELLINGS:
        text = text.replace(new, old)
    return text


def _respelled(text):
    text = re.sub(r'(math\.cbrt"\(\S+\)) <\{fastmath[^}]*\}>', r"\1", text)
    for new, old in SPELLINGS:
        text = text.replace(old, new)
    return text


def _as_a_dump(serialized):
    """In this jaxlib's dialect, and with the mark that libtpu leaves on the kernel's function."""
    module = parse(serialized, "<module>", None)
    mains = [op for op in module.graph(Limits()).ops if "scratch_operands" in op.attributes]
    module.apply([SetAttributes(main.index, {"tpu.main": "unit"}) for main in mains])
    return module.text(locations=False)


class OpenPasses(Compiler):
    script = Path(__file__).with_name("child.py")
    version = "open-passes-0.8.1"

    def __init__(self, python=None, *arguments):
        super().__init__(python or str(ROOT / VENV / "bin/python"), *arguments)

    def compile(self, call, chip):
        schedule = self._ask({"module": _module(call), "generation": chip_named(chip).generation})
        if schedule.transient:  # They could not read the module, which is no refusal.
            raise RuntimeError(schedule.error)
        stages = {name: _respelled(text) for name, text in schedule.stages.items()}
        if CANONICAL in stages:
            stages[CANONICAL] = _as_a_dump(stages[CANONICAL])
        return replace(schedule, stages=stages)
