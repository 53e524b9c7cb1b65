"""The winners of tuning, by token and by a client's key for a kernel, its size and its GPU."""

from contextlib import suppress

from ..reports import Tuning
from .interface import Shelf


class Tunings:
    def __init__(self, shelf: Shelf) -> None:
        self.shelf = shelf

    def get(self, owner: str, key: str) -> Tuning | None:
        # Not counted as a use: each rank of a job would write to the file, and sync it.
        with suppress(ValueError):
            return Tuning.model_validate_json(self.shelf.get(f"{owner}:1:{key}", touch=False) or "")
        return None

    def put(self, owner: str, key: str, tuning: Tuning) -> None:
        self.shelf.put(f"{owner}:1:{key}", tuning.model_dump_json().encode())
