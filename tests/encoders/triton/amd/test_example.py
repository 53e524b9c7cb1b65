import importlib.util
import re
from pathlib import Path

import numpy as np
import pytest

from testkit.kernels.triton import Case
from testkit.oracles.amd import emulator
from testkit.oracles.amd.products import is_right
from tilesat.clients import triton

ROOT = Path(__file__).parents[4]


def run(path, name):
    spec = importlib.util.spec_from_file_location(name, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.fixture(scope="module")
def example():
    return run(ROOT / "examples/amd_matmul.py", "amd_matmul")


@pytest.mark.parametrize("chip", ["gfx942", "gfx950", "gfx1100", "gfx1200", "gfx1250"])
def test_the_kernel_with_no_layout_compiles_and_is_right(example, chip, capsys):
    assert "Layout" not in example.matmul.src + example.tile.src
    with triton.install(on_error="raise"):
        compiled = example.compile_for(chip, example.matmul, **example.BLOCK)
    example.report(chip, compiled)
    assert re.match(rf"{chip} +matmul +v_(mfma|wmma)_f32", capsys.readouterr().out)
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype(np.float16) for shape in ((128, 128), (128, 128)))
    emulator.run(compiled, a, b, c := np.zeros((128, 128), np.float32), 128, 128)
    assert np.array_equal(c, a.astype(float) @ b.astype(float))


def test_the_manuals_examples_run(tmp_path, capsys):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/amd.md").read_text(), re.S)
    (path := tmp_path / "manual.py").write_text("\n\n".join(blocks))
    manual = run(path, "manual")
    shown = re.findall(r"print\(.*\)  # (.*)", path.read_text())
    assert capsys.readouterr().out.splitlines() == shown != []
    with triton.install(on_error="raise"):
        compiled = Case(manual.block, "*fp16 *fp16 *fp32", {}, target="gfx1200").compile()
    assert is_right(compiled, 64, 64, 64)


def test_the_staged_kernel_compiles_with_no_hook(example):
    layouts = example.matmul_layouts("gfx1200", (128, 128, 64), "fp16")
    compiled = example.compile_for("gfx1200", example.staged_matmul, **example.BLOCK, L=layouts)
    assert compiled.asm["hsaco"][:4] == b"\x7fELF"
