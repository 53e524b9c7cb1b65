"""The encoder through the Client. Nothing here needs libtpu."""

import codecs
import json
import os
import re
import subprocess
import sys
from functools import cache

import pytest
from jaxlib.mosaic.python import tpu

from testkit.kernels.mosaic_tpu import KERNELS, OPERATIONS
from testkit.kernels.mosaic_tpu.dumps import encode
from testkit.kernels.mosaic_tpu.generated import generated
from testkit.kernels.mosaic_tpu.refused import HOPELESS
from testkit.kernels.mosaic_tpu.sampling import module_with, sample_answers
from tilesat.clients import Client, InputError, LayoutConflict
from tilesat.encoders.ir.mlir import Module
from tilesat.encoders.mosaic_tpu import encoder
from tilesat.encoders.mosaic_tpu.rules import RULES, transfer
from tilesat.encoders.mosaic_tpu.targets import CHIPS
from tilesat.solver.verify import total_cost

solve, check = Client().solve, Client().check
VMEM = "#tpu.memory_space<vmem>"


@cache
def bytecode(name, chip="v5e"):
    return (KERNELS | OPERATIONS | HOPELESS)[name].kernels(chip)[0].bytecode


def emitted(name):
    return encoder.parse(bytecode(name), name, None).text()


def pins(module):
    return module.count('"tpu.assume_layout"') // 2


def kernel(body, shape="16x128xf32"):
    """`body` turns %x into %y."""
    types = f"memref<{shape}, {VMEM}>, vector<{shape}>"
    return f"""
      func.func @kernel(%in: memref<{shape}, {VMEM}>) {{
        %c0 = arith.constant 0 : index
        %x = vector.load %in[%c0, %c0] : {types}
        {body.replace("V", f"vector<{shape}>")}
        vector.store %y, %in[%c0, %c0] : {types}
        return
      }}"""


def test_every_op_of_the_installed_dialect_is_modelled_or_free_of_layouts():
    installed = {op.OPERATION_NAME for op in vars(tpu).values() if hasattr(op, "OPERATION_NAME")}
    free = {*transfer.LAYOUT_FREE, *transfer.SPARSECORE_ONLY, *transfer.AFTER_LAYOUTS}
    modelled = {*RULES, *transfer.CONTROL_FLOW, *transfer.MEMREF_VIEWS}
    assert len(installed) > 90
    assert installed - modelled - free == set()
    assert modelled & free == set()


@pytest.mark.parametrize("chip", CHIPS)
def test_unaligned_kernels_beat_stock_on_every_chip(chip):
    for name in ("td_error", "rotary"):
        result = solve(bytecode(name, chip), chip)
        assert (result.status, result.dialect, result.target) == ("optimal", "mosaic_tpu", chip)
        assert result.cost < 0.8 * result.baseline_cost
        assert 1 <= pins(result.module) <= 3


@pytest.mark.parametrize("name", ["softmax", "layernorm", "matmul", "attention"])
def test_a_kernel_that_stock_lays_out_well_gets_attributes_and_no_pins(name):
    result = solve(bytecode(name))
    assert result.cost == result.baseline_cost
    assert pins(result.module) == 0
    assert 'tilesat.result_layouts = ["32,{0,0},(8,128)"]' in result.module
    assert not result.warnings


def test_each_form_of_a_module_gives_the_same_answer():
    text = emitted("td_error")
    serialized = Module.parse(bytecode("td_error"), foreign=True).text()
    saved = codecs.BOM_UTF8 + ("// a dump\n\n" + text).replace("\n", "\r\n").encode()
    assert "stable_mosaic.arith" in serialized
    results = [solve(form) for form in (bytecode("td_error"), text, serialized, saved)]
    assert len({(result.cost, pins(result.module)) for result in results}) == 1
    assert "stable_mosaic" not in results[0].module


@pytest.mark.parametrize("name", ["td_error", "rotary", "carried_loop", "staged_matmul"])
def test_z3_alone_reaches_the_same_cost(name):
    alone = solve(bytecode(name), presolve=False)
    assert (alone.status, alone.cost) == ("optimal", solve(bytecode(name)).cost)


@pytest.mark.parametrize("name", [*KERNELS, *OPERATIONS])
def test_an_answer_checks_as_valid_at_its_cost_and_needs_no_more_pins(name):
    result = solve(bytecode(name, "v6e"), "v6e")
    assert not result.warnings
    report = check(result.module)
    assert (report.status, report.target, report.cost) == ("valid", "v6e", result.cost)
    again = solve(result.module)
    assert (again.cost, pins(again.module)) == (result.cost, pins(result.module))


