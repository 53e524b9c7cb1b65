"""What libtpu has said is not asked again, and an untested one must pass the canaries."""

import re
import subprocess
import sys
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl

from testkit.harness.missing import ROOT
from testkit.kernels.mosaic_tpu import KERNELS
from testkit.kernels.mosaic_tpu.cases import whole_block
from testkit.kernels.mosaic_tpu.refused import REWRITTEN
from testkit.oracles.mosaic_tpu.scripted import TRANSIENT, Posing, Scripted
from testkit.oracles.mosaic_tpu.verdicts import is_exact, lowered
from tilesat.clients import Client, NoAnswer
from tilesat.clients.hook import TilesatWarning
from tilesat.clients.mosaic_tpu.canaries import CANARIES, objection
from tilesat.clients.mosaic_tpu.libtpu.compiler import REGISTERS
from tilesat.encoders.mosaic_tpu.targets import CHIPS

PIN = "assume_layout|#tpu.tiled"
TD_ERROR = KERNELS["td_error"]


@pytest.fixture(autouse=True)
def empty_memory(tmp_path, monkeypatch):
    monkeypatch.setenv("TILESAT_DATA_DIR", str(tmp_path / "data"))


def compiles(compiler, case=TD_ERROR, chip="v5e", **options):
    lowered(case, chip, compiler, alternatives=2, **options)
    return compiler.compiled


PROGRAM = """
from testkit.kernels.mosaic_tpu import KERNELS
from testkit.kernels.mosaic_tpu.awkward import awkward
from testkit.kernels.mosaic_tpu.refused import REWRITTEN
from testkit.oracles.mosaic_tpu.open_passes import OpenPasses
from testkit.oracles.mosaic_tpu.verdicts import lowered
from hashlib import sha256

asked, ask = [], OpenPasses._ask
OpenPasses._ask = lambda *arguments: asked.append(1) or ask(*arguments)
for case in (KERNELS["td_error"], REWRITTEN["gather_1d"], awkward(1)):
    [decision] = lowered(case, "v5e", OpenPasses(), alternatives=2)[0].decisions
    print(decision.stock_bundles, decision.bundles, sha256(decision.module.encode()).hexdigest())
print(len(asked))
"""


@pytest.mark.slow
def test_a_second_process_decides_the_same_and_compiles_nothing(open_passes):
    command = [sys.executable, "-W", "ignore", "-c", PROGRAM]
    first, second = (subprocess.check_output(command, cwd=ROOT).splitlines() for _ in range(2))
    assert first[:-1] == second[:-1]
    assert int(first[-1]) > 10 and int(second[-1]) == 0


def test_a_schedule_is_remembered_wherever_the_kernel_is_written():
    copies = [{}, {}]
    for blank_lines, names in enumerate(copies):
        source = "\n" * blank_lines + "def step(x, y, z, w): return (x[1:] * y + z - x[:-1]) * w"
        exec(compile(source, "moved.py", "exec"), names)
    cases = [whole_block(names["step"], *TD_ERROR.inputs) for names in copies]
    assert len({case.kernels("v5e")[0].bytecode for case in cases}) == 2
    assert [compiles(Scripted(100, 90), case) > 0 for case in cases] == [True, False]


def test_another_chip_other_flags_or_no_cache_compile_again(monkeypatch):
    assert compiles(Scripted(100, 90), cache=False) and compiles(Scripted(100, 90))
    assert not compiles(Scripted(100, 90))
    assert compiles(Scripted(100, 90), chip="v6e") and compiles(Scripted(100, 90), cache=False)
    monkeypatch.setenv("LIBTPU_INIT_ARGS", "--xla_tpu_scoped_vmem_limit_kib=65536")
    assert compiles(Scripted(100, 90))


def test_a_failure_that_is_not_the_kernels_is_not_remembered():
    with pytest.raises(NoAnswer, match="already in use"):
        compiles(Scripted(TRANSIENT))
    assert lowered(TD_ERROR, "v5e", Scripted(100, 90))[0].decisions[0].bundles == 90


