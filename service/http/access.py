"""Who may ask: a bearer token or else the server's own account, and never another site's page."""

import hashlib
import os
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from ...encoders.errors import InputError
from ..errors import Unauthorized
from ..settings import Settings
from .peers import Peer

PROBES = ("/healthz", "/readyz", "/metrics")
"""Their callers reach each server by its address."""
_ROOT = 0


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    return address.is_loopback if (address := _address(host)) else host.lower() == "localhost"


def _owner(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def _read_owners(settings: Settings) -> frozenset[str]:
    if (file := settings.token_file) is None:
        return frozenset()
    try:
        lines = [line.strip() for line in file.read_text("utf-8-sig", "replace").splitlines()]
    except OSError as error:
        # What was given in place of its path may be a token.
        detail = f"the token file cannot be read: {error.strerror}"
        raise InputError("bad_token_file", detail) from None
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
        self._private = not (self._owners or settings.allow_anonymous)
        if self._private and not is_loopback(host):
            detail = (
                f"modules are source code, and other machines can reach {host or 'every address'}:"
                " give --token-file FILE, or --allow-anonymous to let everyone in"
            )
            raise InputError("no_tokens", detail)

    async def check_account(self, path: str, peer: Peer) -> None:
        """With no tokens, the modules are for the accounts that could read their files."""
        guarded = self._private and path.startswith("/v1/")
        if guarded and await peer.account() not in (os.geteuid(), _ROOT):
            detail = (
                "a server with no tokens answers only the account that started it: "
                "start your own with another --port, or share one with --token-file"
            )
            raise Unauthorized("other_account", detail)

    def admit(self, method: str, path: str, headers: Headers) -> str:
        """The owner that the request's token stands for."""
        host = headers.get("host", "").lower()
        if not self._any_host:
            # A web page can point its own name at 127.0.0.1, but cannot hide that name.
            name = _split(f"//{host}")[0]
            if not (is_loopback(name) or name in self._hosts or _is_probe(path, name)):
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


def _is_probe(path: str, host: str) -> bool:
    """The metrics do tell something, but an address cannot be a page's own name."""
    return path in PROBES and (path != "/metrics" or _address(host) is not None)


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
