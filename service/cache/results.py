"""The engine behind the result cache, in whichever process does the solving.

A result is kept twice. Under the request's exact bytes it is whole, and a server answers from that
without a parser. Under the parsed kernel it is a set of edits, from which a result is rebuilt for
the same kernel at another path or line.
"""

import logging
import re
import time

from .. import engine
from ..calls import Call
from ..schemas import Result
from ..solving.run import Run
from ..store.interface import Shelf, StoreError
from .entries import keep
from .relocation import Portable, keep_citations, rebuild, with_citations

_log = logging.getLogger("tilesat")
# JAX numbers the modules of a process.
_COUNTER = re.compile(r'mosaic_gpu\.dump_basename = "[^"\n]*"')


def answer(call: Call, cache: Shelf) -> Result:
    """A cache that cannot be read or written costs time, and nothing else."""
    options = call.request.options
    if options.cache and (stored := _get(cache, call.exact_key)):
        return Result.model_validate_json(stored)
    made_from = []
    # A view depends on the module's own text and locations through and through.
    if options.cache and call.verb == "solve" and not (options.view or options.value):
        result, in_time, kernel_key = _solve_kernel(call, cache)
        made_from.append(kernel_key)
    else:
        deadline = time.monotonic() + call.timeout_s
        result = getattr(engine, call.verb)(call.engine_request(), call.limits)
        proved = result.choice and result.choice.cheapest_cost == result.lower_bound
        cut_short = result.status == "feasible" and not proved
        in_time = _settled(result) and not cut_short and time.monotonic() < deadline
    result.id = call.id
    if options.cache and in_time:
        hit = result.model_copy(update={"cached": True}).model_dump_json()
        _put(cache, call, call.exact_key, hit, *made_from)
    return result


def _settled(result: Result) -> bool:
    conflict = result.conflict
    whole = conflict is None or (conflict.minimal and conflict.all_fixes)
    return whole and result.status != "unknown" and not result.stats.get("timed_out")


def _solve_kernel(call: Call, cache: Shelf) -> tuple[Result, bool, str]:
    """Also whether the time limit left the result whole, and the kernel's key."""
    run = Run(call.engine_request(edits=True), call.limits)
    with run.phase("cache"):
        printed = _COUNTER.sub("", run.given.text(locations=False))
        # Only a target with settings tells TTIR from the TTGIR that it becomes.
        too_late = run.wishes.lowered and "," in (call.request.target or "")
        key = call.kernel_key(run.dialect + " lowered" * too_late, printed)
        stored = _get(cache, key)
    if stored and (result := rebuild(Portable.model_validate_json(stored), run)):
        in_time = True
    else:
        keep_citations(run)
        result = engine.solve_run(run)
        if in_time := _settled(result) and not run.budget.exhausted:
            _put(cache, call, key, Portable.of(result, run).model_dump_json())
        result = with_citations(result, run)
    if not call.request.options.edits:
        result.edits = None
        for alternative in result.alternatives:
            alternative.edits = None
    return result, in_time, key


def _get(cache: Shelf, key: str) -> bytes | None:
    try:
        return cache.get(key, touch=True)
    except StoreError as error:
        _log.info("the cache cannot be read: %s", error)
        return None


def _put(cache: Shelf, call: Call, key: str, value: str, *made_from: str) -> None:
    try:
        keep(cache, call, key, value, *made_from)
    except StoreError as error:
        _log.info("the cache cannot be written: %s", error)
