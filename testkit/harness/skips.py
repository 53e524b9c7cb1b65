"""A pytest plugin that ends a run by naming each group of tests that did not run."""

from collections import Counter


def pytest_terminal_summary(terminalreporter):
    groups = Counter()
    for report in terminalreporter.stats.get("skipped", []):
        _, _, reason = report.longrepr
        unit = "file" if report.when == "collect" else "test"
        groups[reason.removeprefix("Skipped: "), unit] += 1
    if groups:
        terminalreporter.section("did not run")
    for (reason, unit), count in groups.most_common():
        terminalreporter.line(f"{count} {unit}{'s' * (count > 1)}: {reason}")
