"""Random arguments for serving kernels, on torch's default device."""

from typing import NamedTuple

import torch

BF16, FP8 = torch.bfloat16, torch.float8_e4m3fn
GROUP, PAGE = 128, 16
"""The weights that share a scale, and the tokens in a page of a cache."""
EXPERTS, CHOSEN, EXPERT_OUTPUTS, EXPERT_INPUTS = 64, 8, 1536, 2048


def values(*shape, kind=BF16):
    return torch.randn(shape, dtype=BF16 if kind == FP8 else kind).to(kind)


def bits(*shape, kind):
    """Any integers of the type, such as packed weights."""
    limits = torch.iinfo(kind)
    return torch.randint(limits.min, limits.max + 1, shape, dtype=kind)


def scales(*shape, kind=torch.float32):
    return torch.empty(shape).uniform_(0.01, 0.03).to(kind)


def multiples(count, step):
    return step * torch.arange(count, dtype=torch.int32)


def repeated(count, value):
    return torch.full((count,), value, dtype=torch.int32)


def shuffled(count):
    return torch.randperm(count, dtype=torch.int32)


class Routes(NamedTuple):
    """Tokens sorted by expert. Each expert's rows are padded to whole blocks."""

    rows: torch.Tensor
    expert_of_block: torch.Tensor
    row_count: torch.Tensor


def choices(tokens):
    return torch.rand(tokens, EXPERTS).argsort()[:, :CHOSEN].int().contiguous()


def routes(chosen, block):
    chosen, padding = chosen.flatten(), chosen.numel()
    counts = chosen.bincount(minlength=EXPERTS)
    groups = chosen.argsort(stable=True).int().split(counts.tolist())
    rows = torch.cat([part for g in groups for part in (g, repeated(-len(g) % block, padding))])
    experts = multiples(EXPERTS, 1).repeat_interleave((counts + block - 1) // block)
    return Routes(rows, experts, repeated(1, len(rows)))


def block_scaled(rows, columns, kind, depth=7168):
    """The arguments of a matmul whose operands have a scale for each 128 elements of K."""
    make = values if kind == FP8 else bits
    factors = scales(rows, depth // GROUP), scales(columns // GROUP, depth // GROUP)
    operands = (make(count, depth, kind=kind) for count in (rows, columns))
    return *operands, *factors, [GROUP, GROUP], BF16


def row_scaled(rows, columns=8192, depth=4096):
    """Those of an int8 matmul with a scale for each row and for each column."""
    left, right = (bits(count, depth, kind=torch.int8) for count in (rows, columns))
    return left, right.t(), scales(rows, 1), scales(columns, 1)


def quantised_experts(tokens, width):
    """Activations, weights of `width` bits, room for the results, and the weights' scales."""
    kind, matrices = torch.uint8 if width == 4 else torch.int8, (EXPERTS, EXPERT_OUTPUTS)
    weights = bits(*matrices, EXPERT_INPUTS * width // 8, kind=kind)
    factors = scales(*matrices, EXPERT_INPUTS // GROUP, kind=BF16)
    return values(tokens, EXPERT_INPUTS), weights, values(tokens, CHOSEN, EXPERT_OUTPUTS), factors


def decoding(batch, heads, slots, latent, cache=BF16):
    """Queries, keys, values and room for the results. In MLA, values are part of the keys."""
    k = values(*slots, 576 if latent else 128, kind=cache)
    v = k[..., :512] if latent else values(*k.shape, kind=cache)
    return values(batch, heads, k.shape[-1]), k, v, values(batch, heads, v.shape[-1])
