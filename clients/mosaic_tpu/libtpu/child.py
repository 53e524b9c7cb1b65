"""The only process that loads libtpu. A script: its environment needs jax, and not tilesat.

It reads one JSON request a line, and answers each with one JSON line. Its argument is an empty
folder for the compiler's dumps.
"""

import contextlib
import ctypes
import errno
import json
import os
import platform
import re
import shutil
import signal
import struct
import sys
from pathlib import Path
from typing import Any

# Without these libtpu asks a cloud metadata server about its host, and JAX claims a TPU.
COMPILE_ONLY = {
    "TPU_SKIP_MDS_QUERY": "1",
    "JAX_PLATFORMS": "cpu",
    "TPU_ACCELERATOR_TYPE": "v5litepod-4",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "TPU_LOG_DIR": "disabled",
    "ALLOW_MULTIPLE_LIBTPU_LOAD": "true",
    "JAX_ENABLE_COMPILATION_CACHE": "false",
}
LOADED = "loaded"
"""A file among the dumps. A crash before it is there is no kernel's fault."""

_FATAL_SIGNALS = ("SIGABRT", "SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGTRAP")
_SOCKET_SYSCALL = {"x86_64": 41, "aarch64": 198}
_CRASH_REPORTER = "/var/google"
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _SECCOMP_MODE_FILTER = 22, 38, 2


def _forbid_sockets() -> bool:
    """A seccomp filter that fails `socket`. Unlike a namespace, it needs no privilege."""
    number = _SOCKET_SYSCALL.get(platform.machine())
    if number is None:
        return False
    instructions = [
        (0x20, 0, 0, 0),  # load the system call's number
        (0x15, 0, 1, number),  # skip the next unless it is `socket`
        (0x06, 0, 0, 0x00050000 | errno.EACCES),
        (0x06, 0, 0, 0x7FFF0000),  # allow
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
    return not (
        prctl(_PR_SET_NO_NEW_PRIVS, word(1), word(0), word(0), word(0))
        or prctl(_PR_SET_SECCOMP, word(_SECCOMP_MODE_FILTER), program, word(0), word(0))
    )


def isolate() -> None:
    """Cuts this process off from the network, or ends it. Must come before any thread starts."""
    unshared = False
    with contextlib.suppress(OSError):
        os.unshare(os.CLONE_NEWNET)
        unshared = True
    # The crash reporter's socket is a file, which a network namespace does not hide.
    if not _forbid_sockets() and (not unshared or os.path.exists(_CRASH_REPORTER)):
        sys.exit("cannot cut libtpu off from the network on this machine")
    os.environ.update(COMPILE_ONLY)


def load(topology: str) -> Any:
    """Loads libtpu, and returns a device that can only be compiled for."""
    from jax.experimental import topologies

    device = topologies.get_topology_desc(topology, "tpu").devices[0]
    # Loading libtpu installs handlers that try to send a crash report.
    for name in _FATAL_SIGNALS:
        signal.signal(getattr(signal, name), signal.SIG_DFL)
    return device


def _lower(request: dict[str, Any]) -> Any:
    """A program that is only the kernel's custom call."""
    import jax

    sharding = jax.sharding.SingleDeviceSharding(load(request["topology"]))
    call = jax.ffi.ffi_call(
        "tpu_custom_call",
        [jax.ShapeDtypeStruct(*array) for array in request["results"]],
        has_side_effect=request["side_effects"],
        input_output_aliases=dict(request["aliases"]),
        custom_call_api_version=1,
        legacy_backend_config=request["config"],
    )
    operands = [jax.ShapeDtypeStruct(*array, sharding=sharding) for array in request["operands"]]
    return jax.jit(call, out_shardings=sharding).lower(*operands)


def failure(error: Exception) -> dict[str, Any]:
    """JAX's own error lacks the location that its cause has, whose callers can fill pages."""
    lines = str(error.__cause__ if "Mosaic" in str(error.__cause__) else error).splitlines()
    message = "\n".join(line[:600] for line in lines)[:3000]
    return {"error": message, "transient": "Mosaic" not in message}


def _compile(request: dict[str, Any], dumps: Path) -> dict[str, Any]:
    for folder in ("mosaic", "llo"):
        shutil.rmtree(dumps / folder, ignore_errors=True)
        (dumps / folder).mkdir()
    answer: dict[str, Any] = {}
    try:
        lowered = _lower(request)
        (dumps / LOADED).touch()
        lowered.compile()
    except Exception as error:
        answer = failure(error)
    answer["stages"] = {
        stage: path.read_text()
        for stage in request["stages"]
        for path in sorted((dumps / "mosaic").glob(f"*-post-{stage}.txt"))
    }
    for path in (dumps / "llo").glob("*schedule-analysis_final_bundles.txt"):
        report = path.read_text()
        total = re.search(r"total scheduled bundles:\s+(\d+)", report)
        if total and "tpu_custom_call" in report and "-TLP-" not in path.name:
            answer["bundles"] = int(total[1])
    return answer


def main() -> None:
    dumps = Path(sys.argv[1])
    isolate()
    flags = [
        os.environ.get("LIBTPU_INIT_ARGS", ""),
        f"--xla_jf_dump_to={dumps}/llo",
        "--xla_jf_dump_llo_text=true",
        "--xla_jf_dump_llo_pass_label_regex=final_bundles|schedule-analysis",
    ]
    if "--stages" in sys.argv:
        flags.append(f"--xla_mosaic_dump_to={dumps}/mosaic")
    os.environ["LIBTPU_INIT_ARGS"] = " ".join(flags)
    # Whatever the libraries print must not mix with the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        print(json.dumps(_compile(json.loads(line), dumps)), file=answers, flush=True)


if __name__ == "__main__":
    main()
