"""Which lines of the rules and the solver each test runs, and how long it takes."""

import hashlib
import json
import os
import sys
from collections import defaultdict
from types import CodeType
from typing import NamedTuple

import pytest

from testkit.harness.missing import ROOT

from .forks import forked, on_import, run_pytest
from .sample import FILES

_KEPT = ROOT / ".mutants_cache"
_TOOL = sys.monitoring.COVERAGE_ID
_SECONDS_A_FILE = 900


class Surveyed(NamedTuple):
    id: str
    seconds: float
    lines: dict[str, list[int]]
    """By file."""


def _cpu_seconds():
    return sum(os.times()[:4])


def _watch(code):
    sys.monitoring.set_local_events(_TOOL, code, sys.monitoring.events.LINE)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            _watch(inner)
    return code


def _uses_a_server(item):
    """It has no mutant, so a test that compares it with this process would catch them all."""
    return "server_url" in (*item.fixturenames, *item.function.__code__.co_consts)


class _Recorder:
    def __init__(self):
        self.tests, self._lines, self._passed = [], defaultdict(set), False

    def ran(self, code, line):
        self._lines[code.co_filename].add(line)
        return sys.monitoring.DISABLE

    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if not _uses_a_server(item)]

    def pytest_runtest_logreport(self, report):
        self._passed &= report.passed

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        self._lines, self._passed, start = defaultdict(set), True, _cpu_seconds()
        sys.monitoring.restart_events()
        outcome = yield
        if self._passed:
            lines = {os.path.relpath(os.path.realpath(f)): [*n] for f, n in self._lines.items()}
            self.tests.append(Surveyed(item.nodeid, _cpu_seconds() - start, lines))
        return outcome


def _record(test_file):
    recorder = _Recorder()
    sys.monitoring.use_tool_id(_TOOL, "mutants")
    sys.monitoring.register_callback(_TOOL, sys.monitoring.events.LINE, recorder.ran)
    on_import(lambda file, code: _watch(code) if file in FILES else code)
    if run_pytest([str(test_file)], recorder) == pytest.ExitCode.INTERRUPTED:
        raise RuntimeError(f"pytest cannot collect {test_file}")
    return recorder.tests


def survey(test_file):
    """Its tests that pass. The answer is kept until this file or a mutated one changes."""
    sources = b"".join(file.read_bytes() for file in (test_file, *FILES))
    kept = _KEPT / f"{test_file.stem}-{hashlib.sha256(sources).hexdigest()[:16]}.json"
    if not kept.exists():
        print(f"surveying {test_file.relative_to(ROOT)}", file=sys.stderr)
        if (tests := forked(lambda: _record(test_file), _SECONDS_A_FILE)) is None:
            raise RuntimeError(f"{test_file} ended its process")
        _KEPT.mkdir(exist_ok=True)
        kept.write_text(json.dumps(tests))
    return [Surveyed(*test) for test in json.loads(kept.read_text())]
