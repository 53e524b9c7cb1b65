"""What the excerpts ask of the rest of their libraries, as those answer on an NVIDIA GPU."""

import math
from enum import IntEnum
from types import SimpleNamespace

import torch
import triton
from triton.language.extra import libdevice

from .excerpts import Absent
from .inputs import FP8

_CACHE_MODES = "NONE FP8_PER_TENSOR INT8_PER_TOKEN_HEAD FP8_PER_TOKEN_HEAD NVFP4"


def stand_ins(gpu):
    """By name, given torch's properties of the GPU."""
    version, most = (gpu.major, gpu.minor), torch.finfo(FP8).max

    class Platform(Absent):
        is_cuda = is_cuda_alike = staticmethod(lambda: True)
        is_sm90 = version == (9, 0)
        fp8_dtype = staticmethod(lambda: FP8)
        get_device_name = staticmethod(lambda: gpu.name)
        has_device_capability = staticmethod(lambda least: divmod(least, 10) <= version)

    architecture = SimpleNamespace(
        is_sm=lambda *wanted: version[: len(wanted)] == wanted,
        is_sm_at_least=lambda *least: version >= least,
    )
    of_vllm = {
        "triton": triton,
        "tl": triton.language,
        "tldevice": libdevice,
        "HAS_TRITON": True,
        "current_platform": Platform,
        "num_compute_units": lambda device: gpu.multi_processor_count,
        "KVQuantMode": IntEnum("KVQuantMode", _CACHE_MODES, start=0),
        "is_quantized_kv_cache": lambda kind: kind != "auto",
        "FP8_DTYPE": FP8,
        "get_fp8_min_max": lambda: (-most, most),
        "is_deep_gemm_e8m0_used": lambda: False,
        "RCP_LN2": math.log2(math.e),
        "VLLM_BATCH_INVARIANT": False,
        "VLLM_TUNED_CONFIG_FOLDER": None,
    }
    of_sglang = {
        "is_cuda": Platform.is_cuda,
        "is_hip": lambda: False,
        "is_arch_support_pdl": lambda: version >= (9, 0),
        "get_device_name": Platform.get_device_name,
        "get_platform": lambda: Platform,
        "current_arch": lambda: architecture,
    }
    return of_vllm | of_sglang
