"""A request with all that decides its answer, and the keys that follow from that."""

import hashlib
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from .. import encoders, service, solver
from ..encoders.dialects import detect
from ..encoders.errors import InputError
from ..encoders.ir.source import Limits, check_size, read_source
from ..encoders.triton.releases import lowering_setup
from .schemas import Request, Result, Warning
from .settings import Settings

type Verb = Literal["solve", "check", "why", "hints", "rewrite"]
"""Each is a function of the engine, a route and a method of the Client."""


@cache
def rules_version() -> str:
    """A digest of our source and of the versions of Z3 and MLIR, so that nobody has to bump it."""
    from importlib import metadata

    digest = hashlib.sha256()
    for package, pattern in ((solver, "**/*.*"), (encoders, "**/*.*"), (service, "**/*.py")):
        folder = Path(package.__path__[0])
        for file in sorted(folder.glob(pattern)):
            if file.suffix in (".py", ".json", ".lark", ".mlir"):
                digest.update(f"{file.relative_to(folder)}\0".encode() + file.read_bytes())
    for distribution in ("z3-solver", "jaxlib"):
        # A client that only talks to a server may lack them.
        with suppress(metadata.PackageNotFoundError):
            digest.update(f"\0{metadata.version(distribution)}".encode())
    return digest.hexdigest()[:16]


def _digest(*parts: str | bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else part.encode(errors="surrogatepass")
        digest.update(b"%d:" % len(data))
        digest.update(data)
    return digest.hexdigest()


def module_key(owner: str, request: Request) -> str:
    """The same for all that one owner asks about one module."""
    return _digest(owner, request.content)[:32]


class Call(BaseModel):
    """What a worker is sent. `owner` stands for a token, and is empty where there are none."""

    model_config = ConfigDict(frozen=True)

    verb: Verb
    request: Request
    owner: str
    limits: Limits
    timeout_s: float
    triton: str = Field(default_factory=lowering_setup, exclude=True)
    """Of the process that has this call: another machine's Triton may differ."""

    @classmethod
    def of(
        cls, verb: Verb, request: Request, settings: Settings, owner: str = "", triton: str = ""
    ) -> Self:
        """A server, whose environment stays as it is, gives its `lowering_setup`."""
        check_size(request.content, settings.limits)
        timeout_s = request.options.timeout_s or settings.timeout_s
        if timeout_s > settings.max_timeout_s:
            detail = f"timeout_s is over the limit of {settings.max_timeout_s:g}"
            raise InputError("bad_request", detail)
        return cls(
            verb=verb,
            request=request,
            owner=owner,
            limits=settings.limits,
            timeout_s=timeout_s,
            triton=triton or lowering_setup(),
        )

    def engine_request(self, **options: Any) -> Request:
        changed = self.request.options.model_copy(update={"timeout_s": self.timeout_s, **options})
        return self.request.model_copy(update={"options": changed})

    def unknown(self, error: InputError) -> str:
        """Raises the error, unless a worker was killed for time: that is a result, `unknown`."""
        if error.code != "timeout":
            raise error
        request = self.request
        dialect = request.dialect or detect(read_source(request.content, self.limits))
        if dialect is None:
            raise error
        result = Result(
            id=self.id,
            status="unknown",
            dialect=dialect,
            target=request.target or "",
            warnings=[Warning(code=error.code, message=error.detail)],
        )
        return result.model_dump_json()

    @cached_property
    def _wishes(self) -> str:
        options = self.request.options.model_dump_json(exclude={"cache"}, exclude_defaults=True)
        return repr((self.verb, self.request.target, options))

    @cached_property
    def _content(self) -> str:
        request = self.request
        return _digest(self._wishes, request.dialect or "", request.name, request.content)

    @property
    def id(self) -> str:
        """The same for the same request, wherever it is solved."""
        return self._content[:16]

    def _key(self, *parts: str) -> str:
        setting = repr((self.limits, self.timeout_s))
        return f"{self.owner}:{_digest(rules_version(), self.triton, setting, *parts)}"

    @cached_property
    def exact_key(self) -> str:
        """Of these very bytes, so that a hit needs no parser."""
        return self._key("exact", self._content)

    def kernel_key(self, dialect: str, printed: str) -> str:
        """Of the parsed module as printed without locations, however and wherever it was saved."""
        return self._key("kernel", self._wishes, dialect, printed)
