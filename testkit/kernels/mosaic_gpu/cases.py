"""The Case type, and the decorators that register kernels."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

f32, f16, bf16, i32, i8 = jnp.float32, jnp.float16, jnp.bfloat16, jnp.int32, jnp.int8
f8 = jnp.float8_e4m3fn
L = plgpu.Layout
AMPERE, HOPPER, BLACKWELL = "sm_80", "sm_90a", "sm_100a"
PARAMS = plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Warpgroup)


@dataclasses.dataclass(frozen=True)
class Case:
    arch: str
    build: Callable[[], Callable]
    inputs: Callable[[], tuple]
    reference: Callable
    group: str = "realistic"
    witness: str | None = None
    tolerance: float = 2e-2

    def expected(self, inputs):
        """The reference's result, from the CPU even where there is a GPU."""
        with jax.default_device(jax.devices("cpu")[0]):
            return np.asarray(jax.jit(self.reference)(*map(np.asarray, inputs)))


CASES: dict[str, Case] = {}


def add(name, build, specs, reference, arch=HOPPER, **extra):
    def inputs():
        rng = np.random.default_rng(0)
        return tuple(
            jnp.asarray(
                rng.integers(-7, 8, shape)
                if jnp.issubdtype(dtype, jnp.integer)
                else rng.normal(0, 0.5, shape),
                dtype,
            )
            for shape, dtype in specs
        )

    assert name not in CASES, name
    CASES[name] = Case(arch, lambda: jax.jit(build()), inputs, reference, **extra)


def staged(body, specs, out, scratch=(), blocks=1, split=(0,), transforms=None):
    """Wraps `body(*inputs, output, *scratch)`, whose refs all live in SMEM.

    The output and the inputs listed in `split` are cut into `blocks` row blocks.
    `transforms` maps a position (the output comes after the inputs) to explicit
    SMEM transforms; the others are left to inference.
    """
    count = len(specs)
    cut = {*split, count}
    buffers = [
        plgpu.SMEM(
            (shape[0] // blocks, *shape[1:]) if i in cut else shape,
            dtype,
            transforms=(transforms or {}).get(i, ()),
        )
        for i, (shape, dtype) in enumerate([*specs, out])
    ]

    def kernel(*refs):
        gmem, smem = refs[: count + 1], refs[count + 1 : 2 * count + 2]
        arrived, *rest = refs[2 * count + 2 :]

        def window(i):
            rows = smem[i].shape[0]
            if blocks == 1 or i not in cut:
                return gmem[i]
            return gmem[i].at[pl.ds(lax.axis_index("block") * rows, rows)]

        for i in range(count):
            plgpu.copy_gmem_to_smem(window(i), smem[i], arrived)
        plgpu.barrier_wait(arrived)
        body(*smem, *rest)
        plgpu.commit_smem()
        plgpu.copy_smem_to_gmem(smem[count], window(count))
        plgpu.wait_smem_to_gmem(0)

    return plgpu.kernel(
        kernel,
        out_type=jax.ShapeDtypeStruct(*out),
        grid=(blocks,),
        grid_names=("block",),
        scratch_types=[*buffers, plgpu.Barrier(num_arrivals=count), *scratch],
        compiler_params=PARAMS,
    )


def smem_case(
    specs, out, reference, *, name=None, scratch=(), blocks=1, split=(0,), transforms=None, **extra
):
    def register(body):
        build = functools.partial(staged, body, specs, out, scratch, blocks, split, transforms)
        add(name or body.__name__, build, specs, reference, **extra)
        return body

    return register


def gmem_case(specs, out, reference, *, name=None, scratch=(), grid=(1,), **extra):
    def register(body):
        build = functools.partial(
            plgpu.kernel,
            body,
            out_type=jax.ShapeDtypeStruct(*out),
            grid=grid,
            grid_names=("i", "j")[: len(grid)],
            scratch_types=list(scratch),
            compiler_params=PARAMS,
        )
        add(name or body.__name__, build, specs, reference, **extra)
        return body

    return register


def with_witness(specs, out, reference, layout, *, kind=smem_case, group="incomplete", **extra):
    """Registers `body(hint, *refs)` twice: unhinted, and with one layout cast."""

    def register(body):
        name = body.__name__
        kind(specs, out, reference, name=name, group=group, witness=name + "_hinted", **extra)(
            functools.partial(body, lambda x: x)
        )
        kind(specs, out, reference, name=name + "_hinted", group="hinted", **extra)(
            functools.partial(body, lambda x: plgpu.layout_cast(x, layout))
        )
        return body

    return register
