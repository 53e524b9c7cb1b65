"""What became of each kernel of a run: the same object in a hook, in a file and on a server."""

import linecache
from collections import Counter
from datetime import UTC, datetime
from statistics import geometric_mean
from typing import Annotated, Any, ClassVar, Literal, Self, get_args
from uuid import uuid4

from pydantic import BaseModel, ConfigDict, Field, computed_field

from .names import ANONYMOUS, function_at, identify
from .schemas import Result

type Compiler = Literal["mosaic_gpu", "triton", "gluon", "mosaic_tpu"]
type Outcome = Literal["changed", "kept", "fallen_back", "passed_by", "failed", "pending"]
"""`changed` compiled with our layouts, and `kept` with stock's because we had none better.
`fallen_back` is stock's because tilesat failed, and `passed_by` was never shown to the solver.
`failed` ended in an error, such as a conflict. Only a batch has `pending` ones."""

type Fate = Literal["chosen", "timed", "predicted_slower", "repeat", "does_not_fit", "failed"]
"""A `repeat` has the module of another config. One that `failed` did not compile."""

type _BlockName = Annotated[str, Field(max_length=32)]
type _BlockSize = Annotated[int, Field(ge=1, le=1 << 20)]

MOST_CONFIGS = 512
"""That a tuning keeps."""
_FIGURES = {"target", "status", "cost", "baseline_cost", "lower_bound", "cached"}


def _new_id() -> str:
    return uuid4().hex[:16]


class Timing(BaseModel):
    """One form of a kernel that tuning tried."""

    label: str = Field(
        "", max_length=200, description="What tells it from the others, such as its warps."
    )
    cost: int | None = Field(None, description="As the model predicts it.")
    milliseconds: float | None = Field(None, gt=0, description="None if the form was dropped.")
    stock: bool = False
    chosen: bool = False


class ConfigReport(BaseModel):
    """One config of a `triton.autotune`."""

    label: str = Field(max_length=1000)
    fate: Fate
    reason: str | None = Field(None, max_length=4000, description="For people.")
    predicted_milliseconds: float | None = Field(None, gt=0)
    milliseconds: float | None = Field(None, gt=0)


class Tuning(BaseModel):
    """Which form of a kernel won. Whoever reads it solves and compiles that form for itself."""

    model_config = ConfigDict(extra="forbid")

    format: Literal[1] = 1
    configuration: str = Field("", max_length=1000, description="As the program's autotuner chose.")
    warps: int = Field(ge=1, le=64)
    blocks: dict[_BlockName, _BlockSize] = Field({}, max_length=8, description="Inductor's.")
    answer: int | None = Field(None, ge=0, lt=16, description="Among the alternatives, or stock's.")
    alternatives: int = Field(8, ge=1, le=16, description="How many the solver was asked for.")
    cost: int | None = Field(None, description="That answer's, to know it again.")
    timings: list[Timing] = Field([], max_length=64)
    configs: list[ConfigReport] = Field([], max_length=MOST_CONFIGS)


class KernelReport(BaseModel):
    """One compiled form of a kernel. Its other specialisations share its name and line."""

    key: str = Field(default_factory=_new_id, description="For Triton, the compiled kernel's hash.")
    name: str
    file: str | None = None
    line: int | None = None
    compiler: Compiler | None = Field(description="Null for a module that was never read.")
    target: str | None = None
    outcome: Outcome
    reason: str | None = Field(None, description="Why it has that outcome, for people.")
    status: str | None = Field(None, description="The solve's.")
    cost: int | None = None
    baseline_cost: int | None = Field(None, description="Of stock's layouts, if they are known.")
    lower_bound: int | None = None
    waste: int | None = Field(None, description="The part of `cost` that no op needs by itself.")
    predicted_gain: float | None = Field(
        None, gt=0, description="The choice's `speedup` or, with no choice, stock's cost over ours."
    )
    timings: list[Timing] = []
    tuned_earlier: bool = Field(False, description="Its timings are another process's.")
    configs: list[ConfigReport] = Field([], description="Of the latest autotuning that chose it.")
    configs_earlier: bool = Field(False, description="Their times are another process's.")
    seconds: float = Field(0.0, description="What tilesat added to its compilation.")
    solve_id: str | None = None
    cached: bool = Field(False, description="The result cache had the answer.")
    from_compiler_cache: bool = Field(False, description="An earlier process compiled it.")

    new_key: ClassVar = staticmethod(_new_id)

    @classmethod
    def of(cls, module: str, compiler: Compiler, **fields: Any) -> Self:
        """Named and placed as the module's text says."""
        name, line, files = identify(module)
        file = files[0] if files else None
        if name == ANONYMOUS and file and line:
            name = function_at("".join(linecache.getlines(file)), line) or name
        known = {"name": name or ANONYMOUS, "file": file, "line": line, "outcome": "pending"}
        return cls(compiler=compiler, **known | fields)

    @computed_field(description="Stock's time over the chosen form's.")  # type: ignore[prop-decorator]
    @property
    def measured_gain(self) -> float | None:
        stock = next((t.milliseconds for t in self.timings if t.stock), None)
        chosen = next((t.milliseconds for t in self.timings if t.chosen), None)
        return stock / chosen if stock and chosen else None

    def solved(self, result: Result) -> Self:
        """With the result's figures. Layouts that cost what stock's do are stock's."""
        cost, baseline = result.cost, result.baseline_cost
        is_mended = any(warning.code == "mended" for warning in result.warnings)
        figures = {
            "outcome": "kept" if cost == baseline and not is_mended else "changed",
            "reason": "; ".join(map(str, result.warnings)) or None,
            "predicted_gain": baseline / cost if cost and baseline else None,
            "solve_id": result.id,
            "waste": result.waste,
            **result.model_dump(include=_FIGURES),
        }
        if choice := result.choice:
            figures |= {
                "outcome": "kept" if choice.stock else "changed",
                "reason": figures["reason"] or choice.message,
                "predicted_gain": choice.speedup,
            }
        if result.conflict or cost is None:
            reason = result.conflict.summary if result.conflict else "no layouts were found in time"
            figures |= {"outcome": "failed", "reason": reason}
        elif result.status == "valid":
            figures |= {"outcome": "kept", "predicted_gain": None}
        return self.model_copy(update=figures)


class RunReport(BaseModel):
    """The kernels of one `tilesat run`, one batch, or one hook so far."""

    format: Literal[1] = 1
    id: str = Field(default_factory=_new_id, pattern=r"^[A-Za-z0-9_-]{1,64}$")
    command: list[str] = []
    started: datetime = Field(default_factory=lambda: datetime.now(UTC))
    seconds: float = 0.0
    exit_status: int | None = Field(None, description="Minus its number, if a signal ended it.")
    server: str | None = Field(None, description="The URL of the server that has its solves.")
    kernels: list[KernelReport] = []

    @property
    def counts(self) -> dict[Outcome, int]:
        seen = Counter(kernel.outcome for kernel in self.kernels)
        return {outcome: seen[outcome] for outcome in get_args(Outcome.__value__)}

    @property
    def predicted_gain(self) -> float | None:
        """The geometric mean over the kernels that were changed."""
        return _mean([k.predicted_gain for k in self.kernels if k.outcome == "changed"])

    @property
    def measured_gain(self) -> float | None:
        """The geometric mean over the kernels that were timed."""
        return _mean([kernel.measured_gain for kernel in self.kernels])


def _mean(gains: list[float | None]) -> float | None:
    return geometric_mean(known) if (known := [gain for gain in gains if gain]) else None
