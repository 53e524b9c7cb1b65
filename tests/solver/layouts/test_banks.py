import json
import random
from pathlib import Path

import pytest
from hypothesis import given
from triton.experimental.gluon import language as gl

from testkit.inputs.random_layouts import memory_layout, register_layout, seeded
from testkit.oracles.triton_conflicts import conflicts_as_triton_counts, conflicts_in_triton
from tilesat.solver.layouts import banks, gf2
from tilesat.solver.layouts.banks import CDNA3, CDNA4, NVIDIA, RDNA, RDNA4, traffic, wavefronts
from tilesat.solver.layouts.linear import offsets_in


def test_the_model_gives_what_an_h200_counted():
    """The file is from `benchmarks/bank_conflicts.py --save`."""
    lines = Path(__file__).with_name("h200_wavefronts.jsonl").read_text().splitlines()
    assert len(lines) > 300
    for name, op, width, counted, _, addresses in map(json.loads, lines):
        modelled = wavefronts(addresses, width, store=op.startswith("st"), matrix="matrix" in op)
        assert modelled == counted, (name, op, width)


@pytest.mark.parametrize(
    ("model", "width", "store", "phase"),
    [
        (CDNA3, 4, False, range(32)),
        (CDNA3, 8, False, range(16)),
        (CDNA3, 16, False, [*range(4), *range(20, 24)]),
        (CDNA3, 16, True, range(8)),
        (CDNA4, 4, False, range(64)),
        (CDNA4, 8, False, range(32)),
        (CDNA4, 16, False, [*range(4), *range(12, 16), *range(20, 28)]),
        (RDNA, 16, False, [*range(4), *range(20, 24)]),
        (RDNA4, 16, False, range(8)),
    ],
)
def test_only_the_published_group_of_lanes_conflicts_with_lane_0(model, width, store, phase):
    def count(lane, address):
        return wavefronts([0, *[None] * (lane - 1), address], width, model, store=store)

    conflicting = [lane for lane in range(1, model.lanes) if count(lane, 256) > count(lane, 16)]
    assert [0, *conflicting] == list(phase)


def test_cdna4_has_twice_the_banks():
    assert [wavefronts([0, 128], 4, model) for model in (CDNA3, CDNA4)] == [2, 1]


@given(seeded)
def test_linear_traffic_is_the_sum_over_its_instructions(rng):
    model, bits = rng.choice(list(banks.MODELS.values())), rng.choice([4, 8, 16, 32, 64])
    length, store = 1 << rng.randint(0, 3), rng.random() < 0.5
    layout = register_layout(rng, (32, 64), model.lanes, 2, rng.randint(0, 3), length)
    memory = memory_layout(rng, (32, 64), rng.randint(0, 6), length)
    result, offsets = traffic(layout, memory, bits, model, store=store), offsets_in(layout, memory)
    vector = layout.size("register") // result.instructions
    lanes, starts = (gf2.elements(offsets.columns(name)) for name in ("lane", "register"))
    counts = [
        wavefronts([(start ^ at) * bits // 8 for at in lanes], result.width, model, store=store)
        for start in starts
        if start % vector == 0
    ]
    assert (result.instructions, result.wavefronts) == (len(counts), sum(counts))


def test_conflicts_agree_with_tritons_counter():
    rng, seen = random.Random(0), set()
    for _ in range(1000):
        shape, bits = [1 << rng.randint(4, 7), 1 << rng.randint(4, 7)], rng.choice([8, 16, 32, 64])
        length = 1 << rng.randint(0, 3)
        layout = register_layout(rng, shape, vector=length)
        memory = memory_layout(rng, shape, rng.randint(0, 8), length)
        shared = gl.SharedLinearLayout([list(basis) for basis in memory.bases("offset")])
        counted = conflicts_in_triton(layout, shared, bits)
        assert counted == conflicts_as_triton_counts(layout, memory, bits)
        seen.add(counted)
    assert seen >= {0, 1, 3, 7, 15}


@pytest.mark.parametrize(
    ("target", "model"),
    [
        ("SM_90", NVIDIA),
        ("cuda:100", NVIDIA),
        ("hip:gfx942", CDNA3),
        ("gfx950:xnack-", CDNA4),
        ("gfx1100", RDNA),
        ("gfx1201", RDNA4),
    ],
)
def test_a_target_has_its_bank_model(target, model):
    assert banks.bank_model(target) is model


def test_impossible_accesses_are_refused():
    for addresses, width, cause in [
        ([4], 8, "aligned"),
        ([0], 3, "not 3"),
        ([0] * 33, 4, "32 lanes"),
    ]:
        with pytest.raises(ValueError, match=cause):
            wavefronts(addresses, width)
    with pytest.raises(ValueError, match="no bank model"):
        banks.bank_model("v5e")
