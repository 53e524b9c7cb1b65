"""What is asked: a verb, and what it needs of a module of some shape and size."""

from functools import cache
from typing import NamedTuple

from testkit.inputs import large_modules
from tilesat.clients import Client

from .meter import in_child

TARGETS = {"mosaic_gpu": "sm_90a", "triton": "sm_90a", "mosaic_tpu": "v5e"}
CONFLICTS = ("conflicts", "far")
_STEPS_A_PIECE = {"conflicts": 10, "pairs": 4}
"""So that all shapes of one size have a like number of ops."""


class Subject(NamedTuple):
    compiler: str
    shape: str
    size: int

    @property
    def count(self):
        return max(self.size // _STEPS_A_PIECE.get(self.shape, 1), 1)


def _written(subject):
    compiler, shape, _ = subject
    if compiler == "mosaic_gpu":
        return large_modules.mosaic_gpu(shape, subject.count)
    if compiler == "mosaic_tpu":
        from tilesat.encoders.mosaic_tpu.parsing import parse

        (kernel,) = large_modules.mosaic_tpu(shape, subject.count).kernels(TARGETS[compiler])
        return parse(kernel.bytecode, shape, None).text()
    from tilesat.encoders.triton.reading import generic_ttgir

    if shape in CONFLICTS:
        return generic_ttgir(large_modules.gluon(subject.count), shape, None)
    return generic_ttgir(large_modules.triton(shape, subject.count), shape, TARGETS[compiler])


@cache
def module_of(subject):
    """Triton's is stock's TTGIR, as the hook sends it."""
    return in_child(_written, subject)


def _solve(module, target):
    result = Client().solve(module, target, cache=False, view=True)
    values = [value.id for value in result.view.values if value.layout]
    return result.module, str(values[len(values) // 2])


@cache
def _solved(subject):
    """The module with its layouts, and a value from the middle of it."""
    return in_child(_solve, module_of(subject), TARGETS[subject.compiler])


def _algebra(verb, size):
    """Twenty steps stand for one operation, and two hundred for an access."""
    if verb == "layout":
        start, times = "(8,(4,16)):(64,(16,1))", max(size // 20, 1)
        return {"expression": " o ".join([start] * (times + 1))}
    reads = ["columns", "ldmatrix", "rows(2)", "columns(2)", "rows(4)"] * 3
    return {"shape": [128, 128], "writes": ["rows"], "reads": reads[: max(size // 200, 1)]}


def fields_of(verb, subject):
    """Of the request."""
    if subject.compiler == "algebra":
        return _algebra(verb, subject.size)
    fields = {"module": module_of(subject), "target": TARGETS[subject.compiler]}
    if verb == "check":
        fields["module"] = _solved(subject)[0]
    if verb == "why":
        fields["value"] = _solved(subject)[1]
    return fields
