"""Matrix layouts for Gluon kernels, in two ways. Importing this file imports Triton.

`matmul_layouts` returns AMD's as Gluon's own objects, and needs no hook. `dot` and `dot_scaled`
leave them to AutoLayout, for the Triton hook to choose with the rest of the kernel in view.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import triton
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language._core import builtin
from triton.language import core

from ..encoders.errors import InputError
from ..encoders.ir.graph import element_bits
from ..encoders.triton.amd import matmul as cores
from ..encoders.triton.amd.chips import chip
from ..encoders.triton.amd.layouts import COLUMNS, ROWS, Accumulator, Mfma, operand_axes
from ..encoders.triton.amd.staging import stage
from ..encoders.triton.releases import nearest
from ..solver.layouts.banks import bank_model
from ..solver.layouts.linear import BLOCK, LANE, OFFSET, REGISTER, WARP, LinearLayout
from ..solver.layouts.shared import SharedLayout

__all__ = ["MatmulLayouts", "dot", "dot_scaled", "matmul_layouts"]

_RELEASE = nearest(triton.__version__)
_UNIT_SCALE = 127
"""An e8m0 scale is a bare exponent with this bias."""
_MOST_THREADS, _MOST_ELEMENTS = 1 << 10, 1 << 20
_ELEMENTS = {
    "fp64": "f64",
    "fp32": "f32",
    "fp16": "f16",
    "bf16": "bf16",
    "fp8e4nv": "f8E4M3FN",
    "fp8e5": "f8E5M2",
    "fp8e4b8": "f8E4M3FNUZ",
    "fp8e5b16": "f8E5M2FNUZ",
    "int32": "i32",
    "int8": "i8",
    **{name: name for name in cores.FORMATS},
}
_SPELLINGS = {"float64": "fp64", "float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}
_ACCUMULATORS = {"i8": "i32", "f64": "f64"}


@dataclass(frozen=True)
class MatmulLayouts:
    """Gluon layouts for `acc += A @ B`. The whole object can be one `gl.constexpr` argument."""

    acc: Any
    a: Any
    b: Any
    """The dot operands."""
    a_scale: Any
    b_scale: Any
    """None unless the types are formats."""
    a_load: Any
    b_load: Any
    """Blocked layouts in which to read global memory."""
    a_shared: Any
    b_shared: Any
    """Buffers to store those to, and to load the operands from."""
    conflicts: int
    """The wavefronts that bank conflicts add to those four accesses, by the chip's bank model."""


def matmul_layouts(
    target: Any,
    shape: Sequence[int],
    a_type: Any,
    b_type: Any = None,
    *,
    num_warps: int = 4,
    acc_type: Any = None,
    a_order: Sequence[int] = (1, 0),
    b_order: Sequence[int] = (1, 0),
    instr_shape: Sequence[int] | None = None,
    warps_per_cta: Sequence[int] | None = None,
    transposed: bool | None = None,
) -> MatmulLayouts:
    """The layouts for one block of `shape` (M, N, K), spelled for the installed Triton.

    `target` is a name such as "gfx950", or Triton's GPUTarget. A type is a dtype or its name or,
    for a scaled dot, one of the formats "e2m1", "e4m3" and "e5m2"; K counts values, not bytes. An
    order lists an operand's axes in global memory, fastest first. The last three arguments narrow
    the choice. Raises InputError where the chip has no instruction for the product.
    """
    hardware = chip(str(getattr(target, "arch", target)))
    if len(shape) != 3 or not all(map(_is_power_of_two, shape)):
        raise InputError("bad_shape", f"the shape must be M, N and K, powers of two, not {shape}")
    m, n, k = shape
    if max(m * n, m * k, k * n) > _MOST_ELEMENTS:
        detail = f"a Gluon tensor has at most {_MOST_ELEMENTS:,} elements, and {shape} needs more"
        raise InputError("bad_shape", detail)
    if not _is_power_of_two(num_warps) or num_warps * hardware.lanes > _MOST_THREADS:
        most = _MOST_THREADS // hardware.lanes
        detail = f"num_warps must be a power of two up to {most}, not {num_warps}"
        raise InputError("bad_shape", detail)
    for order in (a_order, b_order):
        if sorted(order) != [0, 1]:
            raise InputError("bad_shape", f"an order is (1, 0) or (0, 1), not {order}")
    a, b = _element(a_type), _element(a_type if b_type is None else b_type)
    scaled = a in cores.FORMATS
    if scaled != (b in cores.FORMATS):
        detail = f"a scaled dot needs a format for both operands: {', '.join(cores.FORMATS)}"
        raise InputError("bad_type", detail)
    result = _ACCUMULATORS.get(a, "f32") if acc_type is None else _element(acc_type)
    bits, block = (8, cores.SCALE_BLOCK) if scaled else (element_bits(a), None)
    matmul = cores.Matmul(hardware, (m, n), k, (a, b), result, bits, block)
    matmul = replace(matmul, early_wmma=not _RELEASE.completes_wmma)
    right = cores.accumulators(matmul, num_warps, _RELEASE.counts_wmma_warps)
    if not right:
        raise InputError("no_matrix_instruction", matmul.lack())
    for name, wish, field in (
        ("instr_shape", instr_shape and tuple(instr_shape), "instruction"),
        ("warps_per_cta", warps_per_cta and tuple(warps_per_cta), "warps"),
        ("transposed", transposed, "transposed"),
    ):
        possible = list(dict.fromkeys(getattr(one, field) for one in right))
        if wish is not None and wish not in possible:
            detail = f"{name} must be one of {', '.join(map(str, possible))} here, not {wish}"
            raise InputError("no_matrix_instruction", detail)
        right = tuple(one for one in right if wish in (None, getattr(one, field)))
    return _layouts(right[0], matmul, (a_order, b_order))


