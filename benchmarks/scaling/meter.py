"""CPU time and peak memory of a process together with all that it has started. Needs Linux."""

import multiprocessing
import re
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple


class Reading(NamedTuple):
    seconds: float
    mebibytes: float
    outcome: str


def in_child(function, *arguments):
    """So that no measurement finds the tables, or the freed memory, of an earlier one."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(function, *arguments).result()


def _descendants(process):
    for listing in process.glob("task/*/children"):
        for child in listing.read_text().split():
            yield Path("/proc", child)
            yield from _descendants(Path("/proc", child))


def _used():
    ended, own = resource.getrusage(resource.RUSAGE_CHILDREN), Path("/proc/self")
    running = list(_descendants(own))
    threads = [file for process in running for file in process.glob("task/*/schedstat")]
    seconds = time.process_time() + ended.ru_utime + ended.ru_stime
    seconds += sum(int(file.read_text().split()[0]) for file in threads) / 1e9
    statuses = "".join((process / "status").read_text() for process in (own, *running))
    kibibytes = ended.ru_maxrss + sum(map(int, re.findall(r"VmHWM:\s*(\d+)", statuses)))
    return seconds, kibibytes / 1024


def measured(action):
    """The memory is how far the action raises the peak."""
    seconds, mebibytes = _used()
    outcome = action()
    after = _used()
    return Reading(after[0] - seconds, after[1] - mebibytes, outcome)
