"""tokamax's kernels, with their hints and with them stripped. Needs no GPU.

    pip install jax==0.12.1 tokamax==0.0.18
    python -m benchmarks.mosaic_gpu_tokamax [WORD...]

Exits with 1 if a stripped kernel does not solve, or costs over 2% more than with its hints.
"""

import logging
import sys
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest import mock

import jax
import jax.numpy as jnp
import qwix
from jax._src.pallas.mosaic_gpu import core, lowering
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.extend import backend
from tokamax._src.ops.attention.pallas_mosaic_gpu import PallasMosaicGpuFlashAttention
from tokamax._src.ops.gated_linear_unit.pallas_mosaic_gpu import PallasMosaicGpuGatedLinearUnit
from tokamax._src.ops.normalization.mosaic import PallasMosaicGpuNormalization
from tokamax._src.ops.ragged_dot.pallas_mosaic_gpu import PallasMosaicGpuRaggedDot
from tokamax._src.ops.triangle_multiplication import pallas_mosaic_gpu as triangles

from testkit.kernels.mosaic_gpu.cases import AMPERE, BLACKWELL, HOPPER
from testkit.kernels.mosaic_gpu.lowering import CAPABILITIES, lower
from tilesat.clients import mosaic_gpu

KINDS = {AMPERE: "NVIDIA A100", HOPPER: "NVIDIA H100 80GB HBM3", BLACKWELL: "NVIDIA B200"}
CORES, DEAREST = 132, 1.02


def array(*shape, dtype=jnp.bfloat16):
    return jax.ShapeDtypeStruct(shape, dtype)


def gradient(function, count):
    return jax.grad(lambda *a: function(*a).astype(jnp.float32).sum(), tuple(range(count)))


def ragged(x, w, sizes):
    return PallasMosaicGpuRaggedDot()(x, w, group_sizes=sizes)


def quantised(x, w, scales, sizes, x_scales=None):
    return ragged(
        x if x_scales is None else qwix.QArray(x, x_scales), qwix.QArray(w, scales), sizes
    )


def triangle(x, *weights):
    mask = jnp.ones(x.shape[:2], bool)
    return triangles.PallasMosaicGpuTriangleMultiplication()(x, mask, *weights, "outgoing")


def kernels(arch):
    """Ampere's attention is in Lane semantics, and its gated unit reads its own transforms."""
    x, groups, scales = array(1024, 1024), array(4, dtype=jnp.int32), array(4, 4, 1024)
    yield "ragged", ragged, [x, array(4, 1024, 1024), groups]
    if arch == AMPERE:
        return
    attention, heads = PallasMosaicGpuFlashAttention(), [array(1, 1024, 4, 64)] * 3
    yield "attention", attention, heads
    yield "attention_gradient", gradient(partial(attention, is_causal=True), 3), heads
    gated = partial(PallasMosaicGpuGatedLinearUnit(), activation=jax.nn.swish)
    yield "gated_unit", gated, [x, array(1024, 2, 1024)]
    narrow = array(4, 1024, 1024, dtype=jnp.int4)
    yield "ragged_w4", quantised, [x, narrow, scales, groups]
    pairs = [array(256, 256, 128), *[array(128, 2, 128)] * 2, *[array(128, 128)] * 2]
    yield "triangle", triangle, [*pairs, *[array(128)] * 4]
    yield "triangle_gradient", gradient(triangle, 9), [*pairs, *[array(128)] * 4]
    if arch == BLACKWELL:
        for name, dtype in (("ragged_fp8w4", jnp.float8_e4m3fn), ("ragged_i8w4", jnp.int8)):
            left = array(1024, 1024, dtype=dtype)
            yield name, quantised, [left, narrow, scales, groups, array(1024, 4)]
        return
    yield "ragged_w8", quantised, [x, array(4, 1024, 1024, dtype=jnp.int8), scales, groups]
    yield "ragged_gradient", gradient(ragged, 2), [x, array(4, 1024, 1024), groups]
    norm = PallasMosaicGpuNormalization()
    yield "layer_norm", norm, [array(4096, 4096), array(4096), array(4096)]
    yield (
        "rms_norm",
        partial(norm, offset=None, subtract_mean=False),
        [array(8192, 768), array(768)],
    )
    yield "column_norm", partial(norm, axis=1), [array(64, 64, 1024), array(64), array(64)]
    yield "layer_norm_gradient", gradient(norm, 3), [array(4096, 1024), array(1024), array(1024)]


@contextmanager
def without_hints():
    """No `layout_cast`, no `layout=`, and no tiling or swizzle of a buffer."""
    make = core.GPUMemoryRef.__init__

    def plain(self, *arguments, transforms=(), **named):
        hints = plgpu.TilingTransform, plgpu.SwizzleTransform
        kept = tuple(transform for transform in transforms if not isinstance(transform, hints))
        make(self, *arguments, transforms=kept, **named)

    with ExitStack() as patches:
        patches.enter_context(mock.patch.object(core.GPUMemoryRef, "__init__", plain))
        for rules in lowering.mosaic_lowering_rules.values():
            patches.enter_context(
                mock.patch.dict(rules, {core.layout_cast_p: lambda _, x, **__: x})
            )
        yield


def costs(arch, function, arguments):
    capability = "{}.{}".format(*CAPABILITIES[arch])
    device = mock.NonCallableMock(
        platform="gpu", core_count=CORES, compute_capability=capability, device_kind=KINDS[arch]
    )
    with (
        mock.patch.object(backend, "get_default_device", lambda: device),
        mock.patch.object(type(jax.devices()[0]), "core_count", CORES, create=True),
        mosaic_gpu.install(on_error="raise") as hook,
    ):
        lower(jax.jit(lambda *given: function(*given)), arguments, arch)
    return [result.cost for result in hook.results]


def main(words):
    logging.disable(logging.WARNING)
    ratios = []
    for arch in KINDS:
        for name, function, arguments in kernels(arch):
            if all(word in f"{name} {arch}" for word in words):
                hinted = costs(arch, function, arguments)
                with without_hints():
                    stripped = costs(arch, function, arguments)
                ratios.append(
                    max(ours / theirs for ours, theirs in zip(stripped, hinted, strict=True))
                )
                print(f"{name:22}{arch:9}{ratios[-1]:5.2f}x  {hinted} -> {stripped}", flush=True)
    return max(ratios) > DEAREST


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