def _is_power_of_two(number: object) -> bool:
    return isinstance(number, int) and number > 0 and number.bit_count() == 1


def _element(dtype: Any) -> str:
    name = str(dtype).strip().lower().removeprefix("torch.")
    found = _ELEMENTS.get(_SPELLINGS.get(name, name))
    if found is None:
        detail = f"no matrix instruction takes {dtype!s}: use {', '.join(_ELEMENTS)}"
        raise InputError("bad_type", detail)
    return found


def _layouts(
    accumulator: Accumulator, matmul: cores.Matmul, orders: Sequence[Sequence[int]]
) -> MatmulLayouts:
    k_width, banks = cores.k_widths(accumulator, matmul)[0], bank_model(matmul.chip.name)
    fields, conflicts = {"acc": _matrix(accumulator)}, 0
    for index, name in enumerate("ab"):
        parent = cores.parent(accumulator, index, matmul)
        operand = parent.operand(index, k_width, matmul.operand_shape(index))
        contiguous = (ROWS, COLUMNS)[orders[index][0]]
        staging = stage(operand, matmul.bits, operand_axes(index)[0], contiguous, banks)
        scale = parent.scale(index, matmul.scale_shape(index)) if matmul.is_scaled else None
        conflicts += staging.conflicts
        fields[name] = gl.DotOperandLayout(index, _matrix(parent), k_width)
        fields[f"{name}_scale"] = scale and _linear(scale)
        fields[f"{name}_load"] = gl.BlockedLayout(*map(list, staging.load.fields.values()))
        fields[f"{name}_shared"] = _shared(staging.buffer.layout)
    return MatmulLayouts(**fields, conflicts=conflicts)


def _lists(rows: Sequence[Sequence[int]]) -> list[list[int]]:
    return [list(row) for row in rows]


def _matrix(layout: Accumulator) -> Any:
    version, instruction, warps = layout.version, list(layout.instruction), list(layout.warps)
    if isinstance(layout, Mfma):
        return gl.amd.AMDMFMALayout(
            version, instruction, layout.transposed, warps, layout.element_bits
        )
    spread = warps if layout.counted else _lists(layout.warp_bases)
    return gl.amd.AMDWMMALayout(version, layout.transposed, spread, instr_shape=instruction)


def _linear(layout: LinearLayout) -> Any:
    bases = [_lists(layout.bases(level)) for level in (REGISTER, LANE, WARP, BLOCK)]
    return gl.DistributedLinearLayout(*bases, list(layout.shape))


def _shared(layout: SharedLayout) -> Any:
    if layout.kind in ("plain", "triton"):
        return gl.SwizzledSharedLayout(*layout.parameters or (1, 1, 1), list(layout.tile.order))
    return gl.SharedLinearLayout(_lists(layout.linear.bases(OFFSET)))


def _is_placed(a: Any, b: Any, acc: Any, *scales: Any) -> bool:
    """Whether the author gave every tensor its layout, which then stands as it is."""
    others = [getattr(getattr(x, "type", None), "layout", None) for x in (acc, *scales)]
    operands = all(isinstance(x.type.layout, gl.DotOperandLayout) for x in (a, b))
    return operands and acc is not None and not any(isinstance(x, gl.AutoLayout) for x in others)


def _free(tensor: Any, semantic: Any) -> Any:
    """The same values in a layout for the solver to choose: its own, if that serves."""
    return semantic.convert_layout(tensor, gl.AutoLayout())


