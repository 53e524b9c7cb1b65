"""Hints and fixes, typed into a kernel's source as they are printed."""

import ast
import re
import runpy

import jax
import pytest
from jax.experimental.mosaic.gpu.fragmented_array import TransferPlanDerivationError

from testkit.harness.servers import run_tilesat
from testkit.kernels.mosaic_gpu.lowering import lower, modules_of, stock_answer
from tilesat.clients import Client, InputError, LayoutConflict

PROGRAM = """import jax, jax.numpy as jnp
from jax.experimental.pallas import mosaic_gpu as plgpu
def body(x, w, out, near):
    {}
kernel = plgpu.kernel(
    body, out_type=jax.ShapeDtypeStruct((64, 128), "bfloat16"),
    scratch_types=[plgpu.SMEM((64, 128), "bfloat16", transforms=())])
"""
ARGUMENTS = [jax.ShapeDtypeStruct(shape, "bfloat16") for shape in ((64, 128), (128,))]
BODIES = {
    "strided": ["out[...] = x[...] * 2"],
    "rows": ["v = x[...].astype('float32')", "out[...] = (v - v.max(1)[:, None]).astype(x.dtype)"],
    "columns": ["v = x[...] * w[...][None, :]", "out[...] = v - v.max(0)[None, :]"],
    "shared": ["near[...] = x[...]", "v = near[...]", "out[...] = v - v.max(1)[:, None]"],
    "swizzled": ["near[...] = plgpu.load(x, layout=plgpu.Layout.WGMMA, optimized=False)"],
}


@pytest.fixture
def kernel_of(tmp_path):
    def load(source):
        (path := tmp_path / f"kernel{len(list(tmp_path.iterdir()))}.py").write_text(source)
        return jax.jit(runpy.run_path(str(path))["kernel"])

    return load


def program(*lines):
    return PROGRAM.format("\n    ".join(lines))


def with_hints(source, hints):
    lines = source.splitlines()
    places = {
        (h.location.line, h.location.column): h for h in hints if h.kind in ("load", "layout_cast")
    }
    reads = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Subscript)]
    reads = {(node.lineno, node.col_offset): node for node in reads}  # The innermost stays.
    for (line, start), hint in sorted(places.items(), reverse=True):
        node, text = reads[line, start], lines[line - 1]
        new = f"plgpu.layout_cast({ast.unparse(node)}, {hint.code})"
        if hint.kind == "load":
            new = f"plgpu.load({ast.unparse(node.value)}, layout={hint.code}, optimized=False)"
        lines[line - 1] = text[:start] + new + text[node.end_col_offset :]
    for hint in (hint for hint in hints if hint.kind == "store"):
        stored = rf"plgpu.store(\1, \2, {hint.code})"
        number = hint.location.line - 1
        lines[number] = re.sub(r"(\w+)\[\.\.\.\] = (.*)", stored, lines[number])
    transforms = next((hint.code for hint in hints if hint.kind == "transforms"), "()")
    return "\n".join(lines).replace("transforms=()", f"transforms={transforms}")


@pytest.mark.parametrize("name", BODIES)
def test_with_the_hints_stock_alone_gets_our_cost_and_needs_every_one(name, kernel_of):
    source = program(*BODIES[name])
    (module,) = modules_of(kernel_of(source), ARGUMENTS)
    result = Client().hints(module)
    assert result.hints and result.cost == Client().solve(module).cost

    def cost_under_stock(hints):
        kernel = kernel_of(with_hints(source, hints))
        (text,) = modules_of(kernel, ARGUMENTS)
        answer = stock_answer(text, fuel=300)
        lower(kernel, ARGUMENTS)
        return Client().check(answer).cost

    assert cost_under_stock(result.hints) == result.cost
    for spared in result.hints if name != "swizzled" else ():
        try:
            assert cost_under_stock([h for h in result.hints if h is not spared]) > result.cost
        except InputError:
            raise
        except (ValueError, NotImplementedError, TransferPlanDerivationError):
            continue


def test_a_kernel_that_must_be_rewritten_is_told_that_no_hints_can_do_it(kernel_of, tmp_path):
    source = program("v = x[...]", "out[...] = v * (2 * v.max(1, keepdims=True))")
    (module,) = modules_of(kernel_of(source), ARGUMENTS)
    assert Client().solve(module).status == "optimal"
    (path := tmp_path / "kernel.mlir").write_text(module)
    done = run_tilesat("hints", path)
    assert done.returncode == 1 and "no hints can do it" in done.stderr


def test_a_server_gives_the_same_hints_and_only_for_pallas(kernel_of, server_url):
    (module,) = modules_of(kernel_of(program(*BODIES["rows"])), ARGUMENTS)
    assert Client(server_url).hints(module).hints == Client().hints(module).hints
    with pytest.raises(InputError, match="hints does not take the option `repair`"):
        Client().hints(module, repair=True)


@pytest.mark.parametrize("wrong", ["WG_STRIDED((64, 128), vec_size=4)", "WGMMA_8BIT"])
def test_each_layout_that_a_fix_names_can_be_typed_in_place_of_the_wrong_one(wrong, kernel_of):
    right = "plgpu.layout_cast(v + 1, plgpu.Layout.WG_STRIDED((64, 128), vec_size=2))"
    use = "v - v.max(1, keepdims=True)" if "STRIDED" in wrong else right
    source = program(f"v = plgpu.layout_cast(x[...], plgpu.Layout.{wrong})", f"out[...] = {use}")
    with pytest.raises(LayoutConflict) as raised:
        Client().solve(*modules_of(kernel_of(source), ARGUMENTS))
    conflict = raised.value.result.conflict
    assert any(step.annotation and step.location.line == 4 for step in conflict.constraints)
    fixes = [fix for fix in conflict.fixes if "set_aside" in fix.options]
    assert fixes
    for fix in fixes:
        lines, (code,) = source.splitlines(), fix.code
        assert code in fix.message
        number = fix.location.line - 1
        lines[number] = re.sub(r"plgpu\.Layout.*(?=\)$)", code, lines[number])
        result = Client().solve(*modules_of(kernel_of("\n".join(lines)), ARGUMENTS))
        assert (result.cost, result.warnings) == (fix.cost, [])
