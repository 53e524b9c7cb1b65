import os
import random
from functools import cache
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from triton.experimental.gluon import language as gl

from testkit.inputs.random_layouts import register_layout, seeded
from testkit.oracles.triton_conflicts import conflicts_as_triton_counts, conflicts_in_triton
from tilesat.solver.budget import Budget
from tilesat.solver.layouts import banks, gf2, shared, spelling
from tilesat.solver.layouts.access import measure, total
from tilesat.solver.layouts.banks import NVIDIA, BankModel, Phases
from tilesat.solver.layouts.distributed import blocked, spread, wgmma
from tilesat.solver.layouts.shared import FAMILIES, SharedLayout, Tile
from tilesat.solver.layouts.swizzle import Access, NoLayout, synthesize

SQUARE = (128, 128)


def enumerated(access, memory, vector, model=NVIDIA):
    """The wavefronts of every instruction, having checked that each lane's vector is whole."""
    bits, count = memory.tile.element_bits, 0
    offsets = [memory.padded(offset) for offset in gf2.elements(memory.offsets)]
    assert len(set(offsets)) == len(offsets)
    lanes, registers = gf2.elements(access.lanes), gf2.elements(access.registers)
    for warp in gf2.elements(access.warps):
        instructions = {}
        for register in registers:
            at = [offsets[warp ^ register ^ lane] for lane in lanes]
            assert len({offset % vector for offset in at}) == 1
            instructions.setdefault(tuple(o - o % vector for o in at), []).append(register)
        assert {len(group) for group in instructions.values()} == {vector}
        for starts in instructions:
            addresses, width = [o * bits // 8 for o in starts], max(vector * bits // 8, 1)
            count += banks.wavefronts(addresses, width, model, store=access.store)
    return count


def assert_conflict_free(best, accesses):
    assert best.proved
    for access, cost in zip(accesses, best.costs, strict=True):
        width = cost.vector * best.layout.tile.element_bits // 8
        ideal = 128 * 128 // 32 // cost.vector * banks.ideal_wavefronts(width)
        assert enumerated(access, best.layout, cost.vector) == cost.wavefronts == ideal


def transpose(bits, vector=None):
    rows, columns = spread(SQUARE, 128 // bits, 1, 1, 32, 4), spread(SQUARE, 1, 0, 0, 32, 4)
    return [Access(rows, store=True, vector=vector), Access(columns, vector=1)]


@pytest.mark.parametrize("bits", [8, 16, 32])
def test_a_transpose_is_free_of_conflicts(bits):
    assert_conflict_free(synthesize(SQUARE, bits, transpose(bits)), transpose(bits))


def test_six_accesses_of_three_widths_are_free_of_conflicts_at_once():
    accesses = [
        Access(spread(SQUARE, 8, 1, 1, 32, 4), store=True, vector=8),
        Access(spread(SQUARE, 8, 1, 0, 32, 4), vector=8),
        Access(wgmma(SQUARE), vector=2),
        Access(blocked(SQUARE, [1, 8], [16, 2], [4, 1], [1, 0]), vector=8),
        Access(blocked(SQUARE, [1, 4], [8, 4], [4, 1], [1, 0]), vector=4),
        Access(blocked(SQUARE, [2, 8], [8, 4], [2, 2], [0, 1]), vector=8),
    ]
    best = synthesize(SQUARE, 16, accesses)
    assert_conflict_free(best, accesses)
    assert synthesize(SQUARE, 16, accesses) == best
    assert synthesize(SQUARE, 16, accesses, "cute").wavefronts > best.wavefronts


def test_conflicts_that_cannot_be_avoided_are_proved():
    best = synthesize(SQUARE, 8, transpose(8, vector=16))
    assert best.proved
    assert [cost.conflicts for cost in best.costs] == [0, 512]


@cache
def invertible_maps():
    return [m for m in product(range(1, 16), repeat=4) if gf2.rank(m) == 4]


def price(accesses, layout, model):
    costs = [measure(access, layout, model) for access in accesses]
    return None if None in costs else total(map(Access.price, accesses, costs))


@pytest.mark.parametrize("seed", range(int(os.environ.get("SWIZZLE_EXAMPLES", 4))))
def test_no_invertible_map_beats_the_answer_on_a_small_machine(seed):
    rng = random.Random(seed)
    bits, count = [(8, 2), (16, 2), (32, 4), (64, 8)][seed % 4]
    phases = Phases(count, (1, 2, 4)), Phases(count, (1, 6)), Phases(count, (2, 4))
    model = BankModel("small", 8, phases, phases)
    accesses = []
    for _ in range(rng.randint(2, 4)):
        layout = register_layout(rng, (4, 4), rng.choice([4, 8]), 1, rng.randint(0, 2))
        # No vector may be wider than this machine's line of banks.
        layout = layout.with_columns(register=layout.columns("register")[:2])
        accesses.append(
            Access(layout, vector=rng.choice([None, None, 1, 2]), weight=rng.randint(1, 3))
        )
    tile = Tile.of((4, 4), bits)
    prices = [price(accesses, SharedLayout(tile, m), model) for m in distinct_maps(bits, count)]
    if not any(prices):
        with pytest.raises(NoLayout):
            synthesize((4, 4), bits, accesses, model=model)
        return
    best = synthesize((4, 4), bits, accesses, model=model)
    assert best.proved
    assert price(accesses, best.layout, model) == min(filter(None, prices))


@cache
def distinct_maps(bits, count):
    """One of each set of maps that differ only in the order of the lines of banks."""
    line = count * 32 // bits

    def key(offsets):
        return *(o % line for o in offsets), gf2.echelon(
            gf2.transpose(offsets, 4)[gf2.log2(line) :]
        )

    return list({key(offsets): offsets for offsets in invertible_maps()}.values())


@settings(max_examples=15)
@given(seeded)
def test_every_family_reports_what_enumeration_counts_and_none_beats_linear(rng):
    model, bits = rng.choice(list(banks.MODELS.values())), rng.choice([4, 8, 16, 32, 64])
    shape = rng.choice([(16, 32), (8, 64), (2, 8, 32), (512,)])
    accesses = [
        Access(
            register_layout(rng, shape, model.lanes, 2, rng.randint(0, 1), 1 << rng.randint(0, 2)),
            store,
        )
        for store in (True, False, False)[: rng.randint(1, 3)]
    ]
    found = {}
    for family in ("linear", *FAMILIES):
        if family == "wgmma" and len(shape) == 1:
            continue
        found[family] = best = synthesize(shape, bits, accesses, family, model)
        assert best.proved
        for access, cost in zip(accesses, best.costs, strict=True):
            assert enumerated(access, best.layout, cost.vector, model) == cost.wavefronts
        in_cute, coordinates = spelling.as_cute(best.layout), list(np.ndindex(shape))[::7]
        assert [in_cute(at) for at in coordinates] == [best.layout(*at) for at in coordinates]
    assert all(
        found["linear"].wavefronts <= x.wavefronts for f, x in found.items() if f != "padding"
    )


def test_each_consumer_gets_its_own_parameters():
    shape = (64, 64)
    accesses = [Access(spread(shape, 8, 1, axis, 32, 4), vector=8) for axis in (1, 0)]
    layouts = {f: synthesize(shape, 16, accesses, f).layout for f in ("linear", *FAMILIES)}
    assert {family: (x.kind, x.parameters) for family, x in layouts.items()} == {
        "linear": ("tma", (128,)),
        "tma": ("tma", (128,)),
        "wgmma": ("tma", (128,)),
        "triton": ("triton", (8, 1, 8)),
        "cute": ("cute", (3, 3, 3)),
        "padding": ("padding", (64, 8)),
    }
    assert "SwizzleTransform(128)" in spelling.as_pallas(layouts["cute"])
    assert "vec=8, per_phase=1, max_phase=8" in spelling.as_gluon(layouts["cute"])
    assert spelling.as_pallas(layouts["padding"]) == "plgpu.SMEM((64, 72), dtype)"


@pytest.mark.parametrize("swizzle", [32, 64, 128])
def test_pallas_orders_tiles_otherwise_but_keeps_every_bank(swizzle):
    tile = Tile.of((32, 128), 16)
    gluon, pallas = shared.tma(tile, swizzle), shared.tma(tile, swizzle, tile_rows=8)
    width = swizzle // 2
    for row, column in np.ndindex(tile.shape):
        start = (row // 8 * (128 // width) + column // width) * 8 * width
        byte = 2 * (start + row % 8 * width + column % width)
        assert 2 * pallas(row, column) == byte ^ (byte // 128 % (swizzle // 16) * 16)
        assert gluon(row, column) % 64 == pallas(row, column) % 64


def test_gluon_reads_each_spelling_with_the_conflicts_that_were_promised():
    rng, shape = random.Random(0), [64, 128]
    for bits, order in product((8, 16, 32), ([1, 0], [0, 1])):
        tile = Tile.of(shape, bits, order)
        members = [*FAMILIES["wgmma"](tile)]
        members += [x for f in ("triton", "cute") for x in rng.sample([*FAMILIES[f](tile)], 8)]
        for memory in members:
            written = eval(spelling.as_gluon(memory), {"gl": gl})
            for _ in range(5):
                layout = register_layout(rng, shape)
                counted = conflicts_in_triton(layout, written, bits)
                assert counted == conflicts_as_triton_counts(layout, memory.linear, bits)


def test_a_search_cut_short_says_so_and_keeps_a_true_bound():
    accesses = transpose(8, vector=16)
    optimum, short = (synthesize(SQUARE, 8, accesses, budget=b) for b in (None, Budget(rlimit=1)))
    assert not short.proved
    assert short.lower_bound <= optimum.wavefronts <= short.wavefronts


@pytest.mark.parametrize("family", ["linear", "triton"])
def test_vectors_along_both_axes_have_no_layout(family):
    accesses = [Access(spread(SQUARE, 8, axis, axis, 32, 4), vector=8) for axis in (1, 0)]
    with pytest.raises(NoLayout, match="gives every access its vector"):
        synthesize(SQUARE, 16, accesses, family)


def test_pallas_accepts_each_spelling():
    import jax.numpy as jnp
    from jax.experimental.pallas import mosaic_gpu as plgpu

    tiled_shapes = []
    for memory in FAMILIES["wgmma"](Tile.of((64, 128), 16)):
        buffer = eval(spelling.as_pallas(memory), {"plgpu": plgpu, "dtype": jnp.float16})
        tiled_shapes.append(buffer.get_ref_aval().ref.shape)
    assert tiled_shapes == [(8, 128 // width, 8, width) for width in (64, 32, 16, 8)]
