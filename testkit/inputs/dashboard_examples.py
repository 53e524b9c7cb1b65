"""Makes the dashboard's bundled examples from the test kernels.

python -m testkit.inputs.dashboard_examples
"""

import json
import re
from pathlib import Path

from tilesat.encoders import dialects

TESTKIT = Path(__file__).resolve().parents[1]
FOLDER = TESTKIT.parent / "service" / "dashboard" / "examples"


def bundled(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def pallas_gpu(name):
    from testkit.kernels.mosaic_gpu import CASES
    from testkit.kernels.mosaic_gpu.lowering import module_of

    return module_of(name), CASES[name].arch


def triton(name):
    from testkit.kernels.triton import CASES
    from testkit.kernels.triton.lowering import lowered

    return lowered(CASES[name]), None


def pallas_tpu(name, chip):
    from testkit.kernels.mosaic_tpu import KERNELS

    bytecode = KERNELS[name].kernels(chip)[0].bytecode
    return dialects.compiler("mosaic_tpu").parse(bytecode, name, chip).text(), chip


def examples():
    """Each one's name, compiler, title, what it shows, module with its target, and options."""
    yield (
        "flash_attention",
        "Pallas, Hopper",
        "Causal flash attention",
        "Two wgmmas and an online softmax, with no layout hints.",
        pallas_gpu("flash_attention_causal"),
        {},
    )
    yield (
        "transposed_matmul",
        "Pallas, Hopper",
        "A matmul stored transposed",
        "A conversion between lanes, and a swizzled store.",
        pallas_gpu("matmul_transposed_out"),
        {},
    )
    yield (
        "strided_reduction",
        "Pallas, Hopper",
        "A cast that breaks a softmax",
        "No layouts fit. Step through the conflict, and try its fixes.",
        pallas_gpu("strided_reduction"),
        {},
    )
    yield (
        "layernorm_backward",
        "Triton, Hopper",
        "Layer norm, backward",
        "Reductions along both axes, priced against stock.",
        triton("layernorm_bwd"),
        {},
    )
    yield (
        "staged_transpose",
        "Gluon, Hopper",
        "A transpose through shared memory",
        "A buffer with bank conflicts, which tilesat swizzles.",
        triton("gluon_staged"),
        {"reswizzle": True},
    )
    yield (
        "td_error",
        "Pallas, TPU v5e",
        "Temporal-difference error",
        "Slices one row apart, which stock shifts too often.",
        pallas_tpu("td_error", "v5e"),
        {},
    )


def portable(module):
    """With paths relative to the tests or to site-packages, and the sources that those name."""
    module = re.sub(r'"/[^"\n]*/(site-packages/)', r'"\1', module)
    module = module.replace(f'"{TESTKIT}/', '"').replace(f'"{TESTKIT.parent}/', '"tilesat/')
    paths = dict.fromkeys(re.findall(r'"(kernels/[^"\n]*\.py)"', module))
    return module, {path: (TESTKIT / path).read_text() for path in paths}


def main():
    index = []
    for name, compiler, title, shows, (module, target), options in examples():
        module, sources = portable(module)
        request = {"module": module, "name": f"{name}.mlir", "target": target, "options": options}
        example = {"request": request, "sources": sources}
        (FOLDER / f"{name}.json").write_text(json.dumps(example, indent=1) + "\n")
        index.append({"name": name, "compiler": compiler, "title": title, "shows": shows})
    (FOLDER / "index.json").write_text(json.dumps(index, indent=1) + "\n")


if __name__ == "__main__":
    main()
