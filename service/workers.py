"""Worker processes. A crash, a hang or a flood of memory in one costs only the task that it ran."""

import asyncio
import multiprocessing
import os
import resource
from collections.abc import Callable
from importlib import import_module
from typing import Any

import pebble

from ..encoders.errors import InputError
from .settings import Settings

GRACE_S = 2.0
"""Past its own deadline the engine still has to print its best answer."""


def _limit_memory(limit: int) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def _call(name: str, *arguments: Any) -> Any:
    module, _, function = name.partition(":")
    task: Callable[..., Any] = getattr(import_module(module, __package__), function)
    return task(*arguments)


class Workers:
    def __init__(self, settings: Settings) -> None:
        # numpy's thread pool would only reserve memory: nothing here multiplies matrices.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([f"{__package__}.engine", "z3"])
        self._memory = settings.worker_memory_bytes
        self._pool = pebble.ProcessPool(
            settings.workers, initializer=_limit_memory, initargs=[self._memory], context=context
        )

    async def run(self, task: str, *arguments: Any, timeout_s: float) -> Any:
        """Calls a function named as `.engine:solve`, which only the worker has to import."""
        future = self._pool.schedule(_call, [task, *arguments], timeout=timeout_s + GRACE_S)
        try:
            return await asyncio.wrap_future(future)
        except TimeoutError:
            raise InputError("timeout", f"no answer within the limit of {timeout_s:g} s") from None
        except MemoryError:
            detail = f"the module needs more than the limit of {self._memory} bytes of memory"
            raise InputError("out_of_memory", detail) from None
        except pebble.ProcessExpired as error:
            detail = f"the module crashed its worker ({error}); it is probably corrupt"
            raise InputError("worker_crashed", detail) from None

    def close(self) -> None:
        self._pool.stop()
        self._pool.join()
