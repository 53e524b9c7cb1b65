"""Small kernels whose pins an untested libtpu must get right in the simulator.

Pins rest on undocumented behaviour. If that changed, a pinned kernel could still compile, and
compute wrong numbers. There is a canary for each kind of pin.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from ...service.schemas import Result
from ..errors import NoAnswer
from .libtpu.calls import kernels_of
from .libtpu.compiler import REGISTERS, Compiler
from .simulator import simulate

type _Solve = Callable[[bytes, str], Result]


class Canary(NamedTuple):
    """The numbers are small integers, so that no rounding can differ from NumPy's."""

    kernel: Callable[..., None]
    shapes: tuple[tuple[int, ...], ...]
    expected: Callable[..., Any]
    dtype: Any = np.float32
    scratch: tuple[Any, ...] = ()


def _of_values(
    function: Callable[..., Any], *shapes: tuple[int, ...], dtype: Any = np.float32
) -> Canary:
    def kernel(*refs: Any) -> None:
        refs[-1][...] = function(*(ref[...] for ref in refs[:-1]))

    return Canary(kernel, shapes, function, dtype)


def _rows(x: Any, y: Any, z: Any) -> Any:
    return (x[1:] * y + z - x[:-1]) * z


def _lanes(x: Any, y: Any, z: Any) -> Any:
    return (x[:, 1:] * y + z - x[:, :-1]) * z


def _column(x: Any, y: Any) -> Any:
    rows = x.max(axis=1)
    return (rows * y + rows) * x.min(axis=0) - y


def _mask(x: Any, y: Any) -> Any:
    return x.__array_namespace__().where((x > 0)[:, None], y, 0)


def _sliding(x: Any, out: Any, scratch: Any) -> None:
    scratch[...] = x[...]
    out[...] = lax.fori_loop(0, 3, lambda i, total: total + scratch[pl.ds(i, 8), :], x[:8])


CANARIES = {
    "rows": _of_values(_rows, (65, 256), (64, 256), (64, 256)),
    "packed rows": _of_values(_rows, (65, 256), (64, 256), (64, 256), dtype=jnp.bfloat16),
    "lanes": _of_values(_lanes, (32, 257), (32, 256), (32, 256)),
    "column": _of_values(_column, (128, 128), (128,)),
    "mask": _of_values(_mask, (32,), (32, 128)),
    "scratch": Canary(
        _sliding,
        ((16, 256),),
        lambda x: 2 * x[:8] + x[1:9] + x[2:10],
        scratch=(pltpu.VMEM((16, 256), jnp.float32),),
    ),
}


def _fault(canary: Canary, compiler: Compiler, solve: _Solve, chip: str) -> str | None:
    rng = np.random.default_rng(0)
    inputs = [rng.integers(-5, 6, shape).astype(canary.dtype) for shape in canary.shapes]
    expected = canary.expected(*inputs)
    output = jax.ShapeDtypeStruct(expected.shape, expected.dtype)
    call = pl.pallas_call(canary.kernel, output, scratch_shapes=canary.scratch, name="canary")
    [kernel] = kernels_of(call, inputs, chip)
    module = solve(kernel.bytecode, chip).module or ""
    schedule = compiler.compile(kernel.with_module(module).call(), chip)
    if schedule.transient:
        raise NoAnswer(f"libtpu could not compile a canary: {schedule.error}")
    if schedule.error:
        return "was refused"
    try:
        [got] = simulate(schedule.stages[REGISTERS], inputs, [output])
    except Exception as error:
        return f"could not be simulated ({type(error).__name__}: {error})"
    return None if np.array_equal(got, expected) else "computed wrong numbers"


def objection(compiler: Compiler, solve: _Solve, chip: str) -> str | None:
    """What became of the first canary that failed. NoAnswer if there is no telling."""

    def first_fault() -> str | None:
        with closing(compiler.dumping(REGISTERS)) as dumping, jax.enable_x64(False):
            for name, canary in CANARIES.items():
                if fault := _fault(canary, dumping, solve, chip):
                    return f'the canary "{name}" {fault}'
        return None

    # A new thread is outside the mesh and the trace that the user's kernel is lowered in.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(first_fault).result()
