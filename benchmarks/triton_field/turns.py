"""Several processes on one GPU: they compile side by side, and time one at a time.

A process that starts or ends disturbs the others' timings, so all meet before any leaves.
"""

import fcntl
import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path


class Turns:
    def __init__(self, folder):
        self.folder, self.waited = Path(folder), 0.0

    @contextmanager
    def alone(self):
        with open(self.folder / "lock", "w") as lock:
            start = time.perf_counter()
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.waited += time.perf_counter() - start
            yield

    def for_all_timing(self):
        """Inductor's, and tilesat's."""
        from torch._inductor.runtime.triton_heuristics import CachingAutotuner

        from tilesat.clients.triton.autotuning.sandbox import Sandbox

        CachingAutotuner.bench = self.alone()(CachingAutotuner.bench)
        Sandbox.milliseconds = self.alone()(Sandbox.milliseconds)

    def meet(self, stage, name):
        (self.folder / f"{stage}.{name}").touch()
        while not (self.folder / stage).exists():
            time.sleep(0.1)

    def gather(self, stage, processes):
        """In the parent: lets them all go on, once each has come to `meet` or has ended."""
        for name, process in processes.items():
            while process.poll() is None and not (self.folder / f"{stage}.{name}").exists():
                time.sleep(0.1)
        (self.folder / stage).touch()

    def run_all(self, commands, *stages):
        """In the parent: a process for each name, with cold caches. Returns whether any failed."""
        kinds = "TRITON", "TORCHINDUCTOR"
        caches = {f"{kind}_CACHE_DIR": str(self.folder / kind) for kind in kinds}
        environment = os.environ | caches | {"TORCHINDUCTOR_COMPILE_THREADS": "1"}
        processes = {
            n: subprocess.Popen(command, env=environment) for n, command in commands.items()
        }
        for stage in stages:
            self.gather(stage, processes)
        statuses = [process.wait() for process in processes.values()]
        return any(statuses)
