"""Ops of flash-linear-attention. Each gives its function, and inputs that need gradients."""

from importlib import import_module

import torch
from torch.nn.functional import logsigmoid, normalize

DEVICE = "cuda"
BATCH, TOKENS, HEADS = 2, 4096, 16


def _random(*shape):
    return torch.randn(*shape, device=DEVICE, dtype=torch.bfloat16)


def _heads(*width):
    return _random(BATCH, TOKENS, HEADS, *width)


def _unit(width):
    return normalize(_heads(width), dim=-1)


def _gates(*width):
    return logsigmoid(_heads(*width).float()) / 16


def _qkv(width=128):
    return [_heads(width) for _ in "qkv"]


def _ttt():
    norm = [1 + _random(HEADS, 64) / 8, _random(HEADS, 64) / 8]
    return [_unit(64), _unit(64), _heads(64), *norm, _heads(1).sigmoid() / 100]


UNSEEN = {
    "wall_attn.parallel_wall_attn": lambda: [*_qkv(64), _gates(64) / 8],
    "stickbreaking_attn.parallel_stickbreaking_attn": _qkv,
    "hgrn.chunk_hgrn": lambda: [_heads(128).flatten(2), _gates(128).flatten(2)],
    "ttt.chunk_ttt_linear": _ttt,
    "simple_gla.parallel_simple_gla": _qkv,
    "gated_oja_rule.chunk_gated_oja_rule": lambda: [
        *(_unit(128), _unit(128), _unit(64)),
        *(_gates(64), _heads().sigmoid()),
    ],
}
"""The model was fitted to none of them. Only the last shares kernels with ops that it was."""
FITTED = {
    "gated_delta_rule.chunk_gated_delta_rule": lambda: [
        *(_unit(128), _unit(128), _heads(128)),
        *(_gates(), _heads().sigmoid()),
    ],
    "retention.chunk_retention": _qkv,
}
OPS = {path.partition(".")[0]: (path, inputs) for path, inputs in (UNSEEN | FITTED).items()}


def training_step(name):
    """A function that runs the op forward and backward, and returns its output and gradients."""
    path, make = OPS[name]
    op = getattr(import_module(f"fla.ops.{name}"), path.partition(".")[2])
    torch.manual_seed(0)
    inputs = [tensor.requires_grad_() for tensor in make()]

    def step():
        output = op(*inputs)
        output = output[0] if isinstance(output, tuple) else output
        torch.manual_seed(1)
        gradients = torch.autograd.grad(output, inputs, torch.randn_like(output))
        return [output.detach(), *gradients]

    return step
