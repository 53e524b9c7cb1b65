"""Quantised matmuls and attention of SGLang 1.0 and torchao 0.18, which gave the fit no data.

SGLang's quantised experts and its decoding have ancestors in common with vLLM's.
"""

from functools import partial
from importlib import import_module

import torch
import triton.language as tl

from . import inputs
from .inputs import BF16, CHOSEN, FP8, GROUP, bits, multiples, repeated, scales, shuffled, values

_COLUMNS, _DEPTH = 8192, 4096


def _sglang(name):
    return import_module(f"sglang.kernels.ops.{name}")


def _experts(tokens, width, zero_points=False):
    """With SGLang's default blocks."""
    x, weights, out, factors = inputs.quantised_experts(tokens, width)
    names = "BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K", "GROUP_SIZE_M"
    blocks = (16, 32, 64, 1) if tokens <= inputs.EXPERTS else (64, 64, 32, 8)
    experts, columns, groups = factors.shape
    zeros = bits(experts, columns * width // 8, groups, kind=torch.uint8) if zero_points else None
    chosen = inputs.choices(tokens)
    _sglang("moe.fused_moe_triton_kernels").invoke_fused_moe_kernel(
        *(x, weights, None, out, None, factors, zeros, scales(tokens, CHOSEN), chosen),
        *inputs.routes(chosen, blocks[0]),
        *(False, CHOSEN, dict(zip(names, blocks, strict=True)), tl.bfloat16),
        use_fp8_w8a8=False,
        use_int8_w8a8=False,
        use_int8_w8a16=width == 8,
        use_int4_w4a16=width == 4,
        per_channel_quant=False,
        block_shape=[0, GROUP],
    )


def _int4_along_k(rows):
    weights, groups = bits(_COLUMNS, _DEPTH // 8, kind=torch.int32), _DEPTH // GROUP
    return values(rows, _DEPTH), weights, scales(_COLUMNS, groups, kind=BF16), GROUP


def _gptq(rows):
    zeros = bits(_COLUMNS // 8, _DEPTH // GROUP, kind=torch.int32)
    _sglang("quantization.gptq_triton").gptq_w4a16_skinny_gemm(*_int4_along_k(rows), zeros)


def _w4a16(rows):
    _sglang("quantization.w4a16_skinny_triton").w4a16_skinny_gemm(*_int4_along_k(rows))


def _block_fp8(rows):
    _sglang("gemm.fp8_kernel").w8a8_block_fp8_matmul_triton(*inputs.block_scaled(rows, 4608, FP8))


def _block_int8(rows):
    _sglang("gemm.int8_kernel").w8a8_block_int8_matmul(*inputs.block_scaled(rows, 4608, torch.int8))


def _decode(batch, heads, kv_heads, cache=BF16, context=2048, splits=8):
    latent = kv_heads == 1
    q, k, v, out = inputs.decoding(batch, heads, (batch * context, kv_heads), latent, cache)
    _sglang("attention.decode_attention").decode_attention_fwd(
        *(q, k, v, out),
        kv_indptr=multiples(batch + 1, context),
        kv_indices=shuffled(batch * context).long(),
        attn_logits=torch.zeros(batch, heads, splits, v.shape[-1]),
        attn_lse=torch.zeros(batch, heads, splits),
        num_kv_splits=repeated(batch, splits),
        max_kv_splits=splits,
        sm_scale=q.shape[-1] ** -0.5,
        k_scale=1.0,
        v_scale=1.0,
        has_mla=latent,
    )


def _extend(cache, batch=4, new=512, context=2048):
    fresh = (values(batch * new, heads, 128) for heads in (32, 8, 8, 32))
    cached = (values(batch * context, 8, 128, kind=cache) for _ in range(2))
    _sglang("attention.extend_attention").extend_attention_fwd(
        *fresh,
        *cached,
        qo_indptr=multiples(batch + 1, new),
        kv_indptr=multiples(batch + 1, context),
        kv_indices=shuffled(batch * context).long(),
        custom_mask=None,
        is_causal=True,
        mask_indptr=None,
        max_len_extend=new,
        k_scale=1.0,
        v_scale=1.0,
    )


def _hqq(rows):
    """It takes scales to be neighbours along K, and rows to fill its blocks of up to 256."""
    weights = bits(_DEPTH // 2, _COLUMNS, kind=torch.uint8)
    by_group = (make(_COLUMNS, _DEPTH // GROUP, kind=BF16).t() for make in (scales, values))
    multiply = import_module("torchao.prototype.hqq.mixed_mm").triton_mixed_mm
    multiply(values(rows, _DEPTH), weights, *by_group, GROUP)


def _int8(rows):
    module = import_module("torchao.prototype.quantized_training.int8_mm")
    module.scaled_int8_mm_cuda(*inputs.row_scaled(rows))


SGLANG = {
    "int4_moe_16": partial(_experts, 16, 4),
    "int4_moe_512": partial(_experts, 512, 4),
    "int4_zeros_moe_16": partial(_experts, 16, 4, zero_points=True),
    "int8_moe_16": partial(_experts, 16, 8),
    **{f"gptq_{rows}": partial(_gptq, rows) for rows in (16, 1024)},
    "w4a16_64": partial(_w4a16, 64),
    "fp8_cache_decode": partial(_decode, 32, 32, 8, FP8),
    "fp8_cache_mla_decode": partial(_decode, 64, 16, 1, FP8),
    "fp8_cache_extend": partial(_extend, FP8),
    "mla_decode": partial(_decode, 64, 16, 1),
    "gqa_decode": partial(_decode, 32, 32, 8),
    "extend": partial(_extend, BF16),
    **{f"block_fp8_{rows}": partial(_block_fp8, rows) for rows in (16, 2048)},
    **{f"block_int8_{rows}": partial(_block_int8, rows) for rows in (16, 2048)},
}
TORCHAO = {
    **{f"int4_{rows}": partial(_hqq, rows) for rows in (256, 2048)},
    "int8_1024": partial(_int8, 1024),
}
