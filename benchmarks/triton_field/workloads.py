"""Models, cut to a few layers, and libraries' ops. Each builder returns one training step.

They need torch and a GPU, and timm, transformers or what libraries.py names.
"""

from functools import partial

from . import libraries

VOCABULARY = 16000


def _compiled(model, loss_of):
    import torch

    compiled = torch.compile(model.cuda().train())

    def step():
        with torch.autocast("cuda", torch.bfloat16):
            loss = loss_of(compiled)
        loss.backward()
        return loss

    step.model = model
    return step


def vision(name, batch=64, side=224, **sizes):
    import timm
    import torch

    model, images = timm.create_model(name, **sizes), torch.randn(batch, 3, side, side).cuda()
    labels = torch.randint(1000, (batch,)).cuda()
    return _compiled(model, lambda run: torch.nn.functional.cross_entropy(run(images), labels))


def language(kind, head="CausalLM", attention="sdpa", tokens=(8, 512), **sizes):
    import torch
    import transformers

    sizes = {
        "vocab_size": VOCABULARY,
        "pad_token_id": 0,
        "num_hidden_layers": 1,
        **sizes,
    }
    config = transformers.AutoConfig.for_model(kind, use_cache=False, **sizes)
    builder = getattr(transformers, f"AutoModelFor{head}")
    model = builder.from_config(config, attn_implementation=attention)
    text = torch.randint(VOCABULARY, tokens).cuda()
    return _compiled(model, lambda run: run(input_ids=text, labels=text).loss)


_SMALL = {"hidden_size": 1536, "intermediate_size": 4096, "num_attention_heads": 12}
FITTED = {
    "swin": partial(vision, "swin_tiny_patch4_window7_224", 48, depths=(2,), num_heads=(3,)),
    "densenet": partial(vision, "densenet121", 32, 256, block_config=(1, 1)),
    "pvt": partial(vision, "pvt_v2_b0", 48, 256, depths=(1, 1), embed_dims=(32, 64)),
    "gpt2": partial(language, "gpt2", attention="eager", tokens=(8, 384)),
    "llama": partial(language, "llama", tokens=(4, 1024), num_key_value_heads=4, **_SMALL),
    "phi": partial(language, "phi", tokens=(6, 640), **_SMALL),
    "bloom": partial(language, "bloom", attention="eager", hidden_size=1024, n_head=16),
    "albert": partial(language, "albert", "MaskedLM", tokens=(16, 256), **_SMALL),
    "liger_ops": libraries.liger_ops,
    "fla_ops": libraries.fla_ops,
    "fla_attention": libraries.fla_attention,
    "permutations": libraries.permutations,
}
"""Their times are in timings.jsonl."""

HELD_OUT = {
    "edgenext": partial(vision, "edgenext_small", 48, 256, depths=(1, 1, 1, 1)),
    "beit": partial(vision, "beit_base_patch16_224", 48, depth=1),
    "eva": partial(vision, "eva02_small_patch14_224", 48, depth=1, num_classes=1000),
    "cait": partial(vision, "cait_xxs24_224", 64, depth=1, depth_token_only=1),
    "opt": partial(language, "opt", attention="eager", tokens=(8, 448)),
    "olmo": partial(language, "olmo2", tokens=(4, 896), **_SMALL),
    "gptj": partial(language, "gptj", attention="eager", n_embd=1024, n_head=8),
    "cohere": partial(language, "cohere", tokens=(6, 768), use_qk_norm=True, **_SMALL),
    "mpt": partial(language, "mpt", attention="eager", d_model=1280, n_heads=10),
    "deberta": partial(language, "deberta-v2", "MaskedLM", "eager", **_SMALL),
    "electra": partial(language, "electra", "MaskedLM", "eager", tokens=(32, 256)),
}
"""Those that the ranker is judged on. The fit has nothing of them."""

SECOND_HELD_OUT = {
    "davit": partial(vision, "davit_tiny", 32, depths=(1,), embed_dims=(96,), num_heads=(3,)),
    "hiera": partial(vision, "hiera_tiny_224", 32, stages=(1, 1), q_pool=1),
    "resnext": partial(vision, "seresnext26d_32x4d", 32, layers=(1,) * 4, channels=(32,) * 4),
    "swinv2": partial(vision, "swinv2_tiny_window8_256", 32, 256, depths=(2,), num_heads=(3,)),
    "twins": partial(vision, "twins_svt_small", 48, depths=(2,), embed_dims=(64,)),
    "convit": partial(vision, "convit_small", 48, depth=2, local_up_to_layer=1),
    "tnt": partial(vision, "tnt_s_patch16_224", 32, depth=1),
    "falcon": partial(language, "falcon", attention="eager", tokens=(6, 512), **_SMALL),
    "gpt_neo": partial(
        language, "gpt_neo", attention="eager", hidden_size=1024, attention_types=[[["local"], 1]]
    ),
    "glm": partial(language, "glm4", attention="eager", tokens=(4, 768), **_SMALL),
    "nemotron": partial(language, "nemotron", tokens=(4, 1280), num_key_value_heads=4, **_SMALL),
    "modernbert": partial(language, "modernbert", "MaskedLM", "eager", tokens=(12, 320)),
    "roformer": partial(language, "roformer", "MaskedLM", "eager", tokens=(24, 192)),
    "convbert": partial(language, "convbert", "MaskedLM", "eager", tokens=(16, 256)),
    "mpnet": partial(language, "mpnet", "MaskedLM", "eager", tokens=(32, 128)),
    "xglm": partial(language, "xglm", attention="eager", tokens=(5, 704)),
}
"""A second test. Neither the fit nor the tuner's moves owe them anything."""

HELD_OUT_LIBRARIES = {
    "conch_layers": libraries.conch_layers,
    "conch_attention": libraries.conch_attention,
    "torchao_weights": libraries.torchao_weights,
    "torchao_qkv": libraries.torchao_qkv,
    "sage_attention": libraries.sage_attention,
    "cut_entropy": libraries.cut_entropy,
}
"""The same test, on kernels that people wrote."""

_QWEN = {"hidden_size": 2048, "intermediate_size": 6144, "num_attention_heads": 16}
WORKLOADS = (
    HELD_OUT
    | SECOND_HELD_OUT
    | HELD_OUT_LIBRARIES
    | FITTED
    | {
        "resnet": partial(vision, "resnet10t"),
        "vit": partial(vision, "vit_base_patch16_224", depth=1),
        "qwen": partial(language, "qwen3", num_key_value_heads=8, **_QWEN),
    }
)
