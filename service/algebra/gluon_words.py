"""Triton's layouts as calls: Gluon's constructors, and the `kind(fields)` of tilesat's messages."""

from contextlib import suppress
from functools import partial
from typing import Any

from ...encoders.triton import attributes, layouts, nvidia, tensor_memory
from ...encoders.triton.constructors import CONSTRUCTORS, WMMA_OF_BASES, parameters
from ...solver.layouts.convert import to_cute
from ...solver.layouts.cute.vocabulary import integer
from ...solver.layouts.expression import (
    MAX_RANK,
    Pattern,
    Vocabulary,
    integers,
    items,
    linear,
    own_shape,
    slice_of,
)
from ...solver.layouts.linear import BLOCK, LANE, OFFSET, REGISTER, WARP, LinearLayout
from ...solver.layouts.spelling import with_padding

_LARGE = 1 << 10
_TENSOR_MEMORY = (tensor_memory.MATRIX, tensor_memory.SCALES)


def _padded_fp4(encoding: attributes.Layout, shape: tuple[int, ...]) -> Any:
    """Each 8 bytes of a row are followed by 8 of padding."""
    inner = 0 if encoding.get("transposed") else len(shape) - 1
    unpadded = attributes.layout(encoding.name, **{**encoding.fields, "fp4Padded": False})
    doubled = tuple(size << (axis == inner) for axis, size in enumerate(shape))
    offsets, name = layouts.linear_form(unpadded, doubled).invert(), f"dim{inner}"
    along = offsets.columns(name)
    return to_cute(offsets.with_columns(**{name: along[:3] + along[4:]}))


def _on(encoding: attributes.Layout, shape: tuple[int, ...]) -> Any:
    """Registers give a linear layout. A buffer gives CuTe's, from coordinates to offsets."""
    if encoding.is_auto:
        raise ValueError(f"{encoding} stands for a layout that is yet to be chosen")
    if "shared" in encoding.name or encoding.name in _TENSOR_MEMORY:
        # Axes that the layout lacks count a pipeline's buffers.
        shape = shape[-integer(encoding.get("rank", len(_natural_shape(encoding)))) :]
    if encoding.name == nvidia.SHARED and encoding.get("fp4Padded"):
        return _padded_fp4(encoding, shape)
    form = tensor_memory.cells if encoding.name in _TENSOR_MEMORY else None
    found = layouts.linear_form(encoding, shape, form)
    if OFFSET not in found.inputs:
        return found.sublayout(name for name in found.inputs if name != BLOCK or found.bases(name))
    offsets = to_cute(found.invert())
    match encoding.get("padding"):
        case None:
            return offsets
        case ((int(interval), int(padding)),):
            return with_padding(offsets, interval, padding)
    raise ValueError("give one interval and its padding")


def _natural_shape(encoding: attributes.Layout) -> list[int]:
    if bases := [encoding[level] for level in (*layouts.LEVELS, OFFSET) if encoding.get(level)]:
        return own_shape(*bases)
    if encoding.name in _TENSOR_MEMORY:
        with suppress(TypeError, IndexError):  # The form then says what is wrong.
            return tensor_memory.block_shape(encoding)
    match encoding.fields:
        case {"shape": shape}:
            return integers(shape)
        case {"vec": int(vector), "perPhase": int(rows), "maxPhase": int(phases), "order": order}:
            sizes = dict(zip(integers(order), (vector * phases, rows * phases), strict=False))
            return [sizes.get(axis, 1) for axis in range(len(order))]
        case {"swizzlingByteWidth": int(width), "elementBitWidth": int(bits)} if bits:
            row = max(width, 16) * (4 if encoding.get("fp4Padded") else 8) // bits
            return [8, row][:: -1 if encoding.get("transposed") else 1]
    for rank in (*range(1, min(MAX_RANK, 5)), 2):
        with suppress(ValueError):
            held = len(layouts.linear_form(encoding, (1,) * rank).columns(REGISTER))
            found = layouts.linear_form(encoding, (_LARGE,) * rank)
            levels = found.bases(REGISTER)[:held], found.bases(LANE), found.bases(WARP)
            return own_shape(*levels, ((0,) * rank,))
    return [_LARGE] * rank  # On which the form says what is wrong with the encoding.


def pattern_of(encoding: attributes.Layout) -> Pattern:
    return Pattern(partial(_on, encoding), partial(_natural_shape, encoding), encoding)