def _start(a: Any, b: Any, acc: Any, dtype: Any, semantic: Any) -> Any:
    if acc is None:
        return semantic.full([*a.type.shape[:-1], b.type.shape[-1]], 0, dtype, gl.AutoLayout())
    return _free(acc, semantic)


def _like(acc: Any, result: Any, semantic: Any) -> Any:
    """In the layout of the author's accumulator, so that a loop can carry it."""
    return semantic.convert_layout(result, gl.AutoLayout() if acc is None else acc.type.layout)


def _needs_vector_units(a: Any, b: Any, acc: Any, semantic: Any) -> bool:
    """On NVIDIA, where Triton's front end takes every dot for one that a matrix unit could make."""
    depth = semantic.builder.codegen_fns["min_dot_size"](a.type, b.type)[2]
    is_blocked = isinstance(None if acc is None else acc.type.layout, gl.BlockedLayout)
    return semantic.builder.options.backend_name == "cuda" and (
        is_blocked or a.dtype == gl.int32 or a.type.shape[-1] < depth
    )


def _multiply_adds(a: Any, b: Any, acc: Any, semantic: Any) -> Any:
    left, right = (semantic.cast(operand, acc.dtype).handle for operand in (a, b))
    precision = semantic._str_to_dot_input_precision("ieee")
    return gl.tensor(semantic.builder.create_dot(left, right, acc.handle, precision, 0), acc.type)


def _dot(a: Any, b: Any, acc: Any, semantic: Any) -> Any:
    result = semantic.dot(
        a, b, acc, input_precision="ieee", max_num_imprecise_acc=None, out_dtype=acc.dtype
    )
    return gl.tensor(result.handle, acc.type)


@builtin  # type: ignore[untyped-decorator]
def dot(a: Any, b: Any, acc: Any = None, _semantic: Any = None) -> Any:
    """`acc + a @ b` in a Gluon kernel, on whichever matrix instruction the target has."""
    acc = core._unwrap_if_constexpr(acc)
    multiply = _multiply_adds if _needs_vector_units(a, b, acc, _semantic) else _dot
    if _is_placed(a, b, acc):
        return multiply(a, b, acc, _semantic)
    dtype = gl.int32 if a.dtype.is_int() else gl.float64 if a.dtype.is_fp64() else gl.float32
    start = _start(a, b, acc, dtype, _semantic)
    return _like(
        acc, multiply(_free(a, _semantic), _free(b, _semantic), start, _semantic), _semantic
    )


def _scales(index: int, operand: Any, scale: Any, kind: str, semantic: Any) -> Any:
    if isinstance(scale, gl.tensor) and scale.numel.value > 1:
        return _free(scale, semantic)
    sizes, (k, other) = operand.type.shape, operand_axes(index)
    values = sizes[k] * (2 if kind == "e2m1" else 1)
    shape = [*sizes[:-2], sizes[other], values // cores.SCALE_BLOCK]
    return semantic.full(shape, _UNIT_SCALE if scale is None else scale, gl.uint8, gl.AutoLayout())


@builtin  # type: ignore[untyped-decorator]
def dot_scaled(
    a: Any,
    a_scale: Any,
    a_format: Any,
    b: Any,
    b_scale: Any,
    b_format: Any,
    acc: Any = None,
    _semantic: Any = None,
) -> Any:
    """`acc + (a * a_scale) @ (b * b_scale)` in a Gluon kernel, on gfx950 or gfx1250.

    Scales are e8m0 bytes, M (or N) by K / 32. A scalar stands for all of them, and None for one.
    """
    acc = core._unwrap_if_constexpr(acc)
    if _is_placed(a, b, acc, a_scale, b_scale):
        mfma = isinstance(acc.type.layout, gl.amd.AMDMFMALayout)
        native = gl.amd.cdna4.mfma_scaled if mfma else gl.amd.gfx1250.wmma_scaled
        return native(a, a_scale, a_format, b, b_scale, b_format, acc, _semantic=_semantic)
    arguments = []
    for index, side in enumerate(((a, a_scale, a_format), (b, b_scale, b_format))):
        operand, scale, kind = map(core._unwrap_if_constexpr, side)
        if kind not in cores.FORMATS:
            raise ValueError(f"a format is one of {', '.join(cores.FORMATS)}, not {kind!r}")
        scale = _scales(index, operand, scale, kind, _semantic)
        spelled = gl.constexpr(kind) if _RELEASE.unwraps_formats else kind
        arguments += [_free(operand, _semantic), scale, spelled]
    start = _start(a, b, acc, gl.float32, _semantic)
    result = _semantic.dot_scaled(
        *arguments, start, fast_math=False, lhs_k_pack=True, rhs_k_pack=True, out_dtype=gl.float32
    )
    return _like(acc, gl.tensor(result.handle, start.type), _semantic)
