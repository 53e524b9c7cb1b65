import re
import subprocess
import sys
import tomllib
from functools import cache
from math import prod
from pathlib import Path

import jax
import pytest
from jax._src import tpu_custom_call
from jax._src.pallas.mosaic import error_handling
from jax.experimental import pallas as pl

from testkit.kernels.mosaic_tpu import KERNELS, shipped
from testkit.kernels.mosaic_tpu.dumps import INFERRED, promises
from testkit.kernels.mosaic_tpu.environment import PYTHON, require_libtpu
from testkit.kernels.mosaic_tpu.refused import HOPELESS, RESCUED, REWRITTEN
from testkit.oracles.mosaic_tpu.differences import unexplained
from testkit.oracles.mosaic_tpu.scripted import TRANSIENT, Scripted
from testkit.oracles.mosaic_tpu.verdicts import bits, is_exact, lowered
from tilesat.clients import Client, InputError, LayoutConflict, NoAnswer, mosaic_tpu
from tilesat.clients.hook import TilesatWarning
from tilesat.clients.mosaic_tpu.libtpu import calls, compiler
from tilesat.clients.mosaic_tpu.libtpu.child import LOADED, failure
from tilesat.clients.mosaic_tpu.libtpu.compiler import Compiler

ROOT = Path(__file__).parents[3]
MOST_BUNDLES_ON_V5E = {
    "row_col_stats": 157,
    "td_error": 83,
    "rotary": 190,
    "stencil": 206,
    "causal_conv": 278,
}


@pytest.fixture
def covered(monkeypatch):
    monkeypatch.setattr(compiler, "libtpu_version", lambda _: compiler.COVERED_VERSIONS[0])


@cache
def schedules(libtpu, name, chip):
    """Stock's and the hook's, for each module of a call."""
    hook, pairs = lowered((KERNELS | shipped.CASES)[name], chip, libtpu)
    assert len(hook.results) == len(pairs) > 0
    return [[libtpu.compile(kernel.call(), chip) for kernel in pair] for pair in pairs]


@pytest.mark.slow
@pytest.mark.parametrize("chip", ["v5e", "v6e", "v7x"])
@pytest.mark.parametrize("name", KERNELS)
def test_no_kernel_is_longer_than_stock_and_a_pinned_one_has_the_same_bits(mosaic, name, chip):
    [(stock, ours)] = schedules(mosaic, name, chip)
    assert ours.bundles <= stock.bundles
    if ours is not stock:
        promised = promises(ours.stages[INFERRED])
        assert promised and unexplained(promised, mosaic) == []
        assert bits(KERNELS[name], ours) == bits(KERNELS[name], stock)


@pytest.mark.slow
@pytest.mark.parametrize("chip", ["v5e", "v6e", "v7x"])
@pytest.mark.parametrize("name", MOST_BUNDLES_ON_V5E)
def test_an_unaligned_kernel_is_shorter_than_stock(libtpu, name, chip):
    [(stock, ours)] = schedules(libtpu, name, chip)
    assert ours.bundles < stock.bundles


@pytest.mark.slow
def test_the_schedules_on_v5e_are_as_short_as_documented(libtpu):
    pairs = {name: schedules(libtpu, name, "v5e")[0] for name in KERNELS}
    for name, most in MOST_BUNDLES_ON_V5E.items():
        assert pairs[name][1].bundles <= most, name
    assert prod(s.bundles / o.bundles for s, o in pairs.values()) ** (1 / len(pairs)) >= 1.17


@pytest.mark.slow
@pytest.mark.parametrize("name", shipped.CASES)
def test_a_kernel_that_ships_with_jax_compiles_and_is_no_longer(mosaic, name):
    hook, pairs = lowered(shipped.CASES[name], "v5e", mosaic, alternatives=2)
    for (kernel, kept), result in zip(pairs, hook.results, strict=True):
        solved = mosaic.compile(kernel.with_module(result.module).call(), "v5e")
        promised = promises(solved.stages[INFERRED])
        assert promised and unexplained(promised, mosaic) == []
        stock, ours = (mosaic.compile(each.call(), "v5e").bundles for each in (kernel, kept))
        assert ours <= stock
        assert solved.bundles == stock or result.cost < result.baseline_cost


