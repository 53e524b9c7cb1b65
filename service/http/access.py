"""Who may ask: bearer tokens, and the checks that keep web pages away from a loopback server."""

import hashlib
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from ...encoders.errors import InputError
from ..errors import Unauthorized
from ..settings import Settings


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _owner(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def _read_owners(settings: Settings) -> frozenset[str]:
    if (file := settings.token_file) is None:
        return frozenset()
    lines = [line.strip() for line in file.read_text("utf-8-sig", "replace").splitlines()]
    for number, line in enumerate(lines, 1):
        if not line.startswith("#") and not all("!" <= character <= "~" for character in line):
            detail = f"{file}:{number}: a line is one token, in printable ASCII with no spaces"
            raise InputError("bad_token_file", detail)
    owners = frozenset(_owner(line) for line in lines if line and not line.startswith("#"))
    if not owners:
        raise InputError("bad_token_file", f"{file} holds no tokens")
    return owners


class AccessPolicy:
    def __init__(self, settings: Settings, host: str) -> None:
        self._owners = _read_owners(settings)
        self._hosts = {name.lower() for name in settings.allowed_hosts}
        self._any_host = not self._hosts and not is_loopback(host)
        if not (is_loopback(host) or self._owners or settings.allow_anonymous):
            detail = (
                f"modules are source code, and other machines can reach {host or 'every address'}:"
                " give --token-file FILE, or --allow-anonymous to let everyone in"
            )
            raise InputError("no_tokens", detail)

    def admit(self, method: str, path: str, headers: Headers) -> str:
        """The owner that the request's token stands for."""
        host = headers.get("host", "").lower()
        if not self._any_host:
            # A web page can point its own name at 127.0.0.1, but cannot hide that name.
            name = _split(f"//{host}")[0]
            if not is_loopback(name) and name not in self._hosts:
                detail = f"the Host {host[:200]!r} is not this server's; see --allow-host"
                raise Unauthorized("foreign_host", detail)
        if method not in ("GET", "HEAD") and _cross_site(headers, host):
            raise Unauthorized("cross_site", "a page of another site may not post to this server")
        if not self._owners or not (path.startswith("/v1/") or path == "/metrics"):
            return ""
        scheme, _, token = headers.get("authorization", "").partition(" ")
        # Only digests are compared, so the time that it takes says nothing about a token.
        if scheme.lower() != "bearer" or (owner := _owner(token.strip())) not in self._owners:
            detail = "this server needs a valid bearer token (TILESAT_TOKEN)"
            raise Unauthorized("unauthorized", detail)
        return owner[:32]


def _split(url: str) -> tuple[str, str]:
    """The host's name, and that with its port."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return "", ""
    return parts.hostname or "", parts.netloc


def _cross_site(headers: Headers, host: str) -> bool:
    if headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        return True
    return "origin" in headers and _split(headers["origin"].lower())[1] != host
