"""Targets as people type them, and chips that are in no table."""

import pytest

from testkit.inputs.small_modules import squares
from tilesat.clients import Client, InputError, TilesatWarning, triton
from tilesat.encoders import nvidia
from tilesat.encoders.mosaic_tpu import targets as tpu
from tilesat.encoders.triton.vendors import find_target
from tilesat.service.algebra.answers import swizzle
from tilesat.service.algebra.schemas import SwizzleRequest

GPUS = {
    "sm_70": ["V100", "Tesla V100-SXM2-16GB"],
    "sm_75": ["Tesla T4", "Quadro RTX 5000", "RTX 2080 Ti"],
    "sm_80": ["A100", "NVIDIA A100-SXM4-80GB", "nvidia-tesla-a100", "A30", "80"],
    "sm_86": ["A10G", "A40", "NVIDIA RTX A1000", "Quadro RTX A6000", "rtx3090"],
    "sm_89": ["L4", "L40S", "NVIDIA GeForce RTX 4090", "NVIDIA RTX 5000 Ada Generation"],
    "sm_90a": ["H100", "h200", "NVIDIA H100 80GB HBM3", "GH200", "Hopper", "90", "90a", "9.0+PTX"],
    "sm_100a": ["B200", "NVIDIA GB200", "100", "compute_100"],
    "sm_103a": ["B300"],
    "sm_107a": ["sm_107", "10.7", "Rubin"],
    "sm_120a": ["RTX 5090", "NVIDIA RTX PRO 6000 Blackwell Server Edition"],
    "gfx908": ["MI100", "gfx908:sramecc+:xnack-"],
    "gfx90a": ["MI210", "AMD Instinct MI250X"],
    "gfx942": ["MI300X", "mi300a", "AMD Instinct MI325X", "MI-300X", "hip:gfx942"],
    "gfx950": ["MI355X", "CDNA4"],
    "gfx1100": ["Radeon RX 7900 XTX", "AMD Radeon PRO W7900"],
    "gfx1201": ["RX 9070 XT"],
}
TPUS = {
    "v4": ["v4-8", "tpu-v4-podslice", "TPU 4"],
    "v5e": ["v5litepod-8", "v5litepod", "v5e-256", "tpu-v5-lite-podslice", "ct5lp-hightpu-4t"],
    "v5p": ["v5p-128", "tpu-v5p-slice", "v5p:2x2x1"],
    "v6e": ["v6e-8", "Trillium", "ct6e-standard-4t"],
    "v7x": ["tpu7x-8", "Ironwood"],
}


@pytest.mark.parametrize(
    ("find", "chips"), [(find_target, GPUS), (tpu.chip_named, TPUS)], ids=["gpu", "tpu"]
)
def test_a_chip_goes_by_the_names_that_it_is_sold_under(find, chips):
    meant = {name: chip for chip, names in chips.items() for name in names}
    assert {name: find(name).name for name in meant} == meant


def test_mosaic_gpu_and_the_swizzle_search_take_them_too():
    assert {Client().solve(squares(), name).target for name in ("H100", "90", 90)} == {"sm_90a"}
    asked = {"shape": [64, 64], "dtype": "f32", "writes": ["rows"], "reads": ["columns"]}
    named, sold = (swizzle(SwizzleRequest(target=t, **asked)) for t in ("gfx950", "MI355X"))
    assert sold.model_dump(exclude={"seconds"}) == named.model_dump(exclude={"seconds"})


@pytest.mark.parametrize(
    "name", ["sm_91", "cuda:109", "130", "sm_61", "H1000", "Blackwell", "gfx906", "gfx1259", "MI50"]
)
def test_a_gpu_that_is_in_no_table_does_not_get_anothers_limits(name):
    with pytest.raises(InputError) as refusal:
        find_target(name)
    assert refusal.value.code == "unknown_target"


@pytest.mark.parametrize("name", ["v3-8", "v4i-8", "TPU v4 lite", "v8-8", "H100"])
def test_nor_does_a_tpu(name):
    with pytest.raises(InputError, match="not one of the TPU targets"):
        tpu.chip_named(name)


def test_nor_does_the_chip_that_a_mosaic_gpu_module_names():
    with pytest.raises(InputError, match="does not know sm_91"):
        Client().solve(squares().replace("arch_minor = 0", "arch_minor = 1"))


def test_rubin_has_limits_of_its_own():
    rubin = find_target("sm_107")
    assert (rubin.shared_bytes, rubin.resident_warps) == (334_848, 32)
    assert nvidia.Chip(10, 7).shared_bytes == 232_448


@pytest.mark.slow
def test_under_a_hook_an_unknown_chip_gets_stock_and_one_warning(monkeypatch, tmp_path):
    from testkit.kernels.triton import Case, amd_matmuls

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.delitem(nvidia._CHIPS, 90)
    warned = pytest.warns(TilesatWarning, match="does not know sm_90")
    with warned as said, triton.install(cache=False) as hook:
        for k in (16, 32):
            assert Case(amd_matmuls.plain, "*fp16 *fp16 *fp32", {"K": k}).compile().asm["cubin"]
    assert [kernel.outcome for kernel in hook.report().kernels] == ["fallen_back"] * 2
    assert [warning.category for warning in said].count(TilesatWarning) == 1