@pytest.mark.slow
@pytest.mark.parametrize("chip", ["v5e", "v6e"])
@pytest.mark.parametrize("name", ["bool_input_32", "carried_row_maximum", *REWRITTEN])
def test_the_hook_rescues_what_libtpu_is_recorded_to_refuse(mosaic, name, chip):
    case = (RESCUED | REWRITTEN)[name]
    with pytest.warns(TilesatWarning, match="rescue"):
        hook, [(_, kept)] = lowered(case, chip, mosaic, alternatives=2)
    [decision], schedule = hook.decisions, mosaic.compile(kept.call(), chip)
    assert decision.stock_bundles is None
    assert schedule.bundles == decision.bundles > 0
    assert is_exact(case, schedule)


@pytest.mark.parametrize(
    ("name", "source", "fix"),
    [
        ("coprime_reshape", ".reshape(2053, 3)", "pad the last dimension"),
        ("unaligned_rows_beside_a_copy", "out[pl.ds(", "promise it with pl.multiple_of"),
    ],
)
def test_a_conflict_is_raised_once_libtpu_has_refused_too(mosaic, name, source, fix):
    with pytest.raises(LayoutConflict, match=r"refused\.py") as raised:
        lowered(HOPELESS[name], "v5e", mosaic, on_error="stock")
    assert all(part in str(raised.value) for part in (source, "libtpu says: ", f"fix: {fix}"))
    assert raised.value.result.status == "unsat"


@pytest.mark.parametrize(
    ("bundles", "kept"),
    [((100, 100), None), ((100, 120), None), ((100, None), None), ((100, 99, 90, 95), 1)],
)
def test_ours_is_kept_only_if_it_is_shorter(bundles, kept):
    hook, [(before, after)] = lowered(KERNELS["stencil"], "v5e", Scripted(*bundles), cache=False)
    ours = [other.module for other in hook.results[0].alternatives if not other.stock]
    assert hook.decisions[0].module == (None if kept is None else ours[kept])
    assert (after.config is before.config) == (kept is None)


def test_a_kernel_that_cannot_be_compiled_by_itself_is_left_alone():
    with pytest.warns(TilesatWarning, match="could not compile td_error"):
        _, [(before, after)] = lowered(
            KERNELS["td_error"], "v5e", Scripted(TRANSIENT), on_error="stock", cache=False
        )
    assert after.config is before.config


def test_a_conflict_that_libtpu_disproves_is_only_a_warning(covered):
    with pytest.warns(TilesatWarning, match="where the compiler does"):
        _, [(before, after)] = lowered(
            HOPELESS["coprime_reshape"], "v5e", Scripted(50), on_error="stock", cache=False
        )
    assert after.config is before.config


def test_with_no_libtpu_the_module_is_left_alone_and_the_hook_says_so(monkeypatch):
    monkeypatch.setattr(compiler, "libtpu_version", lambda _: None)
    with pytest.warns(TilesatWarning, match="no libtpu"):
        hook, [(before, after)] = lowered(KERNELS["td_error"], "v5e", on_error="stock")
    assert after.config is before.config and not hook.results
    with pytest.raises(NoAnswer, match="no libtpu"):
        lowered(KERNELS["td_error"], "v5e", on_error="raise")


@pytest.mark.filterwarnings("ignore::tilesat.clients.TilesatWarning")
@pytest.mark.parametrize(("stock", "outcome"), [(50, "kept"), (TRANSIENT, "fallen_back")])
def test_the_report_places_each_kernel_and_only_an_answer_is_a_decision(stock, outcome):
    def shifted(x, out):
        out[...] = x[1:] * x[1:] - x[:-1]

    call = pl.pallas_call(shifted, out_shape=jax.ShapeDtypeStruct((128, 256), "float32"))
    with mosaic_tpu.install(cache=False) as hook:
        hook.compiler = Scripted(stock)
        calls.lower(call, [jax.ShapeDtypeStruct((129, 256), "float32")], "v5e")
    (kernel,) = hook.report().kernels
    assert (kernel.name, kernel.outcome, kernel.file) == ("shifted", outcome, __file__)
    assert kernel.line == shifted.__code__.co_firstlineno + 1
    assert len(hook.decisions) == len(hook.results) == (outcome == "kept")


