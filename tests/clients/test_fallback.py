"""Whichever stage of a hook raises, the kernel compiles, with one warning that blames tilesat."""

import pkgutil

import jax
import pytest
import triton
from jax.experimental import pallas as pl

from testkit.harness.lifetimes import leaving_no_frames
from testkit.kernels.mosaic_gpu import CASES as PALLAS
from testkit.kernels.mosaic_gpu.lowering import lower_case
from testkit.kernels.triton import CASES as TRITON
from tilesat.clients import TilesatWarning, install, mosaic_gpu, mosaic_tpu
from tilesat.clients import triton as triton_hook

ENGINE = [
    "encoders.ir.mlir:Module.graph",
    "service.solving.run:Run.encode",
    "service.solving.run:Run.optimum",
    "encoders.ir.mlir:Module.apply",
]
TRITON_STAGES = [
    *ENGINE,
    "encoders.triton.bridge:generic_form",
    "encoders.triton.bridge:load",
    "clients.triton.ahead:Build.__init__",
]


@pytest.fixture(autouse=True)
def cold_caches(tmp_path, monkeypatch):
    for name in ("TRITON_CACHE_DIR", "TILESAT_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))


@pytest.fixture
def broken(request, monkeypatch):
    def fail(*_, **__):
        raise ZeroDivisionError("a bug of ours")

    owner, _, name = f"tilesat.{request.param}".replace(":", ".").rpartition(".")
    monkeypatch.setattr(pkgutil.resolve_name(owner), name, fail)


def falls_back(hook, build):
    with hook, pytest.warns(TilesatWarning) as warned:
        made = leaving_no_frames(build)
    (message,) = [str(w.message) for w in warned if w.category is TilesatWarning]
    assert "a bug of ours" in message and "infers this module's layouts itself" in message
    assert [kernel.outcome for kernel in hook.report().kernels] == ["fallen_back"]
    return made


@pytest.mark.parametrize("options", [{}, {"cache": True}], ids=["in place", "by the engine"])
@pytest.mark.parametrize("broken", ENGINE, indirect=True)
def test_mosaic_gpu(broken, options):
    lowered = falls_back(mosaic_gpu.install(**options), lambda: lower_case(PALLAS["axpy"]))
    assert "mosaic_gpu" in lowered.as_text()


@pytest.mark.parametrize("name", ["layernorm_bwd", "gluon_auto"])
@pytest.mark.parametrize("broken", TRITON_STAGES, indirect=True)
def test_triton_and_gluon(broken, name):
    assert falls_back(triton_hook.install(), TRITON[name].compile).asm["cubin"]


@pytest.mark.parametrize("broken", ENGINE[:3], indirect=True)
def test_mosaic_tpu(broken, monkeypatch):
    def double(x, y):
        y[...] = x[...] * 2

    tile = jax.ShapeDtypeStruct((8, 128), "float32")
    monkeypatch.setattr(mosaic_tpu.Compiler, "version", mosaic_tpu.COVERED_VERSIONS[0])
    traced = jax.jit(pl.pallas_call(double, tile)).trace(tile)
    hook = mosaic_tpu.install(target="v5e", verify=False)
    lowered = falls_back(hook, lambda: traced.lower(lowering_platforms=("tpu",)))
    assert "tpu_custom_call" in lowered.as_text()


def test_a_version_outside_the_table_gets_one_warning_and_leaves_the_other_hooks(monkeypatch):
    monkeypatch.setattr(triton, "__version__", "4.0.0")
    with pytest.warns(TilesatWarning, match="this is 4.0.0") as warned, install() as hooks:
        assert TRITON["softmax"].compile().asm["cubin"]
        lower_case(PALLAS["axpy"])
    assert len(warned) == 1 and [result.dialect for result in hooks.results] == ["mosaic_gpu"]
    with pytest.raises(RuntimeError, match="cannot hook triton"):
        install(on_error="raise")


def test_a_compiler_that_cannot_be_patched_leaves_the_other_hooks(monkeypatch):
    monkeypatch.delattr("jax.experimental.mosaic.gpu.core.lower_mgpu_module")
    with pytest.warns(TilesatWarning, match="jax runs unhooked"), install() as hooks:
        TRITON["softmax"].compile()
    assert [result.dialect for result in hooks.results] == ["triton"]
