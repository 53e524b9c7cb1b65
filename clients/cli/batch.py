"""`tilesat solve` on many files: in parallel, with a progress bar and a summary."""

import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..errors import InputError
from ..render import show
from .arguments import Input, refuse_clashes, write_whole
from .outcomes import Outcome, result_name

SUFFIXES = (
    ".mlir",
    ".mlirbc",
    ".ttgir",
    ".glir",
    ".before_layout_inference.txt",
    ".stablehlo",
    ".hlo",
)
_HEADINGS = ("solved", "unsat", "refused", "without an answer")


def _modules(given: Path, output: Path | None) -> Iterator[tuple[Path, Path]]:
    """Each module, and its path below the output folder."""
    if not given.is_dir():
        yield given, Path(given.name)
        return
    # What an earlier run wrote below this folder is not input.
    written = output.resolve() if output and output.resolve() != given.resolve() else None
    nested = written is not None and written.is_relative_to(given.resolve())
    files = [
        file
        for file in sorted(given.rglob("*"))
        if file.name.removesuffix(".gz").endswith(SUFFIXES)
        if not file.name.startswith(".") and file.is_file()
        if not (nested and written and file.resolve().is_relative_to(written))
    ]
    if not files:
        raise InputError("no_modules", f"{given} holds no file ending in {', '.join(SUFFIXES)}")
    yield from ((file, file.relative_to(given)) for file in files)


def _plan(
    given: list[Path],
    read: Callable[[Path], list[Input]],
    output: Path | None,
    as_json: bool,
    alternatives: int,
) -> list[tuple[Input, Path | None]]:
    files = dict(pair for path in given for pair in _modules(path, output))
    modules = [(one, file) for file in files for one in read(file)]
    if output is None:
        return [(one, None) for one, _ in modules]
    if output.exists() and not output.is_dir():
        raise InputError("bad_request", f"for several modules -o takes a folder, unlike {output}")
    sources: dict[Path, Input] = {}
    origins: dict[Path, Path] = {}
    for one, file in modules:
        destination = output / result_name(files[file], as_json, one.number)
        if (first := sources.setdefault(destination, one)) is not one:
            detail = f"{first.name} and {one.name} would both be written to {destination}"
            raise InputError("bad_request", detail)
        origins[destination] = file
    refuse_clashes(origins, files, alternatives)
    for folder in dict.fromkeys(destination.parent for destination in sources):
        os.makedirs(folder, exist_ok=True)
    return [(one, destination) for destination, one in sources.items()]


def _print(outcome: Outcome, as_json: bool) -> None:
    if as_json:
        write_whole(Path("-"), outcome.json_line())
    elif outcome.result is not None and outcome.result.module is not None:
        # The marker is the one at which MLIR's own tools split a file.
        write_whole(Path("-"), f"// -----\n// {outcome.name!r}\n{outcome.result.module}")


def solve_many(
    solve: Callable[[Input, Path | None], Outcome],
    given: list[Path],
    read: Callable[[Path], list[Input]],
    output: Path | None,
    as_json: bool,
    alternatives: int,
    jobs: int,
) -> int:
    """Reports in the order of the files, and returns the highest of their exit statuses."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    output = None if str(output) == "-" else output
    plan, start = _plan(given, read, output, as_json, alternatives), time.monotonic()
    statuses, cached = Counter[int](), 0
    progress = Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )
    bar = progress.add_task("solving", total=len(plan))

    def solve_and_count(task: tuple[Input, Path | None]) -> Outcome:
        outcome = solve(*task)
        progress.advance(bar)
        return outcome

    threads = ThreadPoolExecutor(jobs)
    try:
        with progress:
            for outcome in threads.map(solve_and_count, plan):
                statuses[outcome.exit_status] += 1
                cached += bool(outcome.result and outcome.result.cached)
                if output is None:
                    _print(outcome, as_json)
                if outcome.result and outcome.result.status == "unsat":
                    show(f"{outcome.name}: unsat")
                show(outcome.report())
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
    counts = ", ".join(f"{statuses[status]} {_HEADINGS[status]}" for status in sorted(statuses))
    modules = "1 module" if len(plan) == 1 else f"{len(plan)} modules"
    show(f"{modules} in {time.monotonic() - start:.1f} s: {counts} ({cached} cached)")
    return max(statuses)
