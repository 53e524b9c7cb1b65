"""Kernels of LLM serving, which unpack or reuse an operand on its way to a dot."""

import numpy as np
import triton
import triton.language as tl

from .case import Case


@triton.jit
def int4_matmul(x, packed, scales, y, shift, M: tl.constexpr, BYTE: tl.constexpr):
    """Of M x 512 by 512 x 64. `BYTE` names how the weights' byte follows from k."""
    m, k, n = tl.arange(0, M), tl.arange(0, 32)[:, None], tl.arange(0, 64)[None, :]
    if BYTE == "divided":
        at = k // 2
    elif BYTE == "shifted":
        at = k >> 1
    elif BYTE == "rounded":
        at = (k - k % 2) // 2
    elif BYTE == "cleared":
        at = (k & -2) >> 1
    elif BYTE == "odd":
        at = (k + 1) // 2
    elif BYTE == "thirds":
        at = k // 3
    else:
        at = (k + shift) // 2 + 16
    pointers, total = packed + n * 320 + at, tl.zeros((M, 64), tl.float32)
    for start in range(0, 512, 32):
        nibbles = tl.load(pointers) >> k % 2 * 4 & 15
        weights = (nibbles.to(tl.float16) - 8) * tl.load(scales + n * 8 + (start + k) // 64)
        rows = tl.load(x + m[:, None] * 512 + start + tl.arange(0, 32)[None, :])
        total = tl.dot(rows, weights, total)
        pointers += 16
    tl.store(y + m[:, None] * 64 + n, total)


def int4_case(byte="divided", rows=16):
    return Case(int4_matmul, "*fp16 *u8 *fp16 *fp32 i32", {"M": rows, "BYTE": byte})


def int4_arguments(rows=16, shift=0):
    random = np.random.default_rng(0)
    x, scales = (random.integers(-2, 3, size).astype(np.float16) for size in (rows * 512, 512))
    packed = random.integers(0, 256, 64 * 320, np.uint8)
    return [x, packed, scales, np.zeros(rows * 64, np.float32), shift]


@triton.jit
def widened_scores(queries, cache, scale, out, length, TURNED: tl.constexpr):
    """Keys of 8 bits are scaled on their way to a dot."""
    heads, width, tokens = tl.arange(0, 16), tl.arange(0, 128), tl.arange(0, 32)
    q, factor = tl.load(queries + heads[:, None] * 128 + width[None, :]), tl.load(scale)
    total = tl.zeros((16, 32), tl.float32)
    for start in range(0, length, 32):
        if TURNED:
            tile = tl.load(cache + (start + tokens[:, None]) * 128 + width[None, :])
            keys = tl.trans((tile.to(tl.float32) * factor).to(tl.float16))
        else:
            tile = tl.load(cache + (start + tokens[None, :]) * 128 + width[:, None])
            keys = (tile.to(tl.float32) * factor).to(tl.float16)
        total += tl.abs(tl.dot(q, keys))
    tl.store(out + heads[:, None] * 32 + tokens[None, :], total)


def scores_case(turned=False):
    return Case(widened_scores, "*fp16 *i8 *fp32 *fp32 i32", {"TURNED": turned})


def scores_arguments():
    random = np.random.default_rng(0)
    queries = random.integers(-2, 3, 16 * 128).astype(np.float16)
    cache = random.integers(-8, 8, 96 * 128, np.int8)
    return [queries, cache, np.full(1, 2, np.float32), np.zeros(16 * 32, np.float32), 96]


@triton.jit
def latent_attention(queries, cache, slots, out, length):
    """The keys are also the values."""
    heads, width, tokens = tl.arange(0, 16), tl.arange(0, 256), tl.arange(0, 32)
    q = tl.load(queries + heads[:, None] * 256 + width[None, :])
    total = tl.zeros((16, 256), tl.float32)
    for start in range(0, length, 32):
        tile = tl.load(cache + tl.load(slots + start + tokens)[None, :] * 256 + width[:, None])
        total = tl.dot(tl.dot(q, tile).to(tl.float16), tl.trans(tile), total)
    tl.store(out + heads[:, None] * 256 + width[None, :], total)


LATENT = Case(latent_attention, "*fp16 *fp16 *i32 *fp32 i32", {}, num_stages=1)


def latent_arguments():
    random = np.random.default_rng(0)
    queries, cache = (random.integers(-1, 2, n * 256).astype(np.float16) for n in (16, 64))
    slots = random.permutation(64).astype(np.int32)
    return [queries, cache, slots, np.zeros(16 * 256, np.float32), 64]
