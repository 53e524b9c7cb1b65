"""The server's settings. Each can also be set as `TILESAT_<NAME>`."""

import os

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from ..encoders.source import Limits


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TILESAT_")

    workers: int = Field(min(os.cpu_count() or 1, 8), ge=1)
    timeout_s: float = Field(30.0, gt=0)
    worker_memory_bytes: int = 4 << 30
    max_module_bytes: int = Limits.module_bytes
    max_ops: int = Limits.ops
    max_nesting: int = Limits.nesting

    @property
    def limits(self) -> Limits:
        return Limits(self.max_module_bytes, self.max_ops, self.max_nesting)
