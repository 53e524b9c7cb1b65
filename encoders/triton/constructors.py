"""Gluon's constructors of layouts, and a layout as its author would type it."""

from typing import Any

from .attributes import Layout
from .layouts import LEVELS, cluster, own_shape

WMMA_OF_BASES = "AMDWMMALayout, given bases,"
CONSTRUCTORS = {
    "BlockedLayout": (
        "blocked",
        "size_per_thread:sizePerThread threads_per_warp:threadsPerWarp warps_per_cta:warpsPerCTA "
        "order",
    ),
    "SliceLayout": ("slice", "dim parent"),
    "DotOperandLayout": ("dot_op", "operand_index:opIdx parent k_width:kWidth"),
    "NVMMADistributedLayout": (
        "nvidia_mma",
        "version warps_per_cta:warpsPerCTA instr_shape:instrShape",
    ),
    "AMDMFMALayout": (
        "amd_mfma",
        "version instr_shape:instrShape transposed:isTransposed warps_per_cta:warpsPerCTA "
        "element_bitwidth:elementBitWidth tiles_per_warp:tilesPerWarp",
    ),
    "AMDWMMALayout": (
        "amd_wmma",
        "version transposed:isTranspose warps_per_cta:warpsPerCTA instr_shape:instrShape "
        "tiles_per_warp:tilesPerWarp",
    ),
    WMMA_OF_BASES: (
        "amd_wmma",
        "version transposed:isTranspose warp_bases reg_bases instr_shape:instrShape "
        "cga_layout rank",
    ),
    "SwizzledSharedLayout": ("swizzled_shared", "vec per_phase:perPhase max_phase:maxPhase order"),
    "NVMMASharedLayout": (
        "nvmma_shared",
        "swizzle_byte_width:swizzlingByteWidth element_bitwidth:elementBitWidth rank transposed "
        "fp4_padded:fp4Padded",
    ),
    "SharedLinearLayout": ("shared_linear", "offset_bases:offset block_bases:block alignment"),
    "PaddedSharedLayout": (
        "padded_shared",
        "interval_padding_pairs:padding offset_bases:offset block_bases:block shape",
    ),
    "TensorMemoryLayout": (
        "tensor_memory_encoding",
        "block col_stride:colStride cta_split_num:split two_ctas:twoCTAs fp4_padded:fp4Padded",
    ),
    "TensorMemoryScalesLayout": (
        "tensor_memory_scales_encoding",
        "cta_split_num:split block_rep_order:blockRepOrder",
    ),
    "with_identity_for": ("padded_shared", "interval_padding_pairs:padding shape order"),
}
"""Each constructor's encoding, and its arguments in order, each with the field that it fills."""

_NAMES = {kind: name for name, (kind, _) in reversed(CONSTRUCTORS.items())}


def parameters(name: str) -> dict[str, str]:
    """A constructor's, in order, each with the field that it fills."""
    words = CONSTRUCTORS[name][1].split()
    return {each.partition(":")[0]: each.rpartition(":")[2] for each in words}


def _typed(value: Any) -> str:
    if isinstance(value, Layout):
        return as_python(value)
    return f"[{', '.join(map(_typed, value))}]" if isinstance(value, tuple) else str(value)


def as_python(layout: Layout) -> str:
    """Or its short name, if Gluon's releases spell it in different ways."""
    kind, fields = layout.name.removeprefix("ttg."), {"kWidth": 0, **layout.fields}
    if kind == "linear":
        bases = [layout[level] for level in LEVELS]
        shape = own_shape(bases, len(layout["lane"][0]))
        return f"gl.DistributedLinearLayout({', '.join(map(_typed, [*bases, shape]))})"
    if kind not in _NAMES or kind in ("amd_wmma", "padded_shared"):
        return str(layout)
    if "versionMajor" in fields:
        fields["version"] = fields["versionMajor"], fields["versionMinor"]
    name = _NAMES[kind]
    pairs = parameters(name).items()
    given = [f"{word}={_typed(fields[field])}" for word, field in pairs if field in fields]
    given += [f"cga_layout={_typed(tuple(cluster(layout)))}"] * bool(cluster(layout))
    return f"gl.{'amd.' * kind.startswith('amd')}{name}({', '.join(given)})"
