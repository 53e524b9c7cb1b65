"""`tilesat worker`: a Celery node that performs calls, and says that it is alive."""

import logging
import os
import secrets
import socket
import threading
import time
from typing import Any

from celery import signals

from ..encoders.errors import InputError
from .broker import ANY_NODE, TASK, create_celery, node_key
from .calls import Call
from .logs import log_as_json, request_id
from .problems import Problem
from .settings import Settings
from .store.interface import StoreError
from .store.redis import as_store_error, connect
from .workers import TASKS_PER_PROCESS

_log = logging.getLogger("tilesat")


def _beat(name: str, settings: Settings) -> None:
    redis, life_ms = connect(settings.broker or ""), int(1000 * settings.lease_s)
    while True:
        try:
            with as_store_error():
                redis.set(node_key(name), 1, px=life_ms)
                redis.set(ANY_NODE, 1, px=life_ms)
        except StoreError as error:
            _log.warning("the broker is unavailable: %s", error)
        time.sleep(settings.lease_s / 5)


def work(settings: Settings) -> None:
    """Until SIGTERM, after which it finishes the tasks that it has begun."""
    log_as_json()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from .preload import tasks

    def perform(call: str, request: str | None) -> dict[str, Any]:
        request_id.set(request)
        try:
            return {"result": tasks.perform(Call.model_validate_json(call))}
        except InputError as error:
            return {"problem": Problem.of(error).model_dump(mode="json")}

    # A node that is started again is another node: what the last one held is lost.
    name = f"tilesat-{secrets.token_hex(4)}@{socket.gethostname()}"
    heart = threading.Thread(target=_beat, args=(name, settings), daemon=True)
    signals.setup_logging.connect(lambda **_: None, weak=False)
    signals.worker_process_init.connect(lambda **_: tasks.start(settings), weak=False)
    signals.worker_ready.connect(lambda **_: heart.start(), weak=False)
    signals.worker_ready.connect(lambda **_: _log.info("%s is ready", name), weak=False)
    app = create_celery(settings, results=True)
    app.task(name=TASK)(perform)
    app.Worker(
        hostname=name,
        concurrency=settings.workers,
        max_tasks_per_child=TASKS_PER_PROCESS,
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()
