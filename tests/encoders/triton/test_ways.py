"""The way of a tile to its dot, chosen with the layouts."""

import re
from functools import cache

import pytest

from testkit.harness.triton_forms import outcome, ptx, rewritten
from testkit.kernels.triton import CASES, served
from testkit.kernels.triton.lowering import lowered
from tilesat.clients import Client
from tilesat.encoders.triton import bridge, buffers
from tilesat.encoders.triton.conversions import relayout
from tilesat.encoders.triton.layouts import blocked

client = Client()
KERNELS = {
    "widened": (served.scores_case(), served.scores_arguments),
    "turned": (served.scores_case(turned=True), served.scores_arguments),
    "latent": (served.LATENT, served.latent_arguments),
    "int4": (served.int4_case(), served.int4_arguments),
}


@cache
def stock(name):
    return bridge.inline_aliases(lowered(KERNELS[name][0]))


def count(name, module):
    return module.count(f'"ttg.{name}"')


def as_gluon(module):
    return module.replace("tilesat.triton", 'tilesat.language = "gluon", tilesat.triton')


def copied_buffers(module):
    pattern = r'"ttg.async_copy_global_to_local".*?memdesc<(\w+), (#.*?\}>)'
    return set(re.findall(pattern, bridge.inline_aliases(module)))


@pytest.mark.parametrize("name", ["widened", "turned"])
def test_a_copied_tile_is_read_straight_into_the_operand_from_a_swizzled_buffer(name):
    answer = client.solve(stock(name)).module
    assert count("local_alloc", answer) == count("local_alloc", stock(name)) - 1
    ((_, before),), ((_, after),) = map(copied_buffers, (stock(name), answer))
    assert "maxPhase = 1," in before and "maxPhase = 1," not in after


def test_a_tile_that_two_dots_take_is_stored_once_and_read_beside_each():
    answer = client.solve(stock("latent")).module
    tile = r'"ttg.convert_layout".*256x32xf16'
    assert re.search(tile, stock("latent")) and not re.search(tile, answer)
    ops = re.findall(r'"(tt.dot|tt.trans|ttg.local_load)"', answer)
    assert ops[-3:] == ["ttg.local_load", "tt.trans", "tt.dot"]


def test_a_tile_for_wgmma_is_stored_along_k_where_threads_hold_it_so():
    case = served.int4_case(rows=64)
    _, module = rewritten(case)
    answer = client.solve(module).module
    assert "transposed = true" in answer and "transposed = true" not in module
    assert ["st.shared.b16" in ptx(case, text) for text in (module, answer)] == [True, False]
    found = [outcome(ptx(case, m), served.int4_arguments(64)) for m in (lowered(case), answer)]
    assert found[0] == found[1]


def test_a_small_tile_is_copied_in_whole_vectors_by_fewer_threads_unless_an_author_laid_it_out():
    _, module = rewritten(case := served.int4_case(rows=64))
    forms = module, client.solve(module).module, client.solve(as_gluon(module)).module
    assert ["cp.async.ca" in ptx(case, form) for form in forms] == [True, False, True]


def test_bytes_cost_more_to_convert_where_their_words_must_be_taken_apart():
    def moves(*registers):
        ends = (blocked(each, (4, 8), (4, 1), (1, 0)) for each in registers)
        return relayout(*ends, (64, 128), 8).work.arithmetic

    assert moves((1, 4), (1, 16)) == 0 < moves((1, 4), (4, 1))


@pytest.mark.slow
@pytest.mark.parametrize("name", KERNELS)
def test_each_alternative_has_stocks_bits_and_checks_at_its_cost(name):
    case, arguments = KERNELS[name]
    expected = outcome(ptx(case, stock(name)), arguments())
    assert any(expected[3])
    for answer in client.solve(stock(name), alternatives=4).alternatives:
        assert outcome(ptx(case, answer.module), arguments()) == expected
        report = client.check(answer.module)
        assert report.status == "valid"
        if "lop3" in answer.module:  # Its fields are unpacked for less than was counted.
            assert 0.9 * answer.cost < report.cost < answer.cost
        else:
            assert report.cost == pytest.approx(answer.cost, rel=0.001)


@pytest.mark.parametrize("name", ["widened", "latent"])
def test_the_shared_memory_that_is_reported_is_what_triton_allocates(name, tmp_path):
    result = client.solve(stock(name))
    (path := tmp_path / "kernel.ttgir").write_text(result.module)
    allocated = KERNELS[name][0].compile(ttgir=path).metadata.shared
    assert allocated == pytest.approx(result.stats["shared"], rel=0.15)


def test_a_buffer_that_is_left_out_shows_so_in_the_view_and_why_says_what_it_would_cost():
    view = client.solve(stock("widened"), view=True).view
    (gone,) = [value for value in view.values if value.layout == "in_registers"]
    (why,) = client.why(stock("widened"), value=gone.id, layout=gone.stock_layout).why
    assert why.what_if.extra_cost > 0


def test_a_gluon_authors_buffers_stay_unless_asked():
    authors = as_gluon(stock("widened"))
    answer = client.solve(authors).module
    assert count("local_alloc", answer) == count("local_alloc", authors)
    assert copied_buffers(answer) == copied_buffers(authors)


def test_reswizzle_reaches_a_buffer_that_an_authors_asynchronous_copy_fills():
    direct = bridge.inline_aliases(client.solve(stock("widened")).module)
    ((_, plain),), ((_, swizzled),) = map(copied_buffers, (stock("widened"), direct))
    authors = as_gluon(direct.replace(swizzled, plain))
    assert copied_buffers(client.solve(authors).module) == copied_buffers(authors)
    answer = client.solve(authors, reswizzle=True).module
    assert copied_buffers(answer) != copied_buffers(authors)
    case = served.scores_case()
    found = [outcome(ptx(case, module), served.scores_arguments()) for module in (authors, answer)]
    assert found[0] == found[1]


def test_a_matmuls_buffers_keep_the_swizzles_that_suit_its_dot():
    module = lowered(CASES["matmul_gelu"])
    for answer in client.solve(module, alternatives=4).alternatives:
        assert copied_buffers(answer.module) == copied_buffers(module) != set()


@pytest.mark.parametrize("bits", [8, 16, 32])
@pytest.mark.parametrize("row", [8, 32, 128, 512])
def test_a_likely_swizzle_keeps_16_bytes_together_within_a_row(bits, row):
    found = buffers.likely_swizzles((64, row), bits, (1, 0))
    assert bool(found) == (row * bits >= 256)
    assert all(s["vec"] * bits >= 128 and s["vec"] * s["maxPhase"] <= row for s in found)
