"""The cores that this process may compile on. The processes of one host share them."""

import math
import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MOST = 16
"""More would wait for Triton's front end, which runs in the program's own process."""
_QUOTAS = ("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
_CGROUP = Path("/sys/fs/cgroup")
_RANKS = ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_NTASKS_PER_NODE")


def _quota() -> int:
    """Of the host's cores, or of a container's share of them."""
    for names in _QUOTAS:
        with suppress(OSError, ValueError):
            words = " ".join((_CGROUP / name).read_text() for name in names).split()
            allowed, period = map(int, words)
            if allowed > 0:
                return math.ceil(allowed / period)
    return os.cpu_count() or 1


def given() -> list[int]:
    return sorted(os.sched_getaffinity(0))[: _quota()]


def share() -> int:
    """How many of them to use. Each rank of a job leaves room for the others."""
    counts = (os.environ.get(name, "") for name in _RANKS)
    ranks = next((int(count) for count in counts if count.isdecimal() and int(count)), 1)
    return max(min(len(given()), _quota() // ranks, _MOST), 1)


def claims() -> Iterator[socket.socket]:
    """One for each core that no process of the host has claimed. It lasts while it is open.

    A claim is the name of a socket that never listens, which needs no file and ends with a crash.
    """
    for core in given():
        with socket.socket(socket.AF_UNIX) as claim:
            try:
                claim.bind(f"\0tilesat-core-{core}")
            except OSError:
                continue
            yield claim