def test_installing_starts_nothing_and_uninstalling_restores_jax(monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", None)
    original = tpu_custom_call._tpu_custom_call_lowering
    with mosaic_tpu.install(python="/no/such/python"):
        assert tpu_custom_call._tpu_custom_call_lowering is not original
        assert jax.jit(lambda x: x + 1)(1) == 2
    assert tpu_custom_call._tpu_custom_call_lowering is original


def test_without_verifying_the_best_answer_is_used_and_nothing_is_compiled(covered, server_url):
    hook, [(_, after)] = lowered(KERNELS["td_error"], "v7x", url=server_url, verify=False)
    [decision] = hook.decisions
    assert (decision.chip, decision.tried) == ("v7x", ())
    assert Client().check(after.bytecode).cost == hook.results[0].cost
    assert "kernels/mosaic_tpu/" in Client().solve(after.bytecode).module


def test_the_chip_must_be_known_or_given(covered):
    case = KERNELS["td_error"]

    def lower():
        jax.jit(case.build()).trace(*case.inputs).lower(lowering_platforms=("tpu",))

    with mosaic_tpu.install(on_error="raise"), pytest.raises(InputError, match="target="):
        lower()
    with mosaic_tpu.install(on_error="raise", target="v4", verify=False) as hook:
        lower()
    assert hook.results[0].target == "v4"


def test_a_child_that_dies_costs_one_schedule(tmp_path):
    broken = tmp_path / "python"
    broken.write_text("#!/bin/sh\necho out of luck >&2\nexit 3\n")
    broken.chmod(0o755)
    child, [kernel] = Compiler(str(broken)), KERNELS["softmax"].kernels("v5e")
    for _ in range(2):
        schedule = child.compile(kernel.call(), "v5e")
        assert re.search(r"ended \(3\): out of luck", schedule.error) and schedule.transient


@pytest.mark.parametrize("loaded", [False, True])
def test_an_abort_is_a_refusal_only_once_libtpu_has_loaded(tmp_path, loaded):
    aborting = tmp_path / "python"
    aborting.write_text(f"#!/bin/sh\nulimit -c 0\n{f'touch $3/{LOADED}' * loaded}\nkill -ABRT $$\n")
    aborting.chmod(0o755)
    [kernel] = KERNELS["softmax"].kernels("v5e")
    assert Compiler(str(aborting)).compile(kernel.call(), "v5e").transient != loaded


def test_the_child_reports_the_location_that_jax_takes_out_of_an_error():
    where = 'at location: loc("tilesat-op":7:0)'
    cause = jax.errors.JaxRuntimeError(f"Mosaic failed to compile TPU kernel: no\n\n{where}\n\nop")
    error = error_handling._handle_xla_runtime_error(cause)
    error.__cause__ = cause
    assert where not in str(error)
    assert failure(error) == {"error": str(cause), "transient": False}
    assert failure(RuntimeError("the TPU is already in use"))["transient"]


def test_a_child_that_hangs_is_ended(tmp_path):
    asleep = tmp_path / "python"
    asleep.write_text("#!/bin/sh\nexec sleep 60\n")
    asleep.chmod(0o755)
    [kernel] = KERNELS["softmax"].kernels("v5e")
    assert "more than" in Compiler(str(asleep), timeout_s=0.2).compile(kernel.call(), "v5e").error


def test_the_child_cannot_make_a_socket():
    program = (
        "from tilesat.clients.mosaic_tpu.libtpu.child import isolate\n"
        "isolate()\nimport socket\nsocket.socket()"
    )
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "PermissionError" in ended.stderr


def test_the_example_in_the_docs_compiles_ahead_of_time_beside_a_loaded_libtpu(tmp_path):
    require_libtpu()
    page = (ROOT / "docs/mosaic-tpu.md").read_text()
    example, output = re.search(r"```python\n(.*?)```.*?```text\n(.*?)```", page, re.S).groups()
    script = tmp_path / "example.py"
    script.write_text(
        "from tilesat.clients.mosaic_tpu.libtpu.child import isolate, load\n"
        f"isolate()\nload('v5e:2x2')\n{example}"
    )
    ended = subprocess.run([PYTHON, script], capture_output=True, text=True)
    assert ended.stdout == output, ended.stderr


def test_the_tpu_extra_leaves_the_choice_of_libtpu_to_each_jax():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    assert extras["tpu"] == [extras["jax"][0].replace("jax", "jax[tpu]")]