def _shapeless(value: Any) -> Any:
    """A linear layout of threads is also Triton's encoding with those bases."""
    if not isinstance(value, LinearLayout) or not {LANE} <= {*value.inputs} <= {*layouts.LEVELS}:
        return value
    bases = {level: value.bases(level) for level in layouts.LEVELS}
    return pattern_of(attributes.layout("ttg.linear", **bases))


def _on_shape(layout: Any, shape: Any) -> Any:
    if not isinstance(pattern := _shapeless(layout), Pattern):
        raise ValueError("on_shape takes a compiler's layout, and this one has its shape already")
    return pattern.at(items(shape))


def _encoded(kind: str, /, shape: Any = None, **fields: Any) -> Any:
    fields = {name: value for name, value in fields.items() if value is not None}
    if "parent" in fields:
        fields["parent"] = getattr(_shapeless(fields["parent"]), "source", None)
        if not isinstance(fields["parent"], attributes.Layout):
            raise ValueError("a parent is one of Triton's layouts")
    name = f"ttng.{kind}" if f"ttng.{kind}" in _TENSOR_MEMORY else f"ttg.{kind}"
    if name == nvidia.MMA and (version := fields.pop("version", None)):
        fields["versionMajor"] = integers(version)[0]
    if "warp_bases" in fields:
        tiles, warps = fields.pop("reg_bases", ()), fields.pop("warp_bases")
        fields["ctaLayout"] = {REGISTER: tiles, WARP: warps}
    if name == nvidia.SHARED:
        fields.setdefault("transposed", False)
    if name == tensor_memory.MATRIX and "block" in fields:
        fields |= dict(zip(("blockM", "blockN"), integers(fields.pop("block")), strict=False))
    if (split := fields.pop("split", ())) and _are_bases(split):  # As Triton 3.9 gives it.
        fields["CGALayout"] = split
    else:
        fields |= dict(zip(("CTASplitM", "CTASplitN"), integers(split), strict=False))
    return pattern_of(attributes.layout(name, **fields)).at(shape)


def _are_bases(value: Any) -> bool:
    return all(isinstance(item, tuple) for item in items(value))


def _constructed(name: str, /, *given: Any, **named: Any) -> Any:
    fields = parameters(name) | {"cga_layout": "CGALayout", "shape": "shape"}
    if len(given) > len(fields) or not set(named) <= set(list(fields)[len(given) :]):
        raise ValueError(f"{name} takes {', '.join(fields)}, each once")
    values = dict(zip(fields, given, strict=False)) | named
    return _encoded(CONSTRUCTORS[name][0], **{fields[word]: v for word, v in values.items()})


def _wmma(*given: Any, **named: Any) -> Any:
    """Triton 3.9's constructor takes bases where 3.6's takes counts."""
    has_bases = "warp_bases" in named or (len(given) > 2 and _are_bases(given[2]))
    return _constructed(WMMA_OF_BASES if has_bases else "AMDWMMALayout", *given, **named)


def _blocked(
    size_per_thread: Any, threads_per_warp: Any, warps_per_cta: Any, order: Any, *, shape: Any
) -> Any:
    lists = size_per_thread, threads_per_warp, warps_per_cta, order
    if any(sorted(integers(order)) != [*range(len(integers(each)))] for each in lists):
        raise ValueError("a blocked layout needs each of its axes in every list")
    return pattern_of(layouts.blocked(*lists)).at(shape)


def _linear(
    reg_bases: Any, lane_bases: Any, warp_bases: Any, block_bases: Any, own: Any = (), *, shape: Any
) -> Any:
    bases = zip(layouts.LEVELS, (reg_bases, lane_bases, warp_bases, block_bases), strict=True)
    return linear(**dict(bases), shape=own or shape)


def _slice(first: Any, second: Any, *, shape: Any = None) -> Any:
    if isinstance(first, int):
        return _encoded("slice", shape, dim=first, parent=second)
    return slice_of(first, second)


_KINDS = {kind for kind, _ in CONSTRUCTORS.values()} | {"amd_rotating_shared"}
VOCABULARY = Vocabulary(
    {name: partial(_constructed, name) for name in CONSTRUCTORS if name != WMMA_OF_BASES}
    | {kind: partial(_encoded, kind) for kind in _KINDS}
    | {"slice": _slice, "on_shape": _on_shape, "AMDWMMALayout": _wmma},
    of_the_tile={"blocked": _blocked, "DistributedLinearLayout": _linear},
)
