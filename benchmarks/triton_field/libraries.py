"""Libraries' ops at real sizes. Each builder returns one step that calls them all.

They need torch and a GPU, and their library: liger-kernel 0.8, fla-core, conch-triton-kernels 1.3,
torchao 0.18, sageattention 1.0 or cut-cross-entropy 25.1.
"""

from functools import partial


def _values(*shape, dtype="bfloat16"):
    """Not a leaf, since some ops write into their inputs."""
    import torch

    return torch.randn(shape, dtype=getattr(torch, dtype), device="cuda").requires_grad_().clone()


def _forward_and_back(*calls):
    import torch

    def step():
        for call in calls:
            try:
                results = torch.utils._pytree.tree_leaves(call())
                results = [r for r in results if torch.is_tensor(r) and r.requires_grad]
                torch.autograd.backward(results, [torch.randn_like(r) for r in results])
            except Exception as error:
                print(f"line {call.__code__.co_firstlineno} is left out: {error!r:.200}")

    return step


def _forward(*calls):
    import torch

    return torch.no_grad()(_forward_and_back(*calls))


def _numbers(count):
    import torch

    return torch.arange(count, dtype=torch.int32, device="cuda")


def liger_ops():
    from liger_kernel.transformers import functional as ops

    x, single = _values, partial(_values, dtype="float32")

    def rotated(heads, size):
        q, k = (x(4, 1024, count, size).transpose(1, 2) for count in (heads, heads // 4))
        cos, sin = (x(3, 4, 1024, size).detach() for _ in range(2))
        return ops.liger_qwen2vl_mrope(q, k, cos, sin, [size // 8, 3 * size // 16, 3 * size // 16])

    def modulated(width):
        return ops.liger_modulated_rms_norm(x(8, 1024, width), x(width), x(8, width), x(8, width))

    streams = (4, 1024, 4)
    return _forward_and_back(
        lambda: rotated(16, 128),
        lambda: rotated(32, 64),
        lambda: modulated(1152),
        lambda: modulated(3072),
        lambda: ops.liger_relu_squared(x(4096, 8192)),
        lambda: ops.liger_mhc_pre(x(*streams, 1024), single(*streams)),
        lambda: ops.liger_mhc_post_res(
            x(*streams, 1024), x(4, 1024, 1024), single(*streams), single(*streams, 4)
        ),
        lambda: ops.liger_fused_neighborhood_attention(*[x(2, 8, 512, 64) for _ in range(3)]),
    )


def fla_ops():
    import torch
    from fla.modules import L2Norm, activations
    from fla.modules.token_shift import token_shift
    from fla.ops import hgrn, utils

    x = partial(_values, 4, 2048)
    return _forward_and_back(
        lambda: L2Norm()(x(16, 128)),
        lambda: token_shift(x(2048)),
        lambda: activations.swiglu(x(2816), x(2816)),
        lambda: activations.logsigmoid(x(2048)),
        lambda: utils.mean_pooling(x(16, 128), 64),
        lambda: hgrn.chunk_hgrn(x(1024), torch.nn.functional.logsigmoid(x(1024))),
    )


def fla_attention():
    from fla import ops

    x = partial(_values, 4, 2048, 8, 64)
    return _forward_and_back(
        lambda: ops.chunk_retention(x(), x(), x()),
        lambda: ops.fused_recurrent_retention(x(), x(), x()),
    )


def conch_layers():
    from conch.ops.activation.gelu_tanh_and_mul import gelu_tanh_and_mul
    from conch.ops.activation.silu_and_mul import silu_and_mul
    from conch.ops.embedding.rotary_embedding import rotary_embedding
    from conch.ops.normalization.gemma_rms_norm import gemma_rms_norm
    from conch.ops.normalization.rms_norm import fused_add_rms_norm, rms_norm
    from conch.ops.quantization.bitsandbytes.functional import dequantize_4bit, quantize_4bit
    from conch.ops.quantization.fp8 import scaled_fp8_quant
    from conch.ops.quantization.int8 import scaled_int8_quant

    x, scale = partial(_values, 4096), _values(1, dtype="float32").detach().abs()

    def to_4_bits_and_back(kind):
        return dequantize_4bit(*quantize_4bit(x(4096).flatten(), quant_type=kind), quant_type=kind)

    return _forward(
        lambda: silu_and_mul(x(2 * 14336)),
        lambda: gelu_tanh_and_mul(x(2 * 9216, dtype="float32")),
        lambda: rms_norm(x(4096), _values(4096), 1e-6),
        lambda: fused_add_rms_norm(x(5120), x(5120), _values(5120), 1e-6),
        lambda: gemma_rms_norm(x(2304), _values(2304), 1e-6),
        lambda: rotary_embedding(_numbers(4096).long(), x(4096), x(1024), 128, x(128)),
        lambda: scaled_fp8_quant(x(4096), scale),
        lambda: scaled_int8_quant(x(4096), scale),
        lambda: to_4_bits_and_back("nf4"),
        lambda: to_4_bits_and_back("fp4"),
    )


def conch_attention():
    from conch.ops.attention.paged_attention import paged_attention
    from conch.ops.attention.varlen_attention import varlen_attention
    from conch.ops.vllm.reshape_and_cache import reshape_and_cache

    x, batch, length, page, chunk = _values, 32, 2048, 16, 128
    pages = _numbers(batch * length // page).view(batch, -1)
    caches = [x(pages.numel(), page, 8, 128).detach() for _ in range(2)]
    lengths, starts = length - 16 * _numbers(batch), chunk * _numbers(batch + 1)
    slots = 16 * _numbers(4096).long()
    return _forward(
        lambda: reshape_and_cache(x(4096, 8, 128), x(4096, 8, 128), *caches, slots),
        lambda: paged_attention(x(batch, 32, 128), *caches, pages, lengths),
        lambda: varlen_attention(
            x(batch * chunk, 32, 128), *caches, starts, chunk, lengths, length, pages, causal=True
        ),
    )


def torchao_weights():
    from torchao.kernel import blockwise_quantization as blocks
    from torchao.prototype.blockwise_fp8_training import kernels as training
    from torchao.prototype.moe_training.kernels import float8_rowwise as rows
    from torchao.prototype.moe_training.kernels import jagged_float8_scales as groups

    x, ends = partial(_values, 4096, 7168), 512 * (_numbers(8) + 1)

    def experts():
        return _values(8, 2048, 4096).transpose(1, 2)

    return _forward(
        lambda: blocks.fp8_blockwise_act_quant(x()),
        lambda: blocks.fp8_blockwise_weight_dequant(*blocks.fp8_blockwise_weight_quant(x())),
        lambda: training.triton_fp8_blockwise_act_quant_lhs(x()),
        lambda: training.triton_fp8_blockwise_act_quant_rhs(x()),
        lambda: training.triton_fp8_blockwise_act_quant_transposed_lhs(x()),
        lambda: training.triton_fp8_blockwise_weight_quant_rhs(x()),
        lambda: training.triton_fp8_blockwise_weight_quant_transposed_rhs(x()),
        lambda: rows.triton_fp8_rowwise_2d_scale_and_cast(x()),
        lambda: rows.triton_fp8_rowwise_3d_transpose_rhs(experts()),
        lambda: rows.triton_fp8_colwise_3d_scale_and_cast(experts()),
        lambda: groups.triton_fp8_per_group_colwise_scales(x(), ends),
    )


def torchao_qkv():
    from torchao.prototype.attention.quantization import (
        triton_hadamard_qkv_quantization as hadamard,
    )
    from torchao.prototype.attention.quantization import triton_qkv_quantization as plain
    from torchao.prototype.attention.quantization import triton_rope_qkv_quantization as rotary

    def qkv(*shape):
        return [_values(*shape) for _ in range(3)]

    return _forward(
        lambda: plain.triton_fp8_sdpa_quantize(*qkv(2, 24, 4096, 128)),
        lambda: hadamard.triton_fp8_hadamard_sdpa_quantize(*qkv(2, 24, 4096, 128)),
        lambda: rotary.triton_fp8_rope_sdpa_quantize(
            *qkv(2, 4096, 24, 128), _values(4096, 128), _values(4096, 128)
        ),
    )


def sage_attention():
    from sageattention import sageattn

    def attention(size, causal):
        return sageattn(*[_values(2, 16, 4096, size) for _ in range(3)], is_causal=causal)

    return _forward(
        lambda: attention(64, causal=False),
        lambda: attention(96, causal=False),
        lambda: attention(128, causal=True),
    )


def cut_entropy():
    from cut_cross_entropy import linear_cross_entropy

    def loss(width, **options):
        hidden, classes = _values(4096, width), _values(32000, width) * width**-0.5
        return linear_cross_entropy(hidden, classes, 7 * _numbers(4096).long(), **options)

    return _forward_and_back(lambda: loss(2048), lambda: loss(2304, softcap=30.0))


def permutations():
    """Rearrangements that Inductor addresses with // and %."""
    import torch
    from torch.nn import functional

    x = _values
    shuffle, unshuffle, interleave, windows, patches = (
        torch.compile(function, dynamic=False)
        for function in (
            lambda a: functional.pixel_shuffle(a.relu(), 2),
            lambda a: functional.pixel_unshuffle(a.tanh(), 4),
            lambda a: a.sigmoid().view(-1, 32, 16).transpose(1, 2).contiguous(),
            lambda a: a.roll((4, 4), (1, 2)).view(-1, 8, 8, 8, 8, 96).transpose(2, 3).contiguous(),
            lambda a: functional.unfold(a, 4, stride=4) * 2,
        )
    )
    return _forward_and_back(
        lambda: shuffle(x(16, 256, 64, 64)),
        lambda: unshuffle(x(16, 16, 256, 256)),
        lambda: interleave(x(32768, 512)),
        lambda: windows(x(32, 64, 64, 96)),
        lambda: patches(x(32, 8, 256, 256)),
    )
