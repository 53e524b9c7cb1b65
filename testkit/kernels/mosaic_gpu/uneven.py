"""Random formulas of uneven width. Every value is a small integer, so results are exact."""

import random
from math import prod

import jax.numpy as jnp
from jax import lax

from .cases import bf16, f16, f32, i8, i32
from .numpy_style import Formula, Input, weight

_WIDTHS = (3, 7, 10, 24, 33, 50, 77, 100, 130, 197, 200, 333, 1000, 1001, 4099)
_LEADING = ((), (1,), (2,), (3,), (4,), (7,), (8,), (16,), (50,), (64,), (128,), (2, 4), (5, 8))
_MOST_ELEMENTS = 10_000
_REDUCTIONS = (jnp.sum, jnp.sum, jnp.max, jnp.min)


def _small(x):
    """Wraps around, so that no wrong sum is hidden."""
    return lax.rem(x.astype(i32), 31).astype(x.dtype)


def _statistic(rng, rank):
    reduction = rng.choice(_REDUCTIONS)
    axis = rng.choice([-1, -1, rng.randrange(rank), None])
    return lambda x, *_: _small(x - reduction(x, axis, keepdims=axis is not None))


def _positions(rng, rank):
    axis, is_float = rng.randrange(rank), rng.random() < 0.3

    def step(x, *_):
        positions = lax.broadcasted_iota(f32 if is_float else i32, x.shape, axis)
        return _small(x + positions).astype(x.dtype)

    return step


def _weighted(rng, rank):
    return lambda x, row, column: _small(x * row + column)


def _quotient(rng, rank):
    return lambda x, row, _: lax.div(x.astype(i32) * 9, abs(x * row).astype(i32) + 1).astype(
        x.dtype
    )


def _rotation(rng, rank):
    share = rng.choice([2, 2, 3])

    def step(x, *_):
        cut = x.shape[-1] // share
        return jnp.concatenate([-x[..., cut:], x[..., :cut]], -1)

    return step


def _loop(rng, rank):
    body, from_zeros = _statistic(rng, rank), rng.random() < 0.5

    def step(x, *_):
        start = jnp.zeros_like(x) if from_zeros else x
        return lax.fori_loop(0, 2, lambda _, y: body(y + x), start)

    return step


_STEPS = (_statistic, _statistic, _statistic, _positions, _weighted, _quotient, _rotation, _loop)


def uneven(seed):
    rng = random.Random(seed)
    shape = (_MOST_ELEMENTS + 1,)
    while prod(shape) > _MOST_ELEMENTS:
        shape = (*rng.choice(_LEADING), rng.choice(_WIDTHS))
    stored, computed = rng.choice([f32, f32, bf16, f16, i32, i8]), rng.choice([f32, f32, i32])
    steps = [rng.choice(_STEPS)(rng, len(shape)) for _ in range(rng.randint(1, 3))]
    totals = len(shape) > 1 and rng.random() < 0.4

    def function(*arrays):
        x, row, column = (array.astype(f32).astype(computed) for array in arrays)
        for step in steps:
            x = step(x, row, column)
        result = _small(x).astype(f32).astype(stored)
        return (result, x.sum(-1)) if totals else result

    column = Input((*shape[:-1], 1), f32)
    return Formula(function, (Input(shape, stored), weight(shape[-1], dtype=f32), column))
