"""Work that a request waits for, which stops if its client hangs up."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from fastapi import Request

from ...encoders.errors import InputError


async def _hang_up(http: Request) -> None:
    while (await http.receive())["type"] != "http.disconnect":
        pass


async def while_connected[T](http: Request, work: Coroutine[Any, Any, T]) -> T:
    """The body must have been read."""
    working, watching = asyncio.create_task(work), asyncio.create_task(_hang_up(http))
    try:
        await asyncio.wait([working, watching], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise InputError("client_left", "the client left before its answer")
        return working.result()
    finally:
        working.cancel()
        watching.cancel()


async def in_worker(http: Request, task: str, *arguments: Any, timeout_s: float) -> Any:
    """On this machine, in the turn of the request's owner."""
    work = http.app.state.workers.run(task, *arguments, timeout_s=timeout_s, owner=http.state.owner)
    return await while_connected(http, work)
