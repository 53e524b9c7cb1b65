"""What a libtpu has said before, kept in the result cache so that no process asks it twice."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ....service.settings import Settings
from ....service.store import open_store
from ....service.store.interface import StoreError
from .calls import Kernel
from .compiler import Compiler, Schedule


class Memory:
    """Unless it is `lasting`, it stores nothing and ends with the process."""

    def __init__(self, compiler: Compiler, lasting: bool) -> None:
        self.compiler = compiler
        self._shelf = open_store(Settings(broker=None)).cache if lasting else None
        self._recent: dict[str, bytes] = {}

    def _key(self, question: tuple[object, ...]) -> str:
        asked = (self.compiler.version, os.environ.get("LIBTPU_INIT_ARGS"), question)
        return f":libtpu-1-{hashlib.sha256(repr(asked).encode()).hexdigest()}"

    def recall(self, *question: object) -> Any:
        key = self._key(question)
        stored = self._recent.get(key)
        if stored is None and self._shelf:
            with suppress(StoreError):
                stored = self._shelf.get(key, touch=True)
        return stored and json.loads(stored)

    def keep(self, answer: object, *question: object) -> None:
        key = self._key(question)
        self._recent[key] = stored = json.dumps(answer).encode()
        if self._shelf:
            with suppress(StoreError):
                self._shelf.put(key, stored)

    def compile(self, kernel: Kernel, chip: str) -> Schedule:
        """A schedule holds wherever the kernel is written. A refusal names its lines."""
        call = kernel.call()
        anywhere = replace(call, config=kernel.config_without_locations())
        if known := self.recall(anywhere, chip) or self.recall(call, chip):
            return Schedule(*known)
        schedule = self.compiler.compile(call, chip)
        if not schedule.transient:
            asked = anywhere if schedule.error is None else call
            self.keep([schedule.bundles, schedule.error], asked, chip)
        return schedule
