"""One HTTP exchange through libcurl, which knows proxies and keeps a deadline for the whole."""

import io
import math
import os
from typing import Literal, NamedTuple
from urllib.request import getproxies_environment, proxy_bypass

import certifi
import pycurl

from .address import Address

CONNECT_TIMEOUT_S = 10.0
"""For the name, the proxy and TLS together. A resolver waits 5 s before it asks again."""


class Reply(NamedTuple):
    status: int
    body: bytes
    retry_after_s: int


class Failure(NamedTuple):
    kind: Literal["broken", "silent", "slow"]
    """`silent` timed out before the request was sent, and `slow` after."""
    cause: str


def _proxy(address: Address) -> str:
    """libcurl would pass over `HTTP_PROXY` in capitals, and a port in `no_proxy`. It sees to the
    rest of `no_proxy` itself."""
    # A proxy that is meant for the outside has no business with this machine's modules.
    if address.is_local or proxy_bypass(address.netloc):
        return ""
    proxies = getproxies_environment()
    return proxies.get(address.scheme) or proxies.get("all", "")


class Connections:
    """Safe to share between threads, and across a fork."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._by_process: dict[int, list[pycurl.Curl]] = {}

    @property
    def _idle(self) -> list[pycurl.Curl]:
        """Two processes on one inherited connection could each read the other's layouts."""
        return self._by_process.setdefault(os.getpid(), [])

    def close(self) -> None:
        for handle in self._by_process.pop(os.getpid(), ()):
            handle.close()

    def exchange(
        self, method: str, path: str, body: bytes, headers: dict[str, str], seconds: float
    ) -> Reply | Failure:
        try:
            handle = self._idle.pop()
        except IndexError:
            handle = pycurl.Curl()
        address, received, proxy = self._address, io.BytesIO(), _proxy(self._address)
        authorities = os.fsencode(os.environ.get("SSL_CERT_FILE") or certifi.where())
        headers = headers | {"authorization": address.authorization, "expect": ""}
        options: dict[int, object] = {
            pycurl.URL: (address.url + path).encode(),
            pycurl.CUSTOMREQUEST: method,
            pycurl.HTTPHEADER: [f"{name}: {value}" for name, value in headers.items()],
            pycurl.USERAGENT: "tilesat",
            pycurl.ACCEPT_ENCODING: "gzip",
            pycurl.WRITEDATA: received,
            pycurl.PROXY: os.fsencode(proxy),
            pycurl.CAINFO: authorities,
            pycurl.PROXY_CAINFO: authorities,
            pycurl.TIMEOUT_MS: math.ceil(1000 * seconds),
            pycurl.CONNECTTIMEOUT_MS: math.ceil(1000 * min(seconds, CONNECT_TIMEOUT_S)),
            pycurl.NOSIGNAL: True,
            # Python handles Ctrl-C only while some Python runs.
            pycurl.NOPROGRESS: False,
            pycurl.XFERINFOFUNCTION: lambda *_: None,
        }
        if body:
            options[pycurl.POSTFIELDS] = body
        if folder := os.environ.get("SSL_CERT_DIR"):
            options[pycurl.CAPATH] = options[pycurl.PROXY_CAPATH] = os.fsencode(folder)
        try:
            for option, value in options.items():
                handle.setopt(option, value)
            handle.perform()
            status = handle.getinfo(pycurl.RESPONSE_CODE)
            return Reply(status, received.getvalue(), handle.getinfo(pycurl.RETRY_AFTER))
        except pycurl.error as error:
            code, message = error.args
            if code == pycurl.E_OPERATION_TIMEDOUT:
                sent = handle.getinfo(pycurl.REQUEST_SIZE)
                return Failure("slow" if sent else "silent", "it timed out")
            # libcurl's own message may quote the proxy's URL, with its password.
            plain = "@" in proxy or not message
            return Failure("broken", pycurl.easy_strerror(code) if plain else message)
        finally:
            handle.reset()  # Its connection stays open.
            self._idle.append(handle)
