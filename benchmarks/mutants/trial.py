"""One mutant against the tests that run it, quickest first, until one fails."""

from collections import Counter, defaultdict

import pytest

from testkit.harness.missing import ROOT

from .forks import forked, on_import, run_pytest
from .sample import lines_of

_SECONDS_TO_COLLECT = 0.5
_SECONDS_TO_START = 30


def covering(drawn, tests):
    """Best first: one for each path through the mutant's function, and then in turns, one for each
    path through its file and one for each test function."""
    file, own = str(drawn.file.relative_to(ROOT)), drawn.lines()
    near, function = own | drawn.mentions(), lines_of(drawn.definition)
    turns, ranked = Counter(), []
    for test in sorted(tests, key=lambda test: test.seconds):
        if not near.isdisjoint(lines := frozenset(test.lines.get(file, ()))):
            path, *kin = ("path", lines & function), lines, test.id.partition("[")[0]
            turns.update([path, *kin])
            ranked.append(
                ((turns[path] > 1, own.isdisjoint(lines), min(map(turns.get, kin))), test)
            )
    return [test for _, test in sorted(ranked, key=lambda pair: pair[0])]


def within(tests, seconds):
    """By file, the first of them that fit in the time."""
    files = defaultdict(list)
    for test in tests:
        file = test.id.partition("::")[0]
        needed = test.seconds + _SECONDS_TO_COLLECT * (file not in files)
        if needed <= seconds or not files:
            seconds -= needed
            files[file].append(test)
    return dict(sorted(files.items(), key=lambda item: sum(test.seconds for test in item[1])))


class _Chosen:
    def __init__(self, tests):
        self._seconds = {test.id: test.seconds for test in tests}
        self.failure = None

    def pytest_collection_modifyitems(self, items):
        chosen = [item for item in items if item.nodeid in self._seconds]
        items[:] = sorted(chosen, key=lambda item: self._seconds[item.nodeid])

    def pytest_exception_interact(self, node, call):
        self.failure = self.failure or f"{node.nodeid}: {call.excinfo.typename}"


def _first_failure(drawn, files):
    mutated = drawn.mutant.code(drawn.tree, str(drawn.file))
    on_import(lambda file, code: mutated if file == drawn.file else code)
    for file, tests in files.items():
        status = run_pytest(["-x", file], chosen := _Chosen(tests))
        if status not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            return chosen.failure or f"{file}: {status.name}"
    return ""


def catcher(drawn, files):
    """What noticed the mutant, or nothing."""
    expected = sum(test.seconds for tests in files.values() for test in tests)
    failure = forked(lambda: _first_failure(drawn, files), int(2 * expected + _SECONDS_TO_START))
    return "the tests crashed or never ended" if failure is None else failure