@pytest.mark.parametrize("seed", range(10))
def test_the_pins_bring_about_any_legal_answer(seed):
    chip = list(CHIPS)[seed % len(CHIPS)]
    source = generated(seed).kernels(chip)[0].bytecode
    encoding = encode(source, chip)
    for answer in sample_answers(encoding, 2, seed):
        pinned = encode(module_with(source, encoding, answer), chip)
        wanted = [answer[v] for v in encoding.model.values.values()]
        assert [pinned.stock.layouts[value] for value in pinned.model.values] == wanted
        assert total_cost(pinned.problem, pinned.baseline) <= total_cost(encoding.problem, answer)


def test_assume_layout_only_ever_sees_a_constant():
    module = solve(bytecode("carried_loop")).module
    assumed = [op for op in encode(module, "v5e").graph.ops if op.name == "tpu.assume_layout"]
    assert assumed
    assert {op.operands[0].owner.name for op in assumed} == {"arith.constant"}
    assert {op.parent.name for op in assumed} == {"func.func"}


def test_a_float_sum_keeps_its_order_of_rounding_and_a_maximum_need_not():
    def taken(name, axis):
        encoding = encode(bytecode(name), "v5e")
        menus = encoding.model.space.menus
        reductions = [s for s in menus if s.transfer.name == "reduce.layout"]
        return {c.plan.operands[0].row for c in menus[reductions[axis]].choices.values()}

    assert taken("shifted_sums", 0) == {1}
    assert taken("shifted_sums", 1) >= {0, 1}
    assert taken("three_dimensions", 0) >= {0, 1}


def pinned_before_sums(module):
    """The pins from which some sum's operand is computed."""
    ops = encode(module, "v5e").graph.ops
    behind = [op for op in ops if "reduc" in op.name and "add" in op.attributes["kind"]]
    for op in behind:
        behind += {v.owner for v in op.operands if not v.is_argument}.difference(behind)
    return [op for op in behind if op.name == "tpu.assume_layout"]


def test_bitwise_puts_no_pin_before_a_sum_and_still_pins_elsewhere():
    source = generated(18).kernels("v5e")[0].bytecode
    assert pinned_before_sums(solve(source).module)
    assert not pinned_before_sums(solve(source, bitwise=True).module)
    assert solve(bytecode("td_error"), bitwise=True).cost == solve(bytecode("td_error")).cost


@pytest.mark.parametrize(("multiple", "tallest"), [(8, 8), (16, 16)])
def test_scratch_gets_no_taller_tiles_than_a_dynamic_row_is_proved_to_start(multiple, tallest):
    buffer = f"memref<64x256xbf16, {VMEM}>"
    encoding = encode(
        f"""
      func.func @kernel(%n: i32, %out: {buffer}, %scratch: {buffer})
          attributes {{scratch_operands = 1 : i64}} {{
        %c0 = arith.constant 0 : index
        %promised = tpu.assume_multiple %n, {multiple} : i32
        %row = arith.index_cast %promised : i32 to index
        %x = vector.load %scratch[%row, %c0] : {buffer}, vector<16x256xbf16>
        vector.store %x, %out[%c0, %c0] : {buffer}, vector<16x256xbf16>
        return
      }}""",
        "v5e",
    )
    (load,) = (menu for step, menu in encoding.model.space.menus.items() if step.transfer.buffer)
    assert max(tiles.rows for tiles in load.choices) == tallest


def test_alternatives_differ_and_come_cheapest_first():
    result = solve(bytecode("stencil"), alternatives=4)
    costs = [other.cost for other in result.alternatives]
    assert len({other.module for other in result.alternatives}) == 4
    assert costs == sorted(costs) and costs[0] == result.cost


def test_an_attribute_that_no_pin_backs_is_invalid():
    module = solve(kernel("%y = math.exp %x : V")).module
    line = next(line for line in module.splitlines() if "math.exp" in line)
    report = check(module.replace(line, line.replace("{0,0}", "{1,0}")))
    assert report.status == "invalid"
    assert [step.rule for step in report.conflict.constraints] == ["pin.missing"]


@pytest.mark.parametrize("layout", ["32,{9,0},(8,128)", "16,{0,0},(8,128)", "0,{0,0},(0,0)"])
def test_an_ill_formed_stated_layout_is_invalid(layout):
    module = solve(kernel("%y = math.exp %x : V")).module
    line = next(line for line in module.splitlines() if "math.exp" in line)
    report = check(module.replace(line, line.replace("32,{0,0},(8,128)", layout)))
    assert report.status == "invalid"


def test_a_module_without_layouts_cannot_be_checked():
    with pytest.raises(InputError, match="states no layout"):
        check(emitted("softmax"))


