"""Input that tilesat refuses, and where it goes wrong."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Location:
    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class InputError(ValueError):
    """`code` is stable, for programs; `detail` names the cause, for people."""

    def __init__(self, code: str, detail: str, location: Location | None = None) -> None:
        super().__init__(code, detail, location)
        self.code, self.detail, self.location = code, detail, location

    def __str__(self) -> str:
        return f"{self.location}: {self.detail}" if self.location else self.detail
