"""Calls of vLLM 0.24's Triton kernels, at the sizes of real models."""

from functools import partial
from importlib import import_module

import torch
import triton.language as tl

from . import inputs
from .inputs import (
    BF16,
    CHOSEN,
    EXPERT_INPUTS,
    EXPERT_OUTPUTS,
    EXPERTS,
    FP8,
    GROUP,
    PAGE,
    bits,
    multiples,
    repeated,
    scales,
    shuffled,
    values,
)

_HEADS, _KV_HEADS, _WIDTH, _VOCABULARY = 32, 8, 128, 151936


def _attention(name):
    return import_module(f"vllm.v1.attention.ops.triton_{name}")


def _layer(name):
    return import_module(f"vllm.model_executor.layers.{name}")


def _page_table(batch, context):
    return shuffled(batch * context // PAGE).view(batch, -1)


def _unified(batch, new, context, cache=BF16):
    module, table = _attention("unified_attention"), _page_table(batch, context)
    q = values(batch * new, _HEADS, _WIDTH)
    k, v = (values(table.numel(), PAGE, _KV_HEADS, _WIDTH, kind=cache) for _ in range(2))
    descale = torch.ones(batch, _KV_HEADS) if cache == FP8 else None
    small_batch = segments = 16
    partial_sums = partial(torch.zeros, small_batch, _HEADS, segments)
    module.unified_attention(
        *(q, k, v, torch.zeros_like(q)),
        cu_seqlens_q=multiples(batch + 1, new),
        max_seqlen_q=new,
        seqused_k=repeated(batch, context),
        max_seqlen_k=context,
        softmax_scale=_WIDTH**-0.5,
        causal=True,
        window_size=(-1, -1),
        block_table=table,
        softcap=0,
        q_descale=None,
        k_descale=descale,
        v_descale=descale,
        seq_threshold_3D=small_batch,
        num_par_softmax_segments=segments,
        softmax_segm_output=partial_sums(_WIDTH),
        softmax_segm_max=partial_sums(),
        softmax_segm_expsum=partial_sums(),
        kv_quant_mode=module.KVQuantMode["FP8_PER_TENSOR" if cache == FP8 else "NONE"],
    )


def _decode(batch, heads, kv_heads, latent=False, context=2048, splits=8):
    table = _page_table(batch, context)
    q, k, v, out = inputs.decoding(batch, heads, (table.numel(), PAGE, kv_heads), latent)
    logits = torch.zeros(batch, heads, splits, v.shape[-1] + 1)
    _attention("decode_attention").decode_attention_fwd(
        *(q, k, v, out, values(batch, heads), table, repeated(batch, context), logits, splits),
        sm_scale=q.shape[-1] ** -0.5,
        page_size=PAGE,
        k_scale=torch.ones(()),
        v_scale=torch.ones(()),
        is_mla=latent,
    )


def _prefill(batch=2, length=2048):
    tensors = (values(batch * length, n, _WIDTH) for n in (_HEADS, _KV_HEADS, _KV_HEADS, _HEADS))
    sequences = multiples(batch, length), repeated(batch, length), length
    _attention("prefill_attention").context_attention_fwd(*tensors, *sequences)


def _merge(tokens=2048):
    out, prefix, suffix = (values(tokens, _HEADS, _WIDTH) for _ in range(3))
    sums = partial(torch.randn, _HEADS, tokens)
    _attention("merge_attn_states").merge_attn_states(out, prefix, sums(), suffix, sums())


def _fill_cache(kind, tokens=4096, pages=512):
    new = (values(tokens, _KV_HEADS, _WIDTH) for _ in range(2))
    caches = (values(pages, PAGE, _KV_HEADS, _WIDTH, kind=kind) for _ in range(2))
    slots, name = shuffled(pages * PAGE)[:tokens].long(), "fp8" if kind == FP8 else "auto"
    fill = _attention("reshape_and_cache_flash").triton_reshape_and_cache_flash
    fill(*new, *caches, slots, name, torch.ones(()), torch.ones(()))


def _experts(tokens, kind):
    module, n, k = _layer("fused_moe.fused_moe"), EXPERT_OUTPUTS, EXPERT_INPUTS
    name, block, factors = None, None, (None, None)
    if kind == FP8:
        name, block = "fp8_w8a8", [GROUP, GROUP]
        factors = scales(tokens, k // GROUP), scales(EXPERTS, n // GROUP, k // GROUP)
    config = module.get_default_config(tokens, EXPERTS, n // 2, k, CHOSEN, name, block)
    module.invoke_fused_moe_triton_kernel(
        *(values(tokens, k, kind=kind), values(EXPERTS, n, k, kind=kind)),
        *(values(tokens, CHOSEN, n), *factors, scales(tokens, CHOSEN)),
        *inputs.routes(inputs.choices(tokens), config["BLOCK_SIZE_M"]),
        *(False, CHOSEN, config, tl.bfloat16),
        use_fp8_w8a8=kind == FP8,
        use_int8_w8a8=False,
        use_int8_w8a16=False,
        use_int4_w4a16=False,
        per_channel_quant=False,
        block_shape=block,
    )


def _int4_experts(tokens, rows):
    x, weights, out, factors = inputs.quantised_experts(tokens, 4)
    config = {"BLOCK_SIZE_M": rows, "GROUP_SIZE_M": 1, "SPLIT_K": 1}
    _layer("fused_moe.fused_moe").invoke_fused_moe_wna16_triton_kernel(
        *(x, weights, out, factors, None, scales(tokens, CHOSEN)),
        *inputs.routes(inputs.choices(tokens), rows),
        *(False, CHOSEN, config, tl.bfloat16),
        use_int8_w8a16=False,
        use_int4_w4a16=True,
        block_shape=[0, GROUP],
    )


def _block_fp8(rows):
    _fp8().w8a8_triton_block_scaled_mm(*inputs.block_scaled(rows, 4096, FP8))


def _int8(rows):
    module = _layer("quantization.compressed_tensors.triton_scaled_mm")
    module.triton_scaled_mm(*inputs.row_scaled(rows), BF16)


def _int4_weights(columns=8192, depth=4096):
    """Packed along N, then their scales and their zero points."""
    weights, zeros = (bits(n, columns // 8, kind=torch.int32) for n in (depth, depth // GROUP))
    return weights, scales(depth // GROUP, columns, kind=torch.half), zeros


def _awq(rows):
    x = values(rows, 4096, kind=torch.half)
    _layer("quantization.awq_triton").awq_gemm_triton(x, *_int4_weights(), split_k_iters=8)


def _w4a16(rows):
    module = import_module("vllm.model_executor.kernels.linear.mixed_precision.triton_w4a16")
    module.triton_w4a16_gemm(values(rows, 4096, kind=torch.half), *_int4_weights(), GROUP)


def _gumbel(batch=64):
    requests = multiples(batch, 1), torch.full((batch,), 0.7)
    seeds, positions = (multiples(batch, step).long() for step in (7, 3))
    sample = import_module("vllm.v1.worker.gpu.sample.gumbel").gumbel_sample
    sample(torch.randn(batch, _VOCABULARY), *requests, seeds, positions, True)


def _logprobs(batch=64):
    tokens = torch.randint(_VOCABULARY, (batch, 6), dtype=torch.int32)
    module = import_module("vllm.v1.worker.gpu.sample.logprob")
    module.compute_token_logprobs(torch.randn(batch, _VOCABULARY), tokens)


def _gated_norm():
    norm = _layer("mamba.ops.layernorm_gated").rms_norm_gated
    norm(_hidden(), values(4096), None, _hidden(), group_size=512)


_fp8 = partial(_layer, "quantization.utils.fp8_utils")
_invariant = partial(_layer, "batch_invariant")
_hidden = partial(values, 2048, 4096)

PROBLEMS = {
    "int4_moe_16": partial(_int4_experts, 16, rows=16),
    "int4_moe_512": partial(_int4_experts, 512, rows=64),
    "awq_16": partial(_awq, 16),
    "w4a16_16": partial(_w4a16, 16),
    "w4a16_1024": partial(_w4a16, 1024),
    "fp8_cache_decode": partial(_unified, 64, 1, 2048, FP8),
    "mla_decode": partial(_decode, 64, 16, 1, latent=True),
    "gqa_decode": partial(_decode, 32, _HEADS, _KV_HEADS),
    "mha_decode": partial(_decode, 8, _HEADS, _HEADS),
    "unified_decode_64": partial(_unified, 64, 1, 2048),
    "unified_decode_4": partial(_unified, 4, 1, 8192),
    "unified_prefill": partial(_unified, 2, 2048, 2048),
    "prefill": _prefill,
    **{f"bf16_moe_{tokens}": partial(_experts, tokens, BF16) for tokens in (16, 2048)},
    **{f"fp8_moe_{tokens}": partial(_experts, tokens, FP8) for tokens in (16, 2048)},
    **{f"block_fp8_{rows}": partial(_block_fp8, rows) for rows in (16, 2048)},
    **{f"int8_{rows}": partial(_int8, rows) for rows in (16, 2048)},
    "invariant_matmul": lambda: _invariant().matmul_persistent(_hidden(), values(4096, 4096).t()),
    "merge": _merge,
    "fill_cache": partial(_fill_cache, BF16),
    "fill_fp8_cache": partial(_fill_cache, FP8),
    "awq_dequantize": lambda: _layer("quantization.awq_triton").awq_dequantize_triton(
        *_int4_weights()
    ),
    "group_quant": lambda: _fp8().per_token_group_quant_fp8(values(2048, 8192)[:, :7168], GROUP),
    "silu_quant": lambda: _fp8().silu_mul_per_token_group_quant_fp8_colmajor(values(4096, 4096)),
    "silu_quant_packed": lambda: _fp8().silu_mul_quant_fp8_packed_triton(values(4096, 4096)),
    "int8_quant": lambda: _layer("quantization.utils.int8_utils").per_token_quant_int8(_hidden()),
    "gumbel": _gumbel,
    "logprobs": _logprobs,
    "invariant_log_softmax": lambda: _invariant().log_softmax(torch.randn(64, _VOCABULARY)),
    "invariant_rms": lambda: _invariant().rms_norm_batch_invariant(_hidden(), values(4096)),
    "invariant_mean": lambda: _invariant().mean_dim(_hidden().float(), 1),
    "gated_norm": _gated_norm,
}
