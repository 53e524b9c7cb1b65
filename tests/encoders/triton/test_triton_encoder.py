import re
from functools import cache

import pytest

from testkit.kernels.triton import CASES
from testkit.kernels.triton.every_op import EVERY_OP, THROUGH_MEMORY
from testkit.kernels.triton.generated import generated
from testkit.kernels.triton.lowering import context, lowered
from testkit.kernels.triton.specialized import CLUSTERED, SPECIALIZED
from tilesat.clients import Client, InputError, LayoutConflict
from tilesat.encoders.encoding import Wishes
from tilesat.encoders.ir.source import Limits
from tilesat.encoders.triton import bridge, encoder, reading
from tilesat.encoders.triton.costs import total_work
from tilesat.encoders.triton.layouts import blocked

client = Client()


@cache
def module(name):
    return bridge.inline_aliases(lowered((CASES | EVERY_OP)[name]))


def encoded(text):
    return encoder.encode(encoder.parse(text, "m", None).graph(Limits()), Wishes(checking=True))


def changed(name, *pairs):
    text = module(name)
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    return text


def broken_rules(text):
    report = client.check(text)
    assert report.status == "invalid"
    assert all(step.location for step in report.conflict.constraints)
    return {step.rule for step in report.conflict.constraints}


@pytest.mark.parametrize(
    "name", ["layernorm_bwd", "rope", "dot_scaled", "gluon_conflict", "gluon_unresolved"]
)
def test_an_answer_checks_as_valid_at_the_cost_that_was_reported(name):
    result = client.solve(module(name))
    report = client.check(result.module)
    assert (report.status, report.cost) == ("valid", result.cost)


@pytest.mark.parametrize("name", ["cross_entropy", "gather", "gluon_unresolved"])
def test_z3_alone_reaches_the_same_cost(name):
    assert client.solve(module(name), presolve=False).cost == client.solve(module(name)).cost


def test_a_gain_under_the_margin_leaves_stock_alone():
    result, report = (
        client.solve(module("mixed_elementwise")),
        client.check(module("mixed_elementwise")),
    )
    assert report.optimum < result.cost == result.baseline_cost
    assert client.solve(module("mixed_elementwise"), edits=True).edits == []
    assert (result.status, result.lower_bound) == ("feasible", report.optimum)
    assert (result.choice.stock, result.choice.reason) == (True, "margin")
    assert result.choice.cheapest_cost == report.optimum


def test_why_and_force_agree_with_a_choice_that_kept_stock():
    text = module("mixed_elementwise")
    kept = client.solve(text, view=True)
    values = [value.id for value in kept.view.values if value.layout]
    whys = (client.why(text, value=value).why[0] for value in values)
    why = next(w for w in whys if w.runner_up and w.runner_up.extra_cost < 0)
    assert why.layout == kept.view.values[why.value].layout
    assert kept.choice.message in why.summary
    forced = client.solve(text, **why.runner_up.options)
    assert (forced.status, forced.cost, forced.choice) == ("optimal", why.runner_up.cost, None)


def test_alternatives_differ_include_stock_and_all_parse():
    result = client.solve(module("layernorm_bwd"), alternatives=5)
    answers = result.alternatives
    assert [a.cost for a in answers[1:]] == sorted(a.cost for a in answers[1:])
    assert answers[0].module == result.module
    assert [a.cost for a in answers if a.stock] == [result.baseline_cost]
    encodings = [encoded(answer.module) for answer in answers]
    assert len({total_work(e.problem, e.stated()) for e in encodings}) == 5
    assert all(bridge.load(answer.module, context()).verify() for answer in answers)


@pytest.mark.parametrize(
    "name", ["softmax", "transpose", "cross_entropy", "mixed_elementwise", "rope"]
)
def test_the_model_counts_the_global_accesses_that_triton_emits(name):
    encoding, ptx = encoded(module(name)), CASES[name].compile().asm["ptx"]
    once = [cost._replace(weight=1) for cost in encoding.problem.costs]
    encoding.problem.costs[:] = once
    work = total_work(encoding.problem, encoding.stated())
    assert work.loads == ptx.count("ld.global")
    assert work.stores == ptx.count("st.global")


def test_an_unaligned_pointer_or_a_ragged_mask_means_no_vectors():
    def loads(text):
        encoding = encoded(text)
        return total_work(encoding.problem, encoding.stated()).loads

    aligned = "{tt.divisibility = 16 : i32}"
    assert loads(module("softmax")) == 4
    assert loads(module("softmax").replace(aligned, "{}", 1)) == 32
    assert loads(changed("softmax", (f"{aligned}]", "{}]"))) == 32


def test_an_unknown_op_keeps_its_layouts_with_a_warning():
    text = changed("cross_entropy", ('"math.exp"', '"vendor.mystery"'))
    result = client.solve(text)
    assert [w.code for w in result.warnings] == ["unknown_op"]
    types = [re.findall(r'"vendor.mystery".* : (.*) loc', m) for m in (text, result.module)]
    assert types[0] == types[1] != []


