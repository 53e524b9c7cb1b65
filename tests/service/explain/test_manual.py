"""Runs docs/explanations.md from top to bottom."""

import re
import runpy
import shlex
from pathlib import Path

import jax
from typer.testing import CliRunner

from testkit.kernels.mosaic_gpu.lowering import modules_of
from tilesat.clients import Client
from tilesat.clients.cli import arguments, create_app

PAGE = Path(__file__).parents[3] / "docs" / "explanations.md"


def without_figures(text):
    """Costs and ids move with the cost model and with JAX. The words and the places must not."""
    return re.sub(r"(?<![\w:.=(])[+-]?\d+(?![\w:])", "N", text.strip())


def test_the_examples_print_what_the_page_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(arguments, "Client", lambda *_, **__: Client())
    (_, source), *blocks = re.findall(r"```(python|console)\n(.*?)```", PAGE.read_text(), re.S)
    (tmp_path / "kernel.py").write_text(source)
    kernel = jax.jit(runpy.run_path(str(tmp_path / "kernel.py"))["kernel"])
    (module,) = modules_of(kernel, [jax.ShapeDtypeStruct((64, 128), "float32")])
    (tmp_path / "kernel.mlir").write_text(module)
    assert [language for language, _ in blocks].count("console") == 3
    for language, block in blocks:
        if language == "python":
            exec(block, {})
            continue
        command, _, shown = block.partition("\n")
        run = CliRunner().invoke(create_app(), shlex.split(command)[2:], catch_exceptions=False)
        assert without_figures(run.output) == without_figures(shown)
