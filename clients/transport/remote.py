"""A server as the Client sees it: retries with back-off, and a deadline that no fault can pass."""

import gzip
import os
import random
from time import monotonic, sleep
from urllib.parse import urlsplit

import httpx
from pydantic import ValidationError

from ...service.errors import NO_ANSWER, Problem
from ...service.schemas import TimeLimits
from ..errors import InputError, NoAnswer, drop_frames

CONNECT_TIMEOUT_S = 3.0
RETRIES = 3
FIRST_PAUSE_S = 0.1
COOL_OFF_S = 30.0
"""A build has thousands of kernels: a server that is down may hold up only the first."""
_GZIP_FROM_BYTES = 1 << 16


class Unreachable(NoAnswer):
    """The server did not take the request up, so another place may."""


class _Slow(Unreachable):
    """It may still be at work."""


class Remote:
    def __init__(self, url: str, token: str | None) -> None:
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError("it must be like http://127.0.0.1:8471")
            self._local = parts.hostname in ("127.0.0.1", "localhost", "::1")
            self._base, self._token = httpx.URL(url), (token or "").strip()
        except (ValueError, httpx.InvalidURL) as error:
            raise InputError("bad_url", f"{url!r} is not a server's URL: {error}") from None
        self.url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")
        self._refusing_until = self._silent_until = 0.0
        self._limits = TimeLimits()
        if not all("!" <= character <= "~" for character in self._token):
            raise InputError("bad_token", "a token is printable ASCII with no spaces")
        self._by_process: dict[int, httpx.Client] = {}

    @property
    def _http(self) -> httpx.Client:
        """Two processes on one inherited connection could each read the other's layouts."""
        if (pid := os.getpid()) not in self._by_process:
            http = httpx.Client(
                base_url=self._base,
                headers={"authorization": f"Bearer {self._token}"} if self._token else {},
                # A proxy that is meant for the outside has no business with this machine's modules.
                mounts={f"all://{self._base.netloc.decode()}": None} if self._local else None,
                limits=httpx.Limits(max_connections=None, keepalive_expiry=30),
            )
            self._by_process.setdefault(pid, http)
        return self._by_process[pid]

    def close(self) -> None:
        if http := self._by_process.pop(os.getpid(), None):
            http.close()

    def ask(self, verb: str, body: bytes, timeout_s: float | None, spare_s: float) -> bytes:
        """Waits as long as the server's limits allow. It asks for those only once the defaults
        have run out: the server keeps a solve going for long enough to be asked again."""

        def patience_s() -> float:
            return (timeout_s or self._limits.timeout_s) + self._limits.queue_timeout_s + spare_s

        try:
            return self.send("POST", f"/v1/{verb}", body, waited_s := patience_s())
        except _Slow as slow:
            try:
                reply = self.send("GET", "/v1/limits", b"", min(spare_s, CONNECT_TIMEOUT_S))
                self._limits = TimeLimits.model_validate_json(reply)
            except (InputError, NoAnswer, ValidationError):
                self._silent_until = monotonic() + COOL_OFF_S
            if patience_s() <= waited_s:
                raise slow from None
        return self.send("POST", f"/v1/{verb}", body, patience_s())

    def send(self, method: str, path: str, body: bytes, patience_s: float) -> bytes:
        """The body of a successful response. Every request may safely be sent twice."""
        now = monotonic()
        if now < self._silent_until:
            raise Unreachable(f"no answer from {self.url}, which timed out a moment ago")
        deadline, retries = now + patience_s, RETRIES if now >= self._refusing_until else 0
        headers = {"content-type": "application/json"}
        if len(body) >= _GZIP_FROM_BYTES and not self._local:
            body, headers["content-encoding"] = gzip.compress(body, 1), "gzip"
        attempt = 0
        while True:
            pause = min(FIRST_PAUSE_S * 2**attempt, 5.0) * random.SystemRandom().uniform(1, 2)
            left = max(deadline - monotonic(), 0.1)
            timeout = httpx.Timeout(left, connect=min(left, CONNECT_TIMEOUT_S))
            try:
                response = self._http.request(
                    method, path, content=body, headers=headers, timeout=timeout
                )
            except httpx.TimeoutException as error:
                drop_frames(error)
                if method == "POST" and isinstance(error, httpx.ReadTimeout):
                    raise _Slow(f"no answer from {self.url}: it timed out") from error
                self._silent_until = monotonic() + COOL_OFF_S
                raise Unreachable(f"no answer from {self.url}: it timed out") from error
            except httpx.HTTPError as error:
                drop_frames(error)
                cause, again = str(error) or type(error).__name__, attempt < retries
            else:
                if response.is_success:
                    self._refusing_until = 0.0
                    return response.content
                cause = self._transient_cause(response)
                # A full queue is a server at work, and is worth the whole wait.
                again = attempt < retries or (response.status_code == 429 and retries > 0)
                asked = response.headers.get("retry-after", "")
                pause += int(asked) if asked.isdecimal() else 0
            if not again or monotonic() + pause > deadline:
                self._refusing_until = monotonic() + COOL_OFF_S
                raise Unreachable(f"no answer from {self.url}: {cause}")
            sleep(pause)
            attempt += 1

    def _transient_cause(self, response: httpx.Response) -> str:
        """Raises if another try would meet the same."""
        status = response.status_code
        try:
            problem = Problem.model_validate_json(response.content)
        except ValidationError:
            problem = None
        cause = f"{status} {problem.detail if problem else response.reason_phrase}"
        if status in (408, 429, 502, 503, 504):
            return cause
        if problem is None:
            raise Unreachable(f"no answer from {self.url}: {cause}")
        try:
            raise problem.error()
        except NO_ANSWER as error:
            raise NoAnswer(problem.detail) from error
