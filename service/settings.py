"""The settings of the server, the workers and the in-process client. Each is `TILESAT_<NAME>`."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from ..encoders.ir.source import Limits


def expanded(path: Path) -> Path:
    """No shell has seen a path from a Dockerfile, a unit file or `--flag=~/x`."""
    return Path(os.path.expanduser(os.path.expandvars(path))).absolute()


def _user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "tilesat")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="TILESAT_", env_ignore_empty=True, hide_input_in_errors=True
    )

    workers: int = Field(min(os.cpu_count() or 1, 8), ge=1)
    broker: str | None = Field(None, pattern="^rediss?://", repr=False)
    data_dir: Annotated[Path, AfterValidator(expanded)] = Field(default_factory=_user_cache)

    token_file: Annotated[Path, AfterValidator(expanded)] | None = None
    allow_anonymous: bool = False
    allowed_hosts: Annotated[tuple[str, ...], NoDecode] = ()

    timeout_s: float = Field(30.0, gt=0)
    max_timeout_s: float = Field(3600.0, gt=0)
    worker_memory_bytes: int = Field(4 << 30, gt=0)
    max_module_bytes: int = Field(Limits.module_bytes, gt=0)
    max_batch_bytes: int = Field(1 << 28, gt=0)
    max_ops: int = Field(Limits.ops, gt=0)
    max_nesting: int = Field(Limits.nesting, gt=0)
    max_queue: int = Field(256, ge=0)
    queue_timeout_s: float = Field(60.0, gt=0)
    upload_timeout_s: float = Field(60.0, gt=0)
    drain_s: float = Field(45.0, ge=0)

    cache_bytes: int = Field(1 << 30, ge=0)
    history_bytes: int = Field(1 << 30, ge=0)
    tuning_bytes: int = Field(1 << 28, ge=0)
    cache_days: float = Field(30.0, gt=0)
    history_days: float = Field(30.0, gt=0)

    max_jobs: int = Field(10_000, ge=0)
    job_deadline_s: float = Field(3600.0, gt=0)
    job_days: float = Field(1.0, gt=0)
    lease_s: float = Field(5.0, gt=0)
    """How long a server or a node may be silent before its work is given to another."""

    @field_validator("allowed_hosts", mode="before")
    @classmethod
    def _split_hosts(cls, hosts: object) -> object:
        return hosts.replace(",", " ").split() if isinstance(hosts, str) else hosts

    @property
    def limits(self) -> Limits:
        return Limits(self.max_module_bytes, self.max_ops, self.max_nesting)