def test_a_folder_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "data").write_text("a file")
    assert compiles(Scripted(100, 90)) == compiles(Scripted(100, 90)) > 0


def test_a_kernel_with_no_suspect_and_no_rival_is_not_compiled():
    assert compiles(Scripted(None), whole_block(jnp.tanh, TD_ERROR.inputs[1])) == 0


@pytest.mark.parametrize("chip", CHIPS)
def test_each_canary_has_a_pin_or_a_tiling_to_get_wrong_and_passes(mosaic, chip):
    modules = []

    def solve(*arguments):
        result = Client().solve(*arguments)
        modules.append(result.module)
        return result

    assert objection(Posing(mosaic, "9"), solve, chip) is None
    pinned = [name for name, m in zip(CANARIES, modules, strict=True) if re.search(PIN, m)]
    # On v4 no pin can turn a column into a row.
    assert pinned == [name for name in CANARIES if (name, chip) != ("column", "v4")]


def test_an_unknown_libtpu_that_passes_gets_pins_and_is_not_tried_again(mosaic):
    first, second, newer = Posing(mosaic, "9"), Posing(mosaic, "9"), Posing(mosaic, "10")
    hook, [_] = lowered(TD_ERROR, "v5e", first, alternatives=2)
    assert "assume_layout" in hook.decisions[0].module
    assert first.compiled > 6 and compiles(second) == 0 and compiles(newer) == first.compiled


def in_registers(old, new):
    def fault(schedule):
        stages = {name: text.replace(old, new) for name, text in schedule.stages.items()}
        return replace(schedule, stages=stages)

    return fault


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (in_registers("arith.subf", "arith.addf"), "computed wrong numbers"),
        (in_registers("arith.subf", "future.subf"), "could not be simulated"),
        (lambda schedule: replace(schedule, stages={}), f"could not be simulated.*{REGISTERS}"),
        (lambda schedule: replace(schedule, bundles=None, error="no"), "was refused"),
    ],
)
def test_one_that_fails_a_canary_gets_no_pins_and_is_not_tried_again(mosaic, fault, said):
    for expected in (1, 0):
        unknown = Posing(mosaic, "9", fault)
        with pytest.warns(TilesatWarning, match=f"libtpu 9 gets no pins.*{said}"):
            _, [(before, after)] = lowered(TD_ERROR, "v5e", unknown, on_error="stock")
        assert after.config is before.config and unknown.compiled == expected


def test_one_that_gets_no_pins_still_gets_rewrites(mosaic):
    case, unknown = REWRITTEN["ragged_reshape"], Posing(mosaic, "9", in_registers("subf", "addf"))
    with pytest.warns(TilesatWarning, match="rescue"):
        hook, [(_, kept)] = lowered(case, "v5e", unknown, alternatives=1)
    assert "assume_layout" not in hook.decisions[0].module
    assert is_exact(case, mosaic.compile(kept.call(), "v5e"))


def test_no_verdict_is_kept_while_libtpu_cannot_be_asked(mosaic):
    with pytest.raises(NoAnswer, match="could not compile a canary"):
        compiles(Posing(mosaic, "9", lambda _: TRANSIENT))
    assert lowered(TD_ERROR, "v5e", Posing(mosaic, "9"))[0].decisions[0].module


def test_the_canaries_run_inside_a_manual_mesh(mosaic):
    def sharded(interpret=False):
        every = jax.sharding.PartitionSpec()
        call = pl.pallas_call(lambda x, out: out.set(x[...][1:]), np.zeros((8, 128), np.float32))
        return jax.shard_map(call, in_specs=every, out_specs=every, check_vma=False)

    case = replace(TD_ERROR, build=sharded, inputs=(jax.ShapeDtypeStruct((9, 128), "float32"),))
    assert compiles(Posing(mosaic, "9"), case) >= 6
