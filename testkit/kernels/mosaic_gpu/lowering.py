"""Lowers kernels with no GPU: whole, or just as far as layout inference."""

import contextlib
import functools
from unittest import mock

import jax
from jax._src.interpreters import mlir as jax_mlir
from jax._src.lib import mosaic_gpu_dialect
from jax._src.lib.mlir import ir
from jax.experimental.mosaic.gpu import dialect_lowering, launch_context, layout_inference, utils
from jax.experimental.pallas import mosaic_gpu as plgpu

from .cases import AMPERE, BLACKWELL, CASES, HOPPER

CAPABILITIES = {AMPERE: (8, 0), HOPPER: (9, 0), BLACKWELL: (10, 0)}
STOCK_INFERENCE = layout_inference.infer_layout


def as_argument(arch):
    """As the installed JAX's `infer_layout` takes it."""
    pair = CAPABILITIES[arch]
    return pair if jax.__version_info__ < (0, 12, 2) else utils.Arch(*pair)


def pretending(arch):
    return mock.patch.object(utils, "_infer_arch", lambda: CAPABILITIES[arch])


def without_casts():
    return mock.patch.object(plgpu, "layout_cast", lambda value, layout: value)


def lower(function, arguments, arch=HOPPER):
    """Runs whichever inference is installed, and then JAX's lowering."""
    with pretending(arch):
        return function.trace(*arguments).lower(lowering_platforms=("cuda",))


def lower_case(case):
    return lower(case.build(), jax.eval_shape(case.inputs), case.arch)


def generic_text(module):
    return module.operation.get_asm(enable_debug_info=True, print_generic_op_form=True)


def modules_of(function, arguments, arch=HOPPER):
    """The text of each kernel in `function`, as inference receives it."""
    texts = []
    with (
        mock.patch.object(
            layout_inference, "infer_layout", lambda m, **_: texts.append(generic_text(m))
        ),
        mock.patch.object(dialect_lowering, "lower_mgpu_dialect", lambda *_, **__: None),
    ):
        lower(function, arguments, arch)
    jax.clear_caches()  # They now hold kernels that were never lowered.
    return texts


@functools.cache
def module_of(name):
    case = CASES[name]
    (text,) = modules_of(case.build(), jax.eval_shape(case.inputs), case.arch)
    return text


@contextlib.contextmanager
def parsed(text):
    """The module in a context like the one JAX lowers in."""
    with ir.Context() as context, ir.Location.unknown():
        context.append_dialect_registry(jax_mlir.upstream_dialects)
        context.load_all_available_dialects()
        mosaic_gpu_dialect.register_dialect(context)
        yield ir.Module.parse(text)


def stock_answer(text, arch=HOPPER, **options):
    with parsed(text) as module, pretending(arch):
        STOCK_INFERENCE(module, arch=as_argument(arch), **options)
        return generic_text(module)


def lower_annotated(text, arch=HOPPER):
    """Runs JAX's lowering on a module that has its layouts. Returns the lowered text, or raises."""
    with parsed(text) as module, pretending(arch):
        launch = dialect_lowering._gpu_launch_op(module)
        sizes = (launch.clusterSizeX, launch.clusterSizeY, launch.clusterSizeZ)
        cluster = tuple(1 if size is None else size.owner.literal_value for size in sizes)
        buffers = launch.operation.block.arguments[1]
        scratch = launch_context.Scratch(launch)
        dialect_lowering.lower_mgpu_dialect(
            module, launch_context.LaunchContext(module, scratch, cluster, buffers)
        )
        scratch.finalize_size()
        module.operation.verify()
        return str(module)
