"""Whether our verdict on a generated Gluon kernel is that of Triton's own lowering.

Each compilation has a process of its own, since Triton may abort.
"""

import multiprocessing
import os
import re
import resource
import tempfile
import warnings
from typing import NamedTuple

from testkit.kernels.triton.hard_paths import hard_path
from tilesat.clients import Client, InputError, LayoutConflict
from tilesat.clients.triton import install
from tilesat.clients.triton.stages import TritonHook

_MOST_SECONDS = 120
_CAUSE = re.compile(r"(?:error|ERROR|Assertion|fatal)\b.*")
_ASKED = "tilesat was asked\n"


class Attempt(NamedTuple):
    outcome: str
    reason: str = ""


def _stock(draft):
    draft.case().compile()
    return Attempt("lowers")


def _checked(module):
    try:
        return Client().check(module, cache=False).status
    except InputError:
        return "invalid"


def _refusal(error, module, is_open):
    conflict = error.result.conflict if isinstance(error, LayoutConflict) else None
    if "drawn.py:" not in str(error):
        return Attempt("NAMES NO LINE", str(error))
    if not is_open and _checked(module) != "invalid":
        return Attempt("CHECK ACCEPTS A CONFLICT", str(error))
    if conflict and not conflict.fixes:
        return Attempt("OFFERS NO FIX", str(error))
    return Attempt("miscompiles" if conflict and conflict.miscompiles else "refused", str(error))


def _ours(draft):
    asked, ask = [], TritonHook.ask

    def noted(hook, module, **options):
        os.write(2, _ASKED.encode())
        asked.append(module)
        return ask(hook, module, **options)

    TritonHook.ask = noted
    try:
        with install(on_error="raise", cache=False) as hook:
            draft.case().compile()
    except (LayoutConflict, InputError) as error:
        return _refusal(error, asked[0], draft.is_open)
    if _checked(hook.results[0].module) != "valid":
        return Attempt("CHECK REJECTS THE ANSWER")
    return Attempt("lowers")


def _child(compile_kernel, draft, folder, log, pipe):
    os.environ["TRITON_CACHE_DIR"] = folder
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for stream in (1, 2):
        os.dup2(log.fileno(), stream)
    warnings.simplefilter("ignore")
    try:
        pipe.send(compile_kernel(draft))
    except Exception as error:
        pipe.send(Attempt("fails", str(error).strip().rpartition("\n")[2] or repr(error)))


def attempt(compile_kernel, draft):
    context = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        near, far = context.Pipe()
        child = context.Process(target=_child, args=(compile_kernel, draft, folder, log, far))
        child.start()
        far.close()
        try:
            found = near.recv() if near.poll(_MOST_SECONDS) else Attempt("fails", "no end")
        except EOFError:
            found = Attempt("aborts")
        child.kill()
        child.join()
        log.seek(0)
        said = log.read().decode(errors="replace")
    if found.outcome not in ("fails", "aborts"):
        return found
    outcome = "DOES NOT LOWER" if _ASKED in said else found.outcome
    return Attempt(outcome, " ".join([*_CAUSE.findall(said)[:1], found.reason]))


def verdict(seed, *names):
    """An outcome in capitals is a fault. `names` are of families, and by default all."""
    given = (names,) if names else ()
    draft = hard_path(seed, *given)
    ours = attempt(_ours, draft)
    if ours.outcome not in ("refused", "fails", "aborts"):
        return ours
    # The written layouts are an answer for the open ones too.
    stock = attempt(_stock, hard_path(seed, *given, written=True))
    if stock.outcome == "lowers":
        return Attempt(f"{ours.outcome.upper()} WHERE STOCK LOWERS", ours.reason)
    if ours.outcome == "aborts":
        return Attempt("ABORTS", ours.reason)
    return ours if ours.outcome == "refused" else Attempt("the front end refuses", ours.reason)
