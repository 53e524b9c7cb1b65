"""Lends Inductor's compile workers to the searches of one graph's kernels."""

import os
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from ..stages import setting
from .backlog import Backlog
from .forms import Sizes, Workers
from .tuner import Tuner

_VARIABLES = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "TRITON_LIBDEVICE_PATH")
_SETTINGS = ("use_static_triton_launcher", "static_launch_user_defined_triton_kernels")
"""The program may have changed these since its workers started."""

_graph: ContextVar[tuple[Backlog, object] | None] = ContextVar("graph", default=None)


def call_graph(tuner: Tuner, call: Any, *arguments: Any, **named: Any) -> Any:
    """Its kernels are tuned by the time that it returns: the next call may be a capture."""
    backlog, graph = Backlog(tuner.guarded), None
    with tuner.guarded():
        graph = backlog, tuner.device.queue()
    try:
        with setting(_graph, graph):
            outcome = call(*arguments, **named)
            backlog.work()
        return outcome
    finally:
        backlog.jobs.clear()  # A traceback would keep their copies.


def backlog_here(tuner: Tuner) -> Backlog | None:
    """None on another stream than the graph began on. A CUDA graph warms up on one, in a pool of
    memory where no copy may be left."""
    graph = _graph.get()
    return graph[0] if graph and graph[1] == tuner.device.queue() else None


def keep_up(tuner: Tuner) -> None:
    """At each launch, since the program may have taken more memory since the last."""
    if (graph := _graph.get()) and graph[0].jobs:
        with tuner.guarded():
            if (backlog := backlog_here(tuner)) and tuner.can_tune:
                backlog.work(tuner.device.can_hold)


def _compile(path: str, name: str, surroundings: tuple[Any, Any], config: Any) -> Any:
    tasks = import_module("torch._inductor.runtime.compile_tasks")

    def load() -> Any:
        autotuner = getattr(tasks._reload_python_module(Path(path).stem, path, False), name)
        autotuner.configs = [config]
        return autotuner

    return tasks._worker_compile_triton(load, *surroundings)[0].compile_results[0]


def workers_for(autotuner: Any, configured: Callable[[Sizes], Any]) -> Workers | None:
    """None if the program has none, or they are still starting."""
    compiler = import_module("torch._inductor.async_compile").AsyncCompile
    if not (autotuner.filename and compiler.use_process_pool()):
        return None
    config = import_module("torch._inductor.config")
    surroundings = (
        {name: os.environ[name] for name in _VARIABLES if name in os.environ},
        {name: getattr(config, name) for name in _SETTINGS if hasattr(config, name)},
    )
    task = partial(_compile, autotuner.filename, autotuner.fn.__name__, surroundings)
    return Workers(compiler.process_pool().submit, lambda sizes: partial(task, configured(sizes)))
