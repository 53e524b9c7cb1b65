"""JAX's own lowering accepts what the hook gives it. CI also runs this file on the newer JAX."""

import os
import re
import socket

import jax
import pytest
from jax.experimental.mosaic import gpu
from jax.experimental.mosaic.gpu import layout_inference

from testkit.kernels.mosaic_gpu import CASES, names_in, solvable
from testkit.kernels.mosaic_gpu.families import reached
from testkit.kernels.mosaic_gpu.generator import generate
from testkit.kernels.mosaic_gpu.hazards import HAZARDS
from testkit.kernels.mosaic_gpu.lowering import (
    STOCK_INFERENCE,
    generic_text,
    lower,
    lower_annotated,
    lower_case,
    module_of,
    modules_of,
    parsed,
    stock_answer,
    without_casts,
)
from testkit.kernels.mosaic_gpu.shipped import calls, pretending_a_gpu
from testkit.kernels.mosaic_gpu.special_ops import SPECIAL
from tilesat.clients import Client, LayoutConflict, NoAnswer, TilesatWarning, install, mosaic_gpu


@pytest.fixture
def nobody():
    """The address of a port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def hook():
    with mosaic_gpu.install(on_error="raise") as installed:
        yield installed


def statuses(hook):
    return {result.status for result in hook.results}


@pytest.mark.slow
@pytest.mark.parametrize("name", [*solvable(), "unrolled_rows_40", "unrolled_rows_120"])
def test_the_lowering_accepts_a_solved_kernel(name, hook):
    lower_case(CASES[name])
    assert statuses(hook) == {"optimal"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["unrolled_attention_40", "unrolled_attention_120"])
def test_the_lowering_accepts_a_long_unrolled_kernel(name, hook):
    lower_case(CASES[name])
    assert statuses(hook) == {"optimal"}


@pytest.mark.parametrize("name", names_in("realistic"))
def test_the_lowering_accepts_a_realistic_kernel_with_its_casts_removed(name, hook):
    with without_casts():
        lower_case(CASES[name])
    assert "mosaic_gpu.layout_cast" not in hook.results[0].module


@pytest.mark.parametrize("op", SPECIAL)
def test_the_lowering_accepts_a_kernel_with_a_rare_op(op, hook):
    lower(*SPECIAL[op])
    assert op in hook.results[0].module


@pytest.mark.slow
@pytest.mark.parametrize("name", calls())
def test_the_lowering_accepts_a_kernel_that_ships_with_jax(name, hook):
    function, arguments, arch = calls()[name]
    with pretending_a_gpu():
        lower(jax.jit(function), arguments, arch)
    assert statuses(hook) == {"optimal"}


def stock_has_a_legal_answer(text):
    try:
        answer = stock_answer(text, fuel=300)
    except ValueError:
        return False
    return Client().check(answer).status == "valid"


@pytest.mark.slow
def test_generated_kernels_lower_whenever_stock_solves_them_and_reach_every_family(hook):
    for seed in range(20):
        case = generate(seed)
        try:
            lower_case(case)
        except LayoutConflict:
            (text,) = modules_of(case.build(), jax.eval_shape(case.inputs))
            assert not stock_has_a_legal_answer(text)
    families = {family for result in hook.results for _, family in reached(result.module)}
    assert families >= {"splat", "strided", "named", "reduced", "synthesised"}


@pytest.mark.parametrize("name", ["plain_softmax", "first_cast_wins", "tcgen05_attention"])
def test_a_server_gives_the_same_layouts_as_this_process(name, hook, request):
    # CI points this at a server that runs on the other version of JAX.
    url = os.environ.get("TILESAT_TEST_SERVER") or request.getfixturevalue("server_url")
    lower_case(CASES[name])
    with mosaic_gpu.install(url, on_error="raise") as remote:
        lower_case(CASES[name])
    assert remote.results[0].cost == hook.results[0].cost
    assert reached(remote.results[0].module) == reached(hook.results[0].module)


@pytest.mark.parametrize("op", ["collective", "mosaic_gpu.custom_primitive"])
def test_a_server_gives_back_each_op_with_the_properties_that_jax_wrote(op, request):
    def properties(text):
        text = re.sub(r"(, )?optimized = \w+", "", text)
        return re.findall(r'("[\w.]+")\([^)]*\) <\{(.+?)\}>', text.replace("<{}>", ""))

    url = os.environ.get("TILESAT_TEST_SERVER") or request.getfixturevalue("server_url")
    (text,) = modules_of(*SPECIAL[op])
    solved = Client(url).solve(text).module
    with parsed(solved) as module:
        assert properties(generic_text(module)) == properties(text) != []


def test_installing_and_uninstalling_both_make_jax_lower_again():
    case = CASES["axpy"]
    function, arguments = case.build(), jax.eval_shape(case.inputs)
    stock = lower(function, arguments).as_text()
    with install(on_error="raise") as hooks:
        assert lower(function, arguments).as_text() != stock
    lower(function, arguments)
    assert len(hooks.results) == 1
    assert layout_inference.infer_layout is gpu.infer_layout is STOCK_INFERENCE


def lowered_by(text, **options):
    """What the GPU is to run, where the hook has chosen the layouts."""
    with mosaic_gpu.install(on_error="raise", **options), parsed(text) as module:
        gpu.infer_layout(module)
        return lower_annotated(generic_text(module))


def test_bitwise_leaves_what_stock_compiles_as_stock_has_it():
    case = HAZARDS["f16_whole_sum"]
    (text,) = modules_of(case.build(), case.inputs())
    assert lowered_by(text, bitwise=True) == lower_annotated(stock_answer(text)) != lowered_by(text)


@pytest.mark.parametrize("name", ["iota_across_rows", "exact_gelu"])
def test_bitwise_still_solves_what_stock_gets_wrong_or_refuses(name):
    assert lowered_by(module_of(name), bitwise=True) == lowered_by(module_of(name))


def test_bitwise_outside_the_hook_says_that_it_cannot_know_the_order():
    assert [w.code for w in Client().solve(module_of("axpy"), bitwise=True).warnings] == ["bitwise"]


def test_a_second_opinion_that_the_gpu_gets_wrong_is_not_taken(monkeypatch):
    with pytest.raises(LayoutConflict) as unrelated:
        Client().solve(module_of("conflicting_casts"))

    def refuse(*_):
        raise unrelated.value

    monkeypatch.setattr(mosaic_gpu.MosaicGpuHook, "_in_place", refuse)
    with mosaic_gpu.install():
        with pytest.warns(TilesatWarning, match="a gap in tilesat"):
            lower_case(CASES["axpy"])
        with pytest.raises(LayoutConflict):
            lower_case(HAZARDS["hinted_column_sums"])


def test_a_conflict_raises_whatever_on_error_says():
    with mosaic_gpu.install(on_error="stock"), pytest.raises(LayoutConflict, match="layout_cast"):
        lower_case(CASES["conflicting_casts"])


def test_pallas_finds_the_sentence_that_it_knows_a_conflict_by():
    text = module_of("conflicting_casts")
    sentence = pytest.raises(ValueError, match="Failed to infer a possible set of layouts")
    with mosaic_gpu.install(on_error="raise"), parsed(text) as module, sentence:
        gpu.infer_layout(module)


def test_an_unreachable_server_warns_and_leaves_the_kernel_to_stock(nobody):
    with mosaic_gpu.install(nobody) as hook, pytest.warns(TilesatWarning, match="infers"):
        lower_case(CASES["axpy"])
    assert hook.results == []


def test_an_unreachable_server_raises_on_request(nobody):
    with mosaic_gpu.install(nobody, on_error="raise"), pytest.raises(NoAnswer):
        lower_case(CASES["axpy"])
