"""Finds what only Python's collector would free, which comes late: it counts no GPU memory."""

import gc
import weakref
from contextlib import ExitStack, contextmanager


class _Local:
    pass


@contextmanager
def no_collector():
    with ExitStack() as undo:
        if gc.isenabled():
            undo.callback(gc.enable)
        gc.disable()
        yield


def leaving_no_frames(call):
    """What `call` returns. Fails if its caller's variables, which might be tensors, outlive it."""

    def caller():
        local = _Local()
        return call(), weakref.ref(local)

    with no_collector():
        outcome, local = caller()
        assert local() is None, "the caller's frame is held"
    return outcome
