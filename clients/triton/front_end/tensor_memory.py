"""Tensor memory, whose ops Triton verifies before any hook is asked, and at times by aborting."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any

from ....encoders.ir.graph import Type, parse_type
from ....encoders.triton import attributes, tcgen05
from ....encoders.triton.constructors import as_python
from ....encoders.triton.layouts import (
    LEVELS,
    blocks_along,
    is_known,
    linear_form,
)
from ....encoders.triton.nvidia import SHARED, WARP_GROUP
from ....encoders.triton.operand_buffers import has_whole_atoms
from ....encoders.triton.releases import Release, installed_version, nearest
from ....encoders.triton.tensor_memory import MATRIX
from ....encoders.triton.tensor_memory_access import (
    WORD_BITS,
    Tile,
    memory,
    register_layouts,
    suits,
)
from ....solver.layouts.gf2 import log2
from .stand_ins import Call, checks, is_open, wraps

_BUFFER = "tensor_memory_descriptor"


def _release() -> Release:
    return nearest(installed_version())


def _plain(given: Any) -> Any:
    return given.value if type(given).__name__ == "constexpr" else given


def _type(value: Any) -> Type:
    return parse_type(str(value.handle.get_type()))


def _refuse(flaws: Iterable[tcgen05.Flaw]) -> None:
    for flaw in flaws:
        raise ValueError(f"{flaw.message}: {flaw.remedy}")


def _legal(call: Call, tile: Tile, reduces: bool = False) -> attributes.Layout:
    for layout in register_layouts(tile, call.warps, call.options.num_ctas, _release()):
        if suits(layout, tile, reduces, _release()):
            return layout
    flaw = tcgen05.access_flaw(tile, call.warps, reduces)
    raise ValueError(f"{flaw.message}: {flaw.remedy}")


def _stand_in(call: Call, tile: Tile, reduces: bool = False) -> Any:
    form = linear_form(_legal(call, tile, reduces), tile.shape)
    bases = ([list(basis) for basis in form.bases(level)] for level in LEVELS)
    return call.gl.DistributedLinearLayout(*bases, list(tile.shape))


def _is_refused(tensor: Any, tile: Tile, reduces: bool = False) -> bool:
    layout = attributes.parse_layout(_type(tensor).parameters[0])
    return is_known(layout) and not suits(layout, tile, reduces, _release())


def _stored(call: Call, value: Any, tile: Tile) -> Any:
    """A written layout that does not suit gets a stand-in too: the solver finds its line."""
    if _type(value).shape != tile.shape or not (is_open(value) or _is_refused(value, tile)):
        return value
    return call.converted(value, _stand_in(call, tile))


def _check_fold(shape: Any, layout: Any) -> None:
    """Triton crashes on the type itself, if a pair of blocks has no two columns to fold."""
    given, sizes = _plain(layout), [*map(_plain, _plain(shape))]
    if not getattr(given, "two_ctas", False) or _plain(given.block[0]) != 64 or len(sizes) < 2:
        return
    counts = getattr(given, "cta_split_num", None)
    parts = _plain(counts[1]) if counts else blocks_along(getattr(given, "cga_layout", ()), 1)
    if _release().pairs_whole_tiles:
        crashes = sizes[-2:] == [128, parts] and given.col_stride == 1
    else:
        crashes = _plain(given.block[1]) == 1 or sizes[-1] == parts
    if crashes:
        raise ValueError(
            "a pair of blocks folds 64 rows along their columns: "
            "give each block 2 columns or more, as in block=(64, 2)"
        )


def _tile(builder: Any, element: Any, shape: Any, layout: Any) -> Tile:
    _check_fold(shape, layout)
    blackwell = import_module("triton.experimental.gluon.language.nvidia.blackwell")
    sizes = [*map(_plain, _plain(shape))]
    kind = blackwell.tensor_memory_descriptor_type(_plain(element), sizes, _plain(layout), sizes)
    return Tile.of(parse_type(str(kind.to_ir(builder))))


@wraps("allocate_tensor_memory")
def allocate(call: Call, element_ty: Any, shape: Any, layout: Any, value: Any = None) -> Any:
    if value is None:
        _check_fold(shape, layout)
        return call(element_ty, shape, layout)
    tile = _tile(call.semantic.builder, element_ty, shape, layout)
    return call(element_ty, shape, layout, _stored(call, value, tile))


@wraps(f"{_BUFFER}.store")
def store(call: Call, buffer: Any, value: Any, *rest: Any, **named: Any) -> Any:
    return call(buffer, _stored(call, value, Tile.of(_type(buffer))), *rest, **named)


@wraps(f"{_BUFFER}.get_reg_layout")
def register_layout(call: Call, buffer: Any, *rest: Any, **named: Any) -> Any:
    if len((tile := Tile.of(_type(buffer))).shape) == 2 and memory(tile, _release()) is None:
        _refuse([tcgen05.access_flaw(tile, WARP_GROUP, False)])
    return call(buffer, *rest, **named)


@checks("get_tmem_reg_layout")
def _check_question(
    builder: Any, element_ty: Any, shape: Any, layout: Any, *_: Any, **__: Any
) -> None:
    """Triton aborts if it has no answer, or if a word holds parts of two rows."""
    tile = _tile(builder, element_ty, shape, layout)
    # The answer may be for a slice, or for no transfer at all.
    lenient = _release()._replace(trims_tensor_memory=True, needs_second_half=False)
    found = register_layouts(tile, WARP_GROUP, builder.options.num_ctas, lenient)
    if not found or (stored := memory(tile, _release())) is None:
        _refuse([tcgen05.access_flaw(tile, WARP_GROUP, False)])
    elif any(row for row, _ in stored.bases("column")[: log2(WORD_BITS // tile.bits)]):
        raise ValueError("Triton has no layout for rows narrower than a word: use gl.AutoLayout()")


def _load(call: Call, reduces: bool, buffer: Any, layout: Any, *rest: Any, **named: Any) -> Any:
    """Its results, of which one that reduces has two."""
    tile = Tile.of(_type(buffer))
    opens = isinstance(_plain(layout), call.gl.AutoLayout)
    if _plain(layout) is None:
        _legal(call, tile, reduces)  # Triton's own choice aborts where there is none.
    elif not (opens or reduces) and any(tcgen05.slice_flaws(tile)):
        # The slice is at fault, and the solver says so at its line.
        return (call.semantic.convert_layout(call(buffer, _stand_in(call, tile)), _plain(layout)),)
    loaded = call(buffer, _stand_in(call, tile, reduces) if opens else layout, *rest, **named)
    results = loaded if reduces else (loaded,)
    if opens:
        return tuple(map(call.opened, results))
    if _is_refused(results[0], tile, reduces):
        flaw, legal = tcgen05.layout_flaw(True, reduces), _legal(call, tile, reduces)
        raise ValueError(f"{flaw.message}: {flaw.remedy}, or in {as_python(legal)}")
    return results


@wraps(f"{_BUFFER}.load")
def load(call: Call, buffer: Any, layout: Any = None) -> Any:
    return _load(call, False, buffer, layout)[0]


@wraps(f"{_BUFFER}.load_max", f"{_BUFFER}.load_min")
def load_and_reduce(call: Call, buffer: Any, layout: Any = None, *rest: Any, **named: Any) -> Any:
    return _load(call, True, buffer, layout, *rest, **named)


@wraps("tcgen05_mma")
def multiply(call: Call, a: Any, b: Any, acc: Any, **named: Any) -> Any:
    dot = tcgen05.Dot(_type(a), _type(b), _type(acc), _release())
    if dot.is_of_matrices:
        _refuse(tcgen05.malformations(dot))
        for index, tile in enumerate(dot.tiles[:2]):
            is_operand = tile.layout.name in (SHARED, tcgen05.LINEAR, MATRIX)
            if not (is_operand and has_whole_atoms(tile.layout, tile.whole)):
                _refuse([tcgen05.operand_flaw(dot, index)])
    return call(a, b, acc, **named)


@wraps("tcgen05_mma_scaled")
def multiply_scaled(
    call: Call,
    a: Any,
    b: Any,
    acc: Any,
    a_scale: Any,
    b_scale: Any,
    a_type: Any,
    b_type: Any,
    **named: Any,
) -> Any:
    dot = tcgen05.Dot(_type(a), _type(b), _type(acc), _release(), (_plain(a_type), _plain(b_type)))
    if dot.is_of_matrices:
        for index, tile in enumerate(dot.tiles[:2]):
            if not has_whole_atoms(tile.layout, tile.whole):
                _refuse([tcgen05.operand_flaw(dot, index)])
    return call(a, b, acc, a_scale, b_scale, a_type, b_type, **named)


@wraps("tcgen05_copy")
def copy(call: Call, src: Any, dst: Any) -> Any:
    source, tile = Tile.of(_type(src)), Tile.of(_type(dst))
    if source.shape == tile.shape:
        _refuse(tcgen05.copy_flaws(source, tile, _release()))
        shared = source.layout
        if not (tcgen05.is_copy_source(shared, tile) and has_whole_atoms(shared, source.whole)):
            _refuse([tcgen05.source_flaw(source, tile, _release())])
    return call(src, dst)
