"""A kernel's custom call while JAX lowers it, and the same call with another module in it."""

import dataclasses
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from ....encoders.errors import InputError
from ....encoders.ir.containers import LOCATIONS_FOLLOW
from ....encoders.mosaic_tpu.targets import CHIPS
from .compiler import Array, Call

_collected = ContextVar["list[Kernel] | None"]("collected", default=None)
"""Where kernels go, in place of any hook, while `kernels_of` lowers a function."""


def _arrays(avals: Any) -> list[Array]:
    from jax._src import core

    physical = [core.physical_aval(aval) for aval in avals]
    return [(tuple(aval.shape), aval.dtype.name) for aval in physical]


@dataclass(frozen=True)
class Kernel:
    """What JAX passes to the lowering rule of `tpu_custom_call`."""

    context: Any
    config: Any
    parameters: dict[str, Any]

    @property
    def bytecode(self) -> bytes:
        body, locations = self.config.lowered_module_asm, self._locations
        return bytes(body + LOCATIONS_FOLLOW + locations if locations else body)

    @property
    def _locations(self) -> bytes | None:
        return getattr(self.config, "debug_locations", None)

    @property
    def name(self) -> str:
        return str(self.parameters["kernel_name"])

    @property
    def is_sparsecore(self) -> bool:
        if hasattr(self.config, "sparse_core_config"):  # From JAX 0.12.2.
            return self.config.sparse_core_config is not None
        return bool(self.config.device_type == "sparsecore")

    def text(self) -> str:
        """With its locations. Empty if it cannot be read, which a solve will say."""
        from ....encoders.ir.mlir import Module

        with suppress(InputError):
            return Module.parse(self.bytecode, foreign=True).text()
        return ""

    def device_kind(self) -> str:
        """From the mesh in force, or else from the devices that the program is lowered for."""
        import jax

        if device := jax.sharding.get_abstract_mesh().abstract_device:
            return str(device.device_kind)
        backend = self.context.module_context.backend
        if backend is None or backend.platform != "tpu":
            detail = "JAX does not say which TPU this is for: pass target= to mosaic_tpu.install"
            raise InputError("unknown_target", detail)
        return str(backend.devices()[0].device_kind)

    def with_module(self, text: str) -> "Kernel":
        from jax._src import tpu_custom_call
        from jax._src.interpreters import mlir
        from jaxlib.mlir import ir
        from jaxlib.mosaic.python import tpu

        context = mlir.make_ir_context()
        tpu.register_dialect(context)
        context.allow_unregistered_dialects = True  # for the layouts of pins
        bytecode, *others = tpu_custom_call._lower_mosaic_module_to_asm(
            ir.Module.parse(text, context), ir_version=self.config.lowered_module_asm_version
        )
        config = dataclasses.replace(self.config, lowered_module_asm=bytecode)
        if self._locations:  # They are matched to ops by position, and pins are new ops.
            config = dataclasses.replace(config, debug_locations=others[-1])
        return dataclasses.replace(self, config=config)

    def config_without_locations(self) -> str:
        """The same for the same kernel, in whichever file and whoever calls it."""
        from ....encoders.ir.mlir import Module

        config = json.loads(self.config.to_json())
        fields = config["custom_call_config"]
        fields.pop("debug_locations", None)
        module = Module.parse(self.config.lowered_module_asm, foreign=True)
        fields["body"] = module.text(locations=False)
        return json.dumps(config)

    def call(self) -> Call:
        return Call(
            self.config.to_json().decode(),
            _arrays(self.context.avals_in),
            _arrays(self.parameters["out_avals"]),
            self.parameters["input_output_aliases"],
            self.parameters["has_side_effects"].name != "PURE",
        )


@contextmanager
def _locating_library_ops() -> Iterator[None]:
    """JAX 0.11 gives no line to the ops of a jitted function of its own, such as `jnp.where` or
    `jnp.take_along_axis`. In a TPU kernel they get the line that calls it."""
    from jax._src import source_info_util
    from jax._src.interpreters import mlir
    from jaxlib.mlir import ir

    original = mlir.source_info_to_location

    def located(context: Any, primitive: Any, names: Any, traceback: Any) -> Any:
        in_kernel = type(context).__module__ == "jax._src.pallas.mosaic.lowering"
        if in_kernel and source_info_util.user_frame(traceback) is None:
            with suppress(ValueError):
                if (caller := ir.Location.current) is not None:
                    return caller
        return original(context, primitive, names, traceback)

    mlir.source_info_to_location = located
    try:
        yield
    finally:
        mlir.source_info_to_location = original


@contextmanager
def rewriting(rewrite: Callable[[Kernel], Kernel]) -> Iterator[None]:
    """Passes every Mosaic TPU kernel through `rewrite` as JAX lowers it."""
    from jax._src import tpu_custom_call

    original = tpu_custom_call._tpu_custom_call_lowering

    def lowering(context: Any, *operands: Any, config: Any, **parameters: Any) -> Any:
        kernel, collected = Kernel(context, config, parameters), _collected.get()
        if collected is None:
            kernel = rewrite(kernel)
        elif not collected or collected[-1].context is not context:
            collected.append(kernel)
        return original(context, *operands, config=kernel.config, **parameters)

    tpu_custom_call._tpu_custom_call_lowering = lowering
    try:
        with _locating_library_ops():
            yield
    finally:
        tpu_custom_call._tpu_custom_call_lowering = original


def lower(function: Callable[..., Any], inputs: Sequence[Any], chip: str) -> Any:
    """Lowers for a chip that need not be here."""
    import jax

    device = jax.sharding.AbstractDevice(CHIPS[chip].device_kind, 1, "tpu")
    mesh = jax.sharding.AbstractMesh((1,), ("chip",), abstract_device=device)
    with jax.sharding.use_abstract_mesh(mesh):
        traced = jax.jit(lambda *arrays: function(*arrays)).trace(*inputs)
        return traced.lower(lowering_platforms=("tpu",))


def kernels_of(function: Callable[..., Any], inputs: Sequence[Any], chip: str) -> list[Kernel]:
    """Each Mosaic kernel as JAX makes it. No hook sees them."""
    kernels: list[Kernel] = []
    token = _collected.set(kernels)
    try:
        with rewriting(lambda kernel: kernel):
            lower(function, inputs, chip)
    finally:
        _collected.reset(token)
    return kernels