def test_accesses_to_one_array_stay_with_the_same_threads_or_get_a_barrier():
    answers = client.solve(module("in_place"), alternatives=6).alternatives
    assert len(answers) > 1
    for answer in answers:
        load, store = (
            re.search(rf'"tt.{op}".* : \(tensor<32x64x!tt.ptr<f32>, (.*?}}>)', answer.module)
            for op in ("load", "store")
        )
        between = answer.module[load.end() : store.start()]
        assert load[1] == store[1] or re.search("gpu.barrier|ttg.convert_layout", between)


def test_a_kernel_that_rereads_what_it_wrote_is_not_left_alone():
    result = client.solve(lowered(THROUGH_MEMORY), edits=True)
    assert result.edits and not result.warnings


@pytest.mark.parametrize("name", SPECIALIZED)
def test_each_partition_of_a_specialized_kernel_is_laid_out_for_its_own_warps(name):
    result = client.solve(lowered(SPECIALIZED[name]))
    assert "ttg.warp_specialize" in result.module
    assert result.warnings == []
    assert bridge.load(result.module, context()).verify()
    assert client.check(result.module).status == "valid"


def test_a_cluster_keeps_its_layouts():
    result = client.solve(lowered(CLUSTERED), edits=True)
    assert result.edits == []
    assert [warning.code for warning in result.warnings] == ["kept"]


def test_a_reduction_that_triton_would_miscompile_is_reported_and_mended():
    text = lowered(generated(54))
    assert broken_rules(text) == {"reduce.lanes", "reduce.runs"}
    assert client.check(client.solve(text).module).status == "valid"


def test_check_names_a_better_shared_layout_and_reswizzle_applies_it():
    plain = client.solve(module("gluon_staged")).module
    assert "maxPhase = 1," in plain
    (warning,) = client.check(plain).warnings
    assert "reading this buffer" in warning.message and "16-way" in warning.message
    numbers = re.search(r"vec=(\d+), per_phase=(\d+), max_phase=(\d+)", warning.message).groups()
    better = client.solve(plain, reswizzle=True).module
    assert "vec = {}, perPhase = {}, maxPhase = {}".format(*numbers) in better
    assert client.check(better).cost < client.check(plain).cost
    assert not any("16-way" in w.message for w in client.check(better).warnings)


def test_reswizzle_leaves_the_buffers_of_wgmma_alone():
    result = client.solve(module("matmul_gelu"), reswizzle=True)
    assert "swizzled_shared" not in result.module


@pytest.mark.parametrize(
    ("name", "old", "new", "rule"),
    [
        (
            "matmul_gelu",
            "warpsPerCTA = [8, 1], instrShape",
            "warpsPerCTA = [2, 4], instrShape",
            "wgmma.warps",
        ),
        ("matmul_gelu", "[16, 128, 16]", "[16, 128, 32]", "wgmma.instruction"),
        ("matmul_gelu", "cuda:90", "cuda:80", "wgmma.target"),
        ("int4_matmul", "opIdx = 1", "opIdx = 0", "dot.operand"),
    ],
)
def test_a_layout_that_the_hardware_cannot_use_is_invalid_and_unsat(name, old, new, rule):
    text = changed(name, (old, new))
    assert rule in broken_rules(text)
    with pytest.raises(LayoutConflict):
        client.solve(text)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("warpsPerCTA = [1, 4]", "warpsPerCTA = [1, 8]"),
        ("sizePerThread = [1, 8]", "sizePerThread = [1, 3]"),
    ],
)
def test_a_layout_that_does_not_fit_the_launch_is_invalid_and_is_replaced(old, new):
    text = changed("softmax", (old, new))
    assert "layout.valid" in broken_rules(text)
    assert bridge.load(client.solve(text).module, context()).verify()


ROWS = blocked((1, 1), (1, 32), (4, 1), (1, 0)).text


def one_op(name, operands, result, properties="", layout=ROWS):
    def spelled(text):
        return text if text[0] in "!i" else f"tensor<{text}, {layout}>"

    types = ", ".join(map(spelled, operands))
    arguments = ", ".join(f"%{n}: {spelled(text)}" for n, text in enumerate(operands))
    values = ", ".join(f"%{n}" for n in range(len(operands)))
    return f"""
"builtin.module"() ({{
  "tt.func"() <{{function_type = ({types}) -> (), sym_name = "f"}}> ({{
  ^bb0({arguments}):
    %r = "{name}"({values}) {properties and f"<{{{properties}}}>"} : ({types}) -> {spelled(result)}
    "tt.return"() : () -> ()
  }}) : () -> ()
}}) {{"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"}} : () -> ()
"""


