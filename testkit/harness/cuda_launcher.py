"""Runs cubins on a GPU, from a child process, since a trap spoils a process's CUDA context.

The child uses only the driver's library, so that it starts quickly and compiles no launcher.
"""

import ctypes
import pickle
import select
import subprocess
import sys
from contextlib import suppress
from typing import NamedTuple

MOST_SECONDS = 30
_ARENA_BYTES = 1 << 26
_MOST_DYNAMIC_SHARED = 8
"""The number of that attribute of a function."""
_CAPABILITY = 75, 76
"""Those of the major and the minor version of a device."""
_TRAPS = frozenset([700, 714, 715, 716, 717, 718, 719])
"""The driver's errors for which a running kernel is to blame."""


class Launch(NamedTuple):
    cubin: bytes
    name: str
    blocks: int
    threads: int
    shared: int
    memory: bytes
    pointers: list[int]
    """The first arguments, as offsets into `memory`."""
    scalars: list[int]


class Trap(Exception):
    """The kernel was stopped, or did not end."""


def _driver():
    library = ctypes.CDLL("libcuda.so.1")

    def call(name, *arguments):
        if status := getattr(library, name)(*arguments):
            library.cuGetErrorName(status, ctypes.byref(text := ctypes.c_char_p()))
            raise (Trap if status in _TRAPS else RuntimeError)(f"{name}: {text.value.decode()}")

    call("cuInit", 0)
    return call


def capability():
    """Of the first GPU: 90 for an H100."""
    call, digits = _driver(), [ctypes.c_int(), ctypes.c_int()]
    for digit, attribute in zip(digits, _CAPABILITY, strict=True):
        call("cuDeviceGetAttribute", ctypes.byref(digit), attribute, 0)
    return 10 * digits[0].value + digits[1].value


def _run(call, arena, launch):
    module, function = ctypes.c_void_p(), ctypes.c_void_p()
    size, after = ctypes.c_size_t(len(launch.memory)), ctypes.create_string_buffer(launch.memory)
    call("cuModuleLoadData", ctypes.byref(module), launch.cubin)
    call("cuModuleGetFunction", ctypes.byref(function), module, launch.name.encode())
    call("cuFuncSetAttribute", function, _MOST_DYNAMIC_SHARED, launch.shared)
    call("cuMemcpyHtoD_v2", arena, launch.memory, size)
    # Triton adds two pointers to scratch memory.
    numbers = [*(arena.value + at for at in launch.pointers), *launch.scalars, 0, 0]
    cells = list(map(ctypes.c_uint64, numbers))
    arguments = (ctypes.c_void_p * len(cells))(*map(ctypes.addressof, cells))
    sizes = launch.blocks, 1, 1, launch.threads, 1, 1, launch.shared
    call("cuLaunchKernel", function, *sizes, None, arguments, None)
    call("cuMemcpyDtoH_v2", after, arena, size)
    call("cuModuleUnload", module)
    return after.raw[:-1]


def _serve():
    call, context, arena = _driver(), ctypes.c_void_p(), ctypes.c_uint64()
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    call("cuMemAlloc_v2", ctypes.byref(arena), ctypes.c_size_t(_ARENA_BYTES))
    with suppress(EOFError):
        while True:
            launch = Launch(*pickle.load(sys.stdin.buffer))
            try:
                reply = _run(call, arena, launch)
            except (Trap, RuntimeError) as error:
                reply = isinstance(error, Trap), str(error)
            pickle.dump(reply, sys.stdout.buffer)
            sys.stdout.flush()


class Launcher:
    def __init__(self):
        self._start()

    def _start(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._child = subprocess.Popen([sys.executable, "-IS", __file__], **pipes)

    def run(self, launch):
        """The memory afterwards. After a failure, a new child starts while the caller goes on."""
        child = self._child
        try:
            pickle.dump(tuple(launch), child.stdin)
            child.stdin.flush()
            if not select.select([child.stdout], [], [], MOST_SECONDS)[0]:
                raise Trap(f"it has not ended after {MOST_SECONDS} s")
            if isinstance(reply := pickle.load(child.stdout), tuple):
                trapped, message = reply
                raise (Trap if trapped else RuntimeError)(message)
        except Exception:
            child.kill()
            self._start()
            raise
        return reply


if __name__ == "__main__":
    _serve()
