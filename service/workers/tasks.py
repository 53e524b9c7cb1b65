"""What runs inside a worker process."""

import errno
import logging
import resource
from collections.abc import Iterator
from contextlib import contextmanager

from ...encoders.errors import InputError
from ...solver.verify import WrongAnswerError
from ..cache.results import answer
from ..calls import Call, rules_version
from ..errors import InternalError, LimitReached, Unavailable
from ..settings import Settings
from ..store import open_store
from ..store.interface import Shelf
from .bytecode_probe import probe_bytecode

_log = logging.getLogger("tilesat")
_EXHAUSTED = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE, errno.ENFILE, errno.EAGAIN)
_cache: Shelf


def start(settings: Settings) -> None:
    global _cache
    limit = settings.worker_memory_bytes
    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    limit = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    # Bad input can crash a worker at will, and each core file would hold someone's module.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Now, while the files are the ones that were imported: an upgrade may replace them.
    rules_version()
    _cache = open_store(settings).cache


@contextmanager
def named_failures() -> Iterator[None]:
    """Whatever goes wrong with one module becomes an InputError with a code."""
    try:
        yield
    except InputError:
        raise
    except RecursionError:
        raise InputError("too_deep", "the module or its locations nest too deeply") from None
    except WrongAnswerError as error:
        detail = f"tilesat withheld an answer that failed its own check: {error}"
        raise InternalError("failed_check", detail) from error
    except Exception as error:
        if isinstance(error, MemoryError) or "out of memory" in str(error):
            detail = "the module needs more memory than a worker may use"
            raise LimitReached("out_of_memory", detail) from None
        if isinstance(error, OSError) and error.errno in _EXHAUSTED:
            raise Unavailable("unavailable", f"the machine has run short: {error}") from error
        detail = f"tilesat cannot handle this module ({type(error).__name__}: {error})"
        raise InternalError("solver_failed", detail[:1000]) from error


def perform(call: Call) -> str:
    """The result, as JSON."""
    try:
        with named_failures():
            probe_bytecode(call)
            return answer(call, _cache).model_dump_json()
    except InputError as error:
        if isinstance(error, InternalError):
            _log.error("%s %s failed", call.verb, call.id, exc_info=error.__cause__)
        raise
