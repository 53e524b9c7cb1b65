"""A server as the Client sees it: retries with back-off, and a deadline that no fault can pass."""

import gzip
import random
from contextlib import suppress
from http.client import responses
from time import monotonic, sleep

from pydantic import ValidationError

from ...encoders.ir.source import Limits
from ...service.calls import Call, Verb
from ...service.errors import NO_ANSWER, Problem
from ...service.schemas import About, Request, Result, TimeLimits
from ..errors import NoAnswer
from .address import Address
from .curl import Connections, Failure, Reply
from .outage import Outage

RETRIES = 3
FIRST_PAUSE_S = 0.1
BRIEF_S = 3.0
"""For a question that needs no worker."""
_GZIP_FROM_BYTES = 1 << 16


class Unreachable(NoAnswer):
    """The server did not take the request up, so another place may."""


class _Slow(Unreachable):
    """It may still be at work."""


def _id(verb: Verb, request: Request) -> str:
    return Call(verb=verb, request=request, owner="", limits=Limits(), timeout_s=0, triton="").id


def _problem(reply: Reply) -> Problem | None:
    with suppress(ValidationError):
        return Problem.model_validate_json(reply.body)
    return None


def _about(reply: Reply | Failure) -> About | None:
    if isinstance(reply, Failure):
        return None
    if reply.status == 200:
        with suppress(ValidationError):
            about = About.model_validate_json(reply.body)
            return about if about.model_fields_set else None
    problem = _problem(reply)
    return About() if problem and problem.code == "not_found" else None


class Remote:
    def __init__(self, url: str, token: str | None) -> None:
        self._address = Address(url, token)
        self.url = self._address.url
        self._connections, self._outage = Connections(self._address), Outage(self.url)
        self._limits = TimeLimits()

    def close(self) -> None:
        self._connections.close()

    def _unreachable(self, cause: str, kind: type[Unreachable] = Unreachable) -> Unreachable:
        return kind(f"no answer from {self.url}: {cause}")

    def _probe(self) -> Reply | Failure:
        reply = self._connections.exchange("GET", "/v1/limits", b"", {}, BRIEF_S)
        if self._outage.is_suspect and isinstance(reply, Failure) and reply.kind != "broken":
            self._outage.stayed_silent()
        return reply

    def about(self) -> About | None:
        """One brief try. None if the server does not say."""
        return None if self._outage.is_silent else _about(self._probe())

    def ask(self, verb: Verb, request: Request, spare_s: float) -> Result:
        body = request.model_dump_json(exclude_defaults=True).encode()
        reply = self._await(f"/v1/{verb}", body, request.options.timeout_s, spare_s)
        try:
            result = Result.model_validate_json(reply)
        except ValidationError:
            result = None
        if result is None:
            raise self._unreachable("it did not answer as a tilesat server does")
        if not self._is_for(result, verb, request):
            raise self._unreachable("the reply was for another request")
        return result

    def _is_for(self, result: Result, verb: Verb, request: Request) -> bool:
        if result.id == _id(verb, request):
            return True
        # To a server that names no rules, `repair=False` is the default, and no part of an id.
        options = request.options.model_copy(update={"repair": request.options.repair or None})
        alike = result.id == _id(verb, request.model_copy(update={"options": options}))
        return alike and (about := self.about()) is not None and not about.rules

    def _await(self, path: str, body: bytes, timeout_s: float | None, spare_s: float) -> bytes:
        """Waits as long as the server's limits allow. It asks for those only once the defaults
        have run out: the server keeps a solve going for long enough to be asked again."""

        def patience_s() -> float:
            return (timeout_s or self._limits.timeout_s) + self._limits.queue_timeout_s + spare_s

        for may_wait_again in (True, False):
            with suppress(_Slow):
                return self.send("POST", path, body, waited_s := patience_s())
            probed = self._probe()
            self._limits = _about(probed) or self._limits
            if not may_wait_again or patience_s() <= waited_s:
                break
        self._outage.timed_out(stalled=isinstance(probed, Reply))
        raise self._unreachable("it timed out")

    def send(self, method: str, path: str, body: bytes, patience_s: float) -> bytes:
        """The body of a successful response. Every request may safely be sent twice."""
        outage = self._outage
        if outage.is_suspect:
            self.about()
        if outage.is_silent:
            raise self._unreachable("it timed out a moment ago")
        deadline, retries = monotonic() + patience_s, 0 if outage.is_refusing else RETRIES
        headers = {"content-type": "application/json"}
        if len(body) >= _GZIP_FROM_BYTES and not self._address.is_local:
            body, headers["content-encoding"] = gzip.compress(body, 1), "gzip"
        attempt = 0
        while True:
            pause = min(FIRST_PAUSE_S * 2**attempt, 5.0) * random.SystemRandom().uniform(1, 2)
            left, again = max(deadline - monotonic(), 0.1), attempt < retries
            match self._connections.exchange(method, path, body, headers, left):
                case Failure("broken", cause):
                    pass
                case Failure("slow", cause) if method == "POST":
                    raise self._unreachable(cause, _Slow)
                case Failure(_, cause):
                    outage.timed_out()
                    raise self._unreachable(cause)
                case Reply(status, content) if 200 <= status < 300:
                    if content.lstrip()[:1] not in (b"", b"{"):
                        raise self._unreachable("it did not answer as a tilesat server does")
                    outage.end()
                    return content
                case Reply(status) as reply:
                    cause = self._transient_cause(reply)
                    # A full queue is a server at work, and is worth the whole wait.
                    again |= status == 429 and retries > 0
                    pause += reply.retry_after_s
            if not again or monotonic() + pause > deadline:
                outage.refused()
                raise self._unreachable(cause)
            sleep(pause)
            attempt += 1

    def _transient_cause(self, reply: Reply) -> str:
        """Raises if another try would meet the same."""
        problem = _problem(reply)
        cause = f"{reply.status} {problem.detail if problem else responses.get(reply.status, '')}"
        if reply.status in (408, 429, 502, 503, 504):
            return cause
        if problem is None:
            raise self._unreachable(cause)
        try:
            raise problem.error()
        except NO_ANSWER as error:
            raise NoAnswer(problem.detail) from error
