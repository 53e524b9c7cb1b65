import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ml_dtypes import bfloat16, finfo, float8_e4m3fn, float8_e5m2

from tilesat.clients.triton.autotuning.rounding import agree

TYPES = [np.float32, np.float16, bfloat16, float8_e4m3fn, float8_e5m2]
X = np.random.default_rng(0).normal(size=(128, 256)).astype(np.float32)


def agree_as(kind, ours, theirs):
    stored = (np.array_split(np.float32(x.astype(kind)).ravel(), 3) for x in (ours, theirs))
    return agree(zip(*stored, strict=True), finfo(kind))


@given(st.sampled_from(TYPES), st.integers(0, 1 << 16), st.sampled_from([2, 8, 32]))
def test_another_order_of_summation_agrees(kind, seed, lanes):
    x = np.random.default_rng(seed).normal(1, 3, (256, 512)).astype(np.float32)

    def normalised(total):
        centred = x - total(x) / 512
        return centred / np.sqrt(total(centred * centred) / 512)

    by_lanes = normalised(lambda v: v.reshape(256, -1, lanes).sum(1).sum(1, keepdims=True))
    assert agree_as(kind, by_lanes, normalised(lambda v: v.sum(1, keepdims=True)))


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("factor", [0, 0.6, -1])
def test_wrong_numbers_disagree_however_coarse_their_type(kind, factor):
    assert not agree_as(kind, X * factor, X)


@pytest.mark.parametrize("fill", [-1e30, -np.inf, np.nan])
def test_what_a_mask_fills_in_excuses_nothing(fill):
    def masked(x, diagonal=0):
        return np.where(np.tri(*x.shape, diagonal, bool), x, fill)

    assert agree_as(np.float32, masked(X * (1 + 1e-6)), masked(X))
    assert not agree_as(np.float32, masked(-X), masked(X))
    assert not agree_as(np.float32, masked(X, 1), masked(X))
    assert not agree_as(np.float32, masked(X), masked(X, 1))


def test_small_probabilities_count_beside_large_ones():
    p = np.exp(4 * X) / np.exp(4 * X).sum(1, keepdims=True)
    assert not agree_as(bfloat16, np.where(p < 0.02, 0, p), p)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("value", [0, 1.5])
def test_one_result_may_round_the_other_way(kind, value):
    x = np.full(8, value, kind)
    other = x.copy()
    other[3] = np.nextafter(x[3], kind(2))
    assert other[3] != x[3] and agree_as(kind, other, x)