def assuming(layout):
    spelled = f'[#mosaic_tc.vpad<"{layout}">]'
    return kernel(
        f"%y = tpu.assume_layout %x {{in_layout = {spelled}, out_layout = {spelled}}} : V -> V"
    )


def test_assume_layout_on_a_live_value_is_never_passed_on():
    with pytest.raises(LayoutConflict, match="without moving their data"):
        solve(assuming("32,{1,0},(8,128)"))


@pytest.mark.parametrize(
    ("module", "code"),
    [
        (assuming("32,{8,0},(8,128)"), "bad_layout"),
        (assuming("wide"), "bad_layout"),
        (kernel('%y = math.exp %x {out_layout = [#mosaic_tc.vpad<"none">]} : V'), "has_layouts"),
        (kernel("%y = mosaic_tc.relayout %x : V -> V"), "has_layouts"),
        (kernel("%y = math.exp %x : V", "16x128xf64"), "unsupported_type"),
    ],
)
def test_what_libtpu_would_refuse_is_bad_input_with_a_location(module, code):
    with pytest.raises(InputError) as refusal:
        solve(module)
    assert refusal.value.code == code and refusal.value.location.line


def test_the_custom_form_of_a_newer_jax_is_named_as_the_likely_cause():
    with pytest.raises(InputError, match=r"If another JAX wrote this.*StableHLO"):
        solve(kernel("%y = tpu.iota <dimensions = [0]> : V", "16x128xi32"))
    with pytest.raises(InputError) as refusal:
        solve(kernel("%y = math.exp %x ; V"))
    assert "another JAX" not in str(refusal.value)


def test_an_unknown_op_is_left_to_libtpu_with_a_warning():
    result = solve(kernel('%y = "future.op"(%x) : (V) -> V'))
    [warning] = result.warnings
    assert (warning.code, warning.location.line) == ("unknown_op", 5)
    assert "future.op" in warning.message and pins(result.module) == 0


def test_a_sparsecore_kernel_is_left_alone():
    core = "attributes {tpu.core_type = #tpu.core_type<sc_vector_subcore>} {"
    result = solve(kernel("%y = math.exp %x : V").replace("{", core, 1))
    assert [warning.code for warning in result.warnings] == ["sparsecore"]
    assert "tilesat.result_layouts" not in result.module


@pytest.mark.parametrize(
    ("name", "cause", "source"),
    [
        ("coprime_reshape", "3x2053 to 2053x3", ".reshape(2053, 3)"),
        ("unaligned_rows_beside_a_copy", "multiple_of", "pl.ds("),
    ],
)
def test_what_no_layout_rescues_is_explained_at_its_line(name, cause, source):
    with pytest.raises(LayoutConflict, match=cause) as conflict:
        solve(bytecode(name))
    [step] = conflict.value.result.conflict.constraints
    assert [fix.location for fix in conflict.value.result.conflict.fixes] == [step.location]
    with open(step.location.file) as file:
        assert source in file.readlines()[step.location.line - 1]


def test_deeply_nested_loops_do_not_double_the_work_at_each_level():
    depth = 60
    opening = "".join(
        f"%r{n} = scf.for %i{n} = %c0 to %c9 step %c1 iter_args(%a{n} = %zero) -> (V) {{\n"
        for n in range(depth)
    )
    closing = "".join(f"scf.yield %r{n} : V }}\n" for n in range(depth, 0, -1))
    constants = "%c1 = arith.constant 1 : index\n%c9 = arith.constant 9 : index\n"
    inner = f"%r{depth} = arith.addf %x, %a0 : V\n"
    body = f"{constants}%zero = arith.constant dense<0.0> : V\n{opening}{inner}{closing}"
    assert solve(kernel(body + "%y = math.exp %r0 : V")).status == "optimal"


def test_another_process_gives_the_same_bytes():
    program = (
        "import json, sys; from tilesat.clients import Client;"
        "print(json.dumps([a.module for a in"
        " Client().solve(sys.stdin.read(), alternatives=3, cache=False).alternatives]))"
    )
    text = emitted("stencil")
    other = subprocess.run(
        [sys.executable, "-c", program],
        input=text,
        env=os.environ | {"PYTHONHASHSEED": "7"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert json.loads(other.stdout) == [a.module for a in solve(text, alternatives=3).alternatives]


def test_a_scratch_tiling_that_the_author_wrote_stands():
    ours = solve(bytecode("staged_matmul"), alternatives=8).alternatives
    [retiled, *_] = [other.module for other in ours if "#tpu.tiled<(16,128)" in other.module]
    assert set(re.findall(r"#tpu.tiled<\((\d+),", solve(retiled).module)) == {"16"}
