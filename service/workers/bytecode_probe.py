"""A trial reading of bytecode, in a process that is thrown away.

Text is measured before it is parsed. Bytecode cannot be: one wrong byte can corrupt the parser's
heap, which a worker would go on to use for other people's modules, and a few hundred bytes can
stand for terabytes of attributes.
"""

import os
import signal
from functools import cache
from typing import NoReturn

from ...encoders import dialects
from ...encoders.errors import InputError
from ...encoders.ir.containers import BYTECODE_MAGIC
from ...encoders.ir.mlir import Module
from ...encoders.ir.source import only_module
from ..calls import Call
from ..errors import Problem
from ..solving.run import Run

CPU_S, CPU_S_PER_BYTE = 1.0, 4e-6
_SOUND = b"sound"


@cache
def _load(dialect: dialects.Dialect | None) -> None:
    """Imports, once and for all, what each trial would otherwise import on its own clock."""
    Module.parse("")
    if dialect is not None:
        dialects.compiler(dialect)


def _try_reading(call: Call, seconds: float, report: int) -> NoReturn:
    try:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            run = Run(call.engine_request(), call.limits)
            run.module.text()
            for op in run.graph.ops:
                op.locator.frames(op.index)
            verdict = _SOUND
        except InputError as error:
            verdict = Problem.of(error).model_dump_json().encode()
        with open(report, "wb") as pipe:
            pipe.write(verdict)
    finally:
        os._exit(0)


def probe_bytecode(call: Call) -> None:
    """Raises unless the module is text, or bytecode that can be read safely. Only for workers."""
    content = only_module(call.request.content, call.limits)
    if isinstance(content, str) or not content.startswith(BYTECODE_MAGIC):
        return
    _load(call.request.dialect or dialects.detect(content))
    reading, writing = os.pipe()
    with open(reading, "rb") as pipe:
        try:
            if (child := os.fork()) == 0:
                _try_reading(call, CPU_S + CPU_S_PER_BYTE * len(content), writing)
        finally:
            os.close(writing)
        verdict = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == -signal.SIGPROF:
        detail = "the bytecode is corrupt, or expands out of all proportion to its size"
        raise InputError("too_complex", detail)
    if status or not verdict:
        raise InputError("parse_error", "the bytecode is corrupt: MLIR cannot read it")
    if verdict != _SOUND:
        raise Problem.model_validate_json(verdict).error()
