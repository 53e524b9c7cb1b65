"""Modules as this JAX dumps them, with every op whose custom form differs between releases."""

import json

import jax

from .lowering import module_of, modules_of, parsed, stock_answer
from .shipped import calls, pretending_a_gpu


def dumps():
    """Each module in custom form and in generic form."""
    texts = {name: module_of(name) for name in ("plain_softmax_hinted", "plain_rotary")}
    texts["with_layouts"] = stock_answer(texts["plain_softmax_hinted"])
    with pretending_a_gpu():
        function, arguments, arch = calls()["blackwell_matmul_collective"]
        (texts["collective"],) = modules_of(jax.jit(function), arguments, arch)
    return {name: (custom_text(text), text) for name, text in texts.items()}


def custom_text(text):
    with parsed(text) as module:
        return module.operation.get_asm(enable_debug_info=True)


if __name__ == "__main__":
    print(json.dumps(dumps()))
