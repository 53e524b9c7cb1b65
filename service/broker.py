"""What servers and worker nodes agree on: the Celery application, and the keys in Redis."""

from typing import Any

import celery

from .settings import Settings
from .store.redis import NAMESPACE

TASK = "tilesat.perform"
QUEUE = f"{NAMESPACE}tasks"
ANY_NODE = f"{NAMESPACE}nodes"
"""There for as long as some node is alive."""


def node_key(name: str) -> str:
    """There for as long as that node is alive."""
    return f"{NAMESPACE}node:{name}"


def result_key(task_id: str) -> str:
    return f"celery-task-meta-{task_id}"


def create_celery(settings: Settings, *, results: bool) -> Any:
    """Only nodes are given Celery's result backend: servers read the results from Redis."""
    app = celery.Celery("tilesat", broker=settings.broker, set_as_current=False)
    longest_s = settings.max_timeout_s + settings.queue_timeout_s + 60
    app.conf.update(
        result_backend=settings.broker if results else None,
        task_serializer="json",
        result_serializer="json",
        accept_content=["json"],
        result_accept_content=["json"],
        task_default_queue=QUEUE,
        task_track_started=True,
        task_publish_retry=False,
        result_expires=int(longest_s),
        result_backend_always_retry=True,
        result_backend_max_retries=20,
        # A node takes a task only when a process is free for it.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_enable_prefetch_count_reduction=False,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_lost_wait=1,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={
            "visibility_timeout": longest_s,
            "socket_timeout": 5,
            "socket_connect_timeout": 2,
            **({} if results else {"max_retries": 0}),
        },
    )
    return app
