"""Calls of the Mosaic GPU kernels that ship with JAX. Their modules are made, never stored."""

import contextlib
import functools
import importlib
import types
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
from jax.sharding import AbstractMesh, AxisType
from jax.sharding import PartitionSpec as P

from .cases import BLACKWELL, HOPPER
from .lowering import modules_of


class Shipped(NamedTuple):
    function: Callable
    arguments: list
    arch: str = HOPPER


def library(name):
    return importlib.import_module(f"jax.experimental.pallas.ops.gpu.{name}_mgpu")


def _array(*shape, dtype=jnp.float16):
    return jax.ShapeDtypeStruct(shape, dtype)


def _attention(size):
    attention = library("attention")
    tuned = functools.partial(attention.TuningConfig, 64, 64, 2)
    backward = tuned(block_q_dkv=64, block_kv_dkv=64, block_q_dq=64, block_kv_dq=64)
    functions = {
        "attention": lambda *a: attention.attention(*a, tuned()),
        "attention_causal": lambda *a: attention.attention(*a, tuned(causal=True)),
        "attention_grad": jax.grad(lambda *a: attention.attention(*a, backward).sum(), (0, 1, 2)),
        "attention_pipeline_emitter": lambda *a: attention.attention_with_pipeline_emitter(
            *a, tuned()
        ),
    }
    return {name: Shipped(f, [_array(1, size, 4, 128)] * 3) for name, f in functions.items()}


def _matmuls(size):
    hopper, mixed = library("hopper_matmul"), library("hopper_mixed_type_matmul")
    blackwell, ragged = library("blackwell_matmul"), library("blackwell_ragged_dot")
    square, groups = _array(size, size), _array(4, dtype=jnp.int32)
    stacked = [square, _array(4, size, size), groups]
    tuning = hopper.TuningConfig(128, 128, 64, 2)
    blocks = {
        "block_m": 64,
        "block_n": 64,
        "block_k": 64,
        "max_concurrent_steps": 2,
        "grid_block_n": 1,
    }
    ragged_tuning = ragged.TuningConfig(128, 128, 64, 2, True, 1, blackwell.MatmulDimension.N)

    def on_blackwell(collective):
        config = blackwell.TuningConfig(128, 128, 64, 2, collective)
        return Shipped(lambda x, y: blackwell.matmul_kernel(x, y, config), [square] * 2, BLACKWELL)

    return {
        "hopper_matmul": Shipped(lambda x, y: hopper.matmul(x, y, None, tuning), [square] * 2),
        "hopper_matmul_add": Shipped(lambda *a: hopper.matmul(*a, tuning), [square] * 3),
        "hopper_mixed_type_matmul": Shipped(
            lambda x, y: mixed.mixed_matmul_kernel(
                x, y, out_dtype=jnp.float16, config=mixed.TuningConfig(64, 128, 128, 2)
            ),
            [_array(size, size, dtype=jnp.int8), square],
        ),
        "ragged_dot": Shipped(
            lambda x, y, g: library("ragged_dot").ragged_dot(x, y, group_sizes=g, **blocks), stacked
        ),
        "transposed_ragged_dot": Shipped(
            lambda x, y, g: library("transposed_ragged_dot").transposed_ragged_dot(
                x, y, group_sizes=g, **blocks
            ),
            [square, square, groups],
        ),
        "blackwell_matmul": on_blackwell(False),
        "blackwell_matmul_collective": on_blackwell(True),
        "blackwell_ragged_dot": Shipped(
            lambda *a: ragged.ragged_dot_kernel(*a, ragged_tuning), stacked, BLACKWELL
        ),
    }


def _collectives(size):
    square, tuning = _array(size, size), library("hopper_matmul").TuningConfig(128, 128, 64, 2)
    mesh = AbstractMesh((2,), ("x",), (AxisType.Auto,))

    def sharded(function, inputs, output, count=1):
        mapped = jax.shard_map(
            function, mesh=mesh, in_specs=inputs, out_specs=output, check_vma=False
        )
        return Shipped(mapped, [square] * count)

    spread = {"axis_name": "x", "num_blocks": 4}
    return {
        "all_gather": sharded(lambda x: library("all_gather").all_gather(x, **spread), P("x"), P()),
        "reduce_scatter": sharded(
            lambda x: library("reduce_scatter").reduce_scatter(x, **spread), P("x"), P("x")
        ),
        "collective_matmul": sharded(
            lambda x, y: library("collective_matmul").all_gather_lhs_matmul(
                x, y, "x", config=tuning
            ),
            (P("x"), P(None, "x")),
            P(None, "x"),
            count=2,
        ),
    }


@functools.cache
def calls(size=1024):
    return _attention(size) | _matmuls(size) | _collectives(size)


@contextlib.contextmanager
def pretending_a_gpu():
    """These kernels ask for the numbers of cores and devices, and for CUDA's version."""
    versions = types.SimpleNamespace(cuda_runtime_get_version=lambda: 13000)
    with (
        mock.patch.object(type(jax.devices()[0]), "core_count", 132, create=True),
        mock.patch.multiple(jax, device_count=lambda: 2, local_device_count=lambda: 2),
        mock.patch.object(library("attention"), "cuda_versions", versions),
    ):
        yield


@functools.cache
def shipped_modules():
    """Each module's name, with its text and its architecture."""
    modules = {}
    with pretending_a_gpu():
        for name, (function, arguments, arch) in calls().items():
            texts = modules_of(jax.jit(function), arguments, arch)
            for number, text in enumerate(texts):
                modules[f"{name}_{number}" if len(texts) > 1 else name] = text, arch
    return modules