MMA_SYNC = (
    "#ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [4, 1], "
    "instrShape = [16, 8]}>"
)
SCALED = (
    "a_elem_type = 0 : i32, b_elem_type = 4 : i32, operandSegmentSizes = array<i32: 1, 1, 1, 1, 0>"
)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (one_op("tt.dot", ["64x32xf16", "64x64xf16", "64x64xf32"], "64x64xf32"), "disagree on K"),
        (
            one_op("tt.dot", ["64xf16", "64x64xf16", "64x64xf32"], "64x64xf32"),
            "2 axes or three of 3",
        ),
        (
            one_op("tt.dot", ["64x8xf16", "8x64xf16", "64x64xf32"], "64x64xf32", layout=MMA_SYNC),
            "a K of 16 or more, not 8",
        ),
        (one_op("tt.dot", ["64x64xf16", "64x64xbf16", "64x64xf32"], "64x64xf32"), "one type"),
        (
            one_op("tt.dot", ["64x64xi8", "64x64xi8", "64x64xf32"], "64x64xf32"),
            "accumulates in i32",
        ),
        (
            one_op(
                "tt.dot_scaled",
                ["64x128xi8", "64x64xi8", "64x64xf32", "64x2xi8"],
                "64x64xf32",
                SCALED,
            ),
            "must be 64x4",
        ),
        (
            one_op("tt.descriptor_load", ["!tt.tensordesc<tensor<64x4xf16>>", "i32"], "64x4xf16"),
            "16 bytes",
        ),
        (
            one_op(
                "tt.descriptor_gather", ["!tt.tensordesc<tensor<2x64xf16>>", "8xi32"], "8x64xf16"
            ),
            "one row",
        ),
        (one_op("tt.reshape", ["64x32xf16"], "64x64xf16"), "cannot make"),
        (one_op("tt.reduce", ["64x32xf32"], "64x32xf32", "axis = 2 : i32"), "cannot make"),
        (
            one_op("tt.gather", ["64x32xf32", "64x32xi32"], "64x32xf32", "axis = 2 : i32"),
            "cannot gather",
        ),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_what_the_front_end_would_refuse_is_refused_with_its_line(text, reason):
    with pytest.raises(InputError, match=reason) as raised:
        client.solve(text)
    assert raised.value.location.line == 5
    assert any(re.search(reason, step.message) for step in client.check(text).conflict.constraints)


def test_files_from_tritons_cache_solve_like_the_hooks_module():
    kernel, cost = CASES["cross_entropy"].compile(), client.solve(module("cross_entropy")).cost
    saved = "\ufeff// -----// IR Dump //----- //\r\n" + kernel.asm["ttgir"].replace("\n", "\r\n")
    assert client.solve(saved.encode()).cost == cost
    far_down_a_dump = "\n" * 300_000 + kernel.asm["ttgir"] + "// the end\n"
    assert client.solve(far_down_a_dump).cost == cost
    assert client.solve(kernel.asm["ttir"], "SM_90").cost == cost
    assert '"ttg.num-warps" = 8' in client.solve(kernel.asm["ttir"], "sm_90a,num_warps=8").module
    with pytest.raises(InputError, match="TTIR names no target"):
        client.solve(kernel.asm["ttir"])
    with pytest.raises(InputError, match="lowered for sm_90a"):
        client.solve(module("cross_entropy"), "sm_80")
    with pytest.raises(InputError, match=r"arith\.nonsense") as raised:
        client.solve(kernel.asm["ttgir"].replace("arith.addi", "arith.nonsense"), name="k.ttgir")
    assert raised.value.location.file == "k.ttgir"


def test_a_targets_settings_cannot_apply_to_a_module_that_is_lowered_already():
    files = CASES["softmax"].compile().asm
    warps = CASES["softmax"].num_warps

    def said(form, settings):
        return [w.message for w in client.solve(files[form], f"H100,{settings}").warnings]

    assert "num_warps=2 cannot apply" in said("ttgir", "num_warps=2")[0]
    assert said("ttgir", f"num_warps={warps}") == said("ttir", "num_warps=2") == []
    both = f"num_warps={warps},num_stages=3"
    assert [len(said(form, both)) for form in ("ttgir", "ttir")] == [1, 0]


def test_without_triton_a_custom_file_says_what_to_install_and_a_generic_one_solves(monkeypatch):
    monkeypatch.setattr(reading, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"tilesat\[triton\]"):
        client.solve(CASES["softmax"].compile().asm["ttgir"], cache=False)
    assert client.solve(module("softmax"), cache=False).status == "optimal"


def test_aliases_that_double_each_other_are_refused():
    aliases = "".join(f"#a{n + 1} = [#a{n}, #a{n}]\n" for n in range(40))
    with pytest.raises(InputError, match="limit"):
        client.solve(f"#a0 = 1\n{aliases}{module('softmax')}")


def test_a_module_with_no_kernel_is_refused_with_the_cause():
    attributes = '{"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"}'
    with pytest.raises(InputError, match="no public function"):
        Client().solve(f"module attributes {attributes} {{ tt.func private @f() {{ tt.return }} }}")
