"""Real servers, worker nodes and Redis on loopback, which a test may kill and start again."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import httpx

from testkit.harness.missing import missing_program
from testkit.harness.servers import TILESAT


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _stat(pid):
    """The fields after the command's name: 0 is the state, 1 the parent, 3 the session."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


class Process:
    """In a session of its own, so that all that it starts can be found, and nothing else."""

    def __init__(self, folder, command, env=None):
        Path(folder).mkdir(parents=True, exist_ok=True)
        self.folder, self.command = Path(folder), [str(part) for part in command]
        self.log = self.folder / "log"
        settings = {"data_dir": self.folder / "data", **(env or {})}
        self.env = os.environ | {f"TILESAT_{k.upper()}": str(v) for k, v in settings.items()}
        self.start()

    def start(self):
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                self.command, env=self.env, stdout=log, stderr=log, start_new_session=True
            )
        return self

    def ready(self):
        def answers():
            assert self.process.poll() is None, self.log.read_text()
            return self._answers()

        until(answers)
        return self

    def family(self):
        stats = {int(pid): _stat(pid) for pid in os.listdir("/proc") if pid.isdigit()}
        session = str(self.process.pid)
        return {pid: s for pid, s in stats.items() if s and s[3] == session and s[0] != "Z"}

    def cpu_ticks(self):
        """Of each process that it has started."""
        family = self.family().items()
        return {pid: int(s[11]) + int(s[12]) for pid, s in family if pid != self.process.pid}

    def settle(self):
        """Waits until none of its processes works, not even at starting."""

        def is_idle():
            before = self.cpu_ticks()
            time.sleep(0.3)
            return before == self.cpu_ticks()

        until(is_idle)

    def kill(self, number=signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)
        self.process.wait()

    def __enter__(self):
        try:
            return self.ready()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()


def solving(*owners):
    """Call it before a slow request: the result waits for a worker to be well into that."""
    for owner in owners:
        owner.settle()
    before = [owner.cpu_ticks() for owner in owners]

    def find():
        for owner, ticks in zip(owners, before, strict=True):
            for pid, now in owner.cpu_ticks().items():
                if now - ticks.get(pid, now) >= 4:
                    return owner, pid

    return lambda: until(find)


class Server(Process):
    def __init__(self, folder, *flags, **env):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        super().__init__(folder, [*TILESAT, "serve", "--port", port, *flags], {"workers": 1} | env)

    def _answers(self):
        with contextlib.suppress(httpx.TransportError):
            return self.http.get("/healthz").is_success

    def post(self, module, path="/v1/solve", headers=None, **query):
        return self.http.post(path, content=module, params=query, headers=headers)

    def solve(self, module, **query):
        response = self.post(module, **query)
        assert response.status_code == 200, response.text
        return response.json()

    def submit(self, module):
        response = self.post(module, "/v1/jobs")
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def finished(self, job):
        def poll():
            found = self.http.get(f"/v1/jobs/{job}", params={"wait_s": 5}).json()
            return found.get("state") in ("done", "failed", "cancelled") and found

        return until(poll)

    def metric(self, sample):
        lines = self.http.get("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"{sample} "))

    def log_lines(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]


class Node(Process):
    def __init__(self, folder, broker, **env):
        super().__init__(folder, [*TILESAT, "worker", "--broker", broker], {"workers": 1} | env)

    def _answers(self):
        return "is ready" in self.log.read_text()


class Redis(Process):
    def __init__(self, folder, *more):
        if not shutil.which("redis-server"):
            missing_program("redis-server is missing: run .ci/setup/service.sh")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        flags = f"--bind 127.0.0.1 --port {self.port} --appendonly yes --appendfsync always"
        command = ["redis-server", *flags.split(), "--dir", folder, "--save", "", *more]
        super().__init__(folder, command)

    def client(self):
        import redis

        return redis.Redis(port=self.port, host="127.0.0.1")

    def _answers(self):
        return "Ready to accept connections" in self.log.read_text()
