"""Which account is at the other end of a loopback connection, as Linux lists it in /proc."""

import asyncio
import struct
from contextlib import suppress
from ipaddress import IPv6Address, ip_address

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

type Address = tuple[str, int]


def _spelled(address: Address, table: str) -> str:
    """In words of the machine's own byte order. An IPv6 socket can connect to an IPv4 address."""
    host = ip_address(address[0])
    if table == "tcp6" and host.version == 4:
        host = IPv6Address(f"::ffff:{host}")
    words = struct.iter_unpack("=I", host.packed)
    return f"{''.join(f'{word:08X}' for (word,) in words)}:{address[1]:04X}"


def account_of(client: Address, server: Address) -> int | None:
    """The user that opened the client's socket. None if no process here has it open."""
    for table in ("tcp", "tcp6"):
        ends = f": {_spelled(client, table)} {_spelled(server, table)} "
        with suppress(OSError), open(f"/proc/net/{table}") as rows:
            for fields in (row.split() for row in rows if ends in row):
                # A socket that has been closed has no inode, and is listed as root's.
                if int(fields[9]):
                    return int(fields[7])
    return None


class Peer:
    def __init__(self, client: Address | None, server: Address | None) -> None:
        self._client, self._server = client, server
        self._account: int | None = None

    async def account(self) -> int | None:
        """Looked up once a connection: that takes milliseconds."""
        # A table that changes while it is read can skip a row.
        for _ in range(2):
            if self._account is None and self._client and self._server:
                self._account = await asyncio.to_thread(account_of, self._client, self._server)
        return self._account


class HttpWithPeer(HttpToolsProtocol):
    """Gives each request `state.peer`. Its `client` is whatever X-Forwarded-For says."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        ends = (transport.get_extra_info(end) for end in ("peername", "sockname"))
        self.app_state = self.app_state | {"peer": Peer(*ends)}
