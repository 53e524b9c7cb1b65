"""Takes serving libraries' Triton files from their wheels, and imports them without the rest.

    pip download --no-deps -d WHEELS vllm==0.24.0 sglang==1.0.1 torchao==0.18.0
    python -m benchmarks.triton_serving.excerpts FOLDER WHEELS/*.whl

The libraries themselves take gigabytes, and each pins its own torch and Triton.
"""

import argparse
import sys
from fnmatch import fnmatch
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from zipfile import ZipFile

_TUNED = "configs/N=4???,K=7168,*H[12]00*.json"
"""The blocks that a library has for the problems with block scales."""
_FILES = {
    "vllm/v1/attention/ops": "triton_*attention*.py triton_merge*.py triton_reshape*.py",
    "vllm/v1/worker/gpu/sample": "gumbel.py logprob.py",
    "vllm/model_executor/kernels/linear/mixed_precision": "triton_w4a16.py",
    "vllm/model_executor/layers": "batch_invariant.py fused_moe/fused_moe.py",
    "vllm/model_executor/layers/mamba/ops": "layernorm_gated.py",
    "vllm/model_executor/layers/quantization": "awq_triton.py */triton_scaled_mm.py",
    "vllm/model_executor/layers/quantization/utils": f"fp8_utils.py int8_utils.py {_TUNED}",
    "sglang/kernels/ops/attention": "decode_attention.py extend_attention.py score_mod.py",
    "sglang/kernels/ops/gemm": f"fp8_kernel.py int8_kernel.py {_TUNED}",
    "sglang/kernels/ops/moe": "fused_moe_triton_kernels.py",
    "sglang/kernels/ops/quantization": "gptq_triton.py w4a16_skinny_triton.py",
    "torchao/prototype": "hqq/kernels.py hqq/mixed_mm.py quantized_training/int8_mm.py",
}
_PATTERNS = [f"{folder}/{name}" for folder, names in _FILES.items() for name in names.split()]
_PACKAGES = {folder.partition("/")[0] for folder in _FILES}


def unpack(wheel, folder):
    """Returns the names of the files."""
    with ZipFile(wheel) as archive:
        names = [n for n in archive.namelist() if any(fnmatch(n, each) for each in _PATTERNS)]
        archive.extractall(folder, names)
    return names


class _Inert(type):
    def __getattr__(cls, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return Absent

    def __call__(cls, *given, **named):
        is_decorator = len(given) == 1 and callable(given[0])
        return given[0] if is_decorator else Absent

    def __bool__(cls):
        return False


class Absent(metaclass=_Inert):
    """Whatever a file imports and does not need: a logger, a base class, a switch that is off."""


class Finder:
    """A module that is not in `folder` has the `stand_ins`, and `Absent` for any other name."""

    def __init__(self, folder, stand_ins):
        self._folder, self._stand_ins = Path(folder), stand_ins

    def find_spec(self, name, path, target=None):
        if name.partition(".")[0] not in _PACKAGES:
            return None
        if (file := self._folder.joinpath(*name.split(".")).with_suffix(".py")).exists():
            return spec_from_file_location(name, file)
        return ModuleSpec(name, self, is_package=True)

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        vars(module).update(self._stand_ins, __getattr__=lambda name: getattr(Absent, name))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("wheels", type=Path, nargs="+")
    options = parser.parse_args()
    for wheel in options.wheels:
        if not (names := unpack(wheel, options.folder)):
            sys.exit(f"{wheel.name} has none of the files")
        print(f"{wheel.name}: {len(names)} files")


if __name__ == "__main__":
    main()
