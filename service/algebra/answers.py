"""Answers to `layout` and `swizzle`. A server calls these in a worker."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from math import prod
from typing import Any

from ...encoders.errors import InputError, Location
from ...encoders.triton.vendors import find_target
from ...solver.budget import Budget
from ...solver.layouts import cute, pictures, spelling
from ...solver.layouts.access import Access, Cost, adapted
from ...solver.layouts.banks import BankModel, bank_model
from ...solver.layouts.cute.layout import AnyLayout
from ...solver.layouts.cute.notation import NotationError
from ...solver.layouts.cute.tuples import show
from ...solver.layouts.expression import Vocabulary, evaluate, read_access, read_shared
from ...solver.layouts.linear import LinearLayout
from ...solver.layouts.shared import SharedLayout, Tile, plain
from ...solver.layouts.swizzle import NoLayout, Synthesis, synthesize
from ..errors import LimitReached
from . import gluon_words, pallas_words, tpu_words, triton_words
from .limits import check_layout, check_swizzle
from .schemas import (
    AccessReport,
    LayoutRequest,
    LayoutResult,
    Picture,
    SwizzleRequest,
    SwizzleResult,
    Traffic,
)

_DTYPE = re.compile(r"(?:bf|fp|[fibsu]|b?float|u?int)?([0-9]{1,3})(?:_?e[0-9]m[0-9]\w*)?")
_OTHER_DTYPES = {"half": 16, "float": 32, "tf32": 32, "double": 64}


@contextmanager
def _refusals(source: str, text: str = "") -> Iterator[None]:
    """The algebra's ValueErrors, as InputErrors that say which input is at fault."""
    try:
        yield
    except NotationError as error:
        lines = text[: error.position].split("\n")
        code = "too_large" if error.too_large else "bad_expression"
        location = Location(source, len(lines), len(lines[-1]) + 1)
        raise InputError(code, error.reason, location) from None
    except ValueError as error:
        code = "no_layout" if isinstance(error, NoLayout) else "bad_request"
        raise InputError(code, f"{source}: {error}" if source else str(error)) from None
    except TimeoutError as error:
        raise LimitReached("timeout", str(error)) from None


def readable(text: str) -> tuple[str, Vocabulary]:
    text, triton = triton_words.vocabulary(text)
    return text, triton | gluon_words.VOCABULARY | pallas_words.VOCABULARY | tpu_words.VOCABULARY


def _picture(grid: pictures.Grid, heading: str) -> Picture:
    return Picture(**asdict(grid), svg=pictures.as_svg(grid, heading))


def _linear_result(layout: LinearLayout) -> LayoutResult:
    bases = {name: [list(basis) for basis in layout.bases(name)] for name in layout.inputs}
    arguments = [f"{name}={images}" for name, images in bases.items()]
    arguments += [f"{name}={value}" for name, value in _outputs(layout).items()]
    text = f"linear({', '.join(arguments)})"
    picture, size = _picture(pictures.linear_grid(layout), text), prod(layout.inputs.values())
    shape = list(layout.shape)
    return LayoutResult(
        kind="linear", text=text, shape=shape, size=size, bases=bases, picture=picture
    )


def _outputs(layout: LinearLayout) -> dict[str, str]:
    if layout == layout.reshape(layout.shape):
        return {"shape": str(list(layout.shape))}
    return {"shape": f"outputs({', '.join(f'{n}={size}' for n, size in layout.outputs.items())})"}


def _cute_grid(layout: AnyLayout) -> pictures.Grid:
    if not cute.gives_coordinates(layout):
        return pictures.cute_grid(layout)
    positions = pictures.cute_grid(cute.Layout(layout.shape))
    points = [[layout(int(label)) for label in row] for row in positions.labels]
    return replace(
        positions,
        title="the coordinate that each coordinate goes to",
        labels=[[show(point) for point in row] for row in points],
        colours=[[sum(cute.flatten(p)) % len(pictures.PALETTE) for p in row] for row in points],
    )


def _lists(value: Any) -> Any:
    if isinstance(value, cute.ScaledBasis):
        return str(value)
    return [_lists(item) for item in value] if isinstance(value, tuple) else value


def layout(request: LayoutRequest) -> LayoutResult:
    check_layout(request)
    with _refusals("expression", request.expression):
        value = evaluate(*readable(request.expression))
    if isinstance(value, LinearLayout):
        return _linear_result(value)
    if isinstance(value, cute.Swizzle):
        width = min(value.block, value.size())
        drawn = cute.composition(value, cute.Layout((value.size() // width, width), (width, 1)))
        picture = _picture(pictures.cute_grid(drawn), str(value))
        return LayoutResult(kind="swizzle", text=str(value), size=value.size(), picture=picture)
    if not cute.is_layout(value):
        return LayoutResult(kind="value", text=show(value))
    result = LayoutResult(
        kind="layout" if isinstance(value, cute.Layout) else "composed",
        text=str(value),
        shape=_lists(value.shape),
        stride=_lists(value.stride) if isinstance(value, cute.Layout) else None,
        size=value.size(),
        picture=_picture(_cute_grid(value), str(value)),
    )
    with suppress(ValueError):  # A huge composed layout's cosize is out of reach.
        result.cosize = value.cosize()
    return result


def _element_bits(dtype: str) -> int:
    name = dtype.strip().lower().rpartition(".")[2]
    if match := _DTYPE.fullmatch(name):
        return int(match[1])
    if name not in _OTHER_DTYPES:
        raise ValueError(f"unknown dtype {dtype!r}: use a name such as f16 or i8, or its bits")
    return _OTHER_DTYPES[name]


def layout_before(request: SwizzleRequest, tile: Tile) -> SharedLayout:
    """Of one part of the request's shape."""
    if request.before is not None:
        with _refusals("before", request.before):
            text, more = readable(request.before)
            return read_shared(text, tile, more, request.shape)
    if rest_of_row := request.shape[tile.order[0]] - tile.row:
        return SharedLayout(tile, tuple(tile.plain()), "padding", (tile.row, rest_of_row))
    return plain(tile)


def adapted_to(access: Access, before: SharedLayout, model: BankModel) -> tuple[Access, Cost]:
    with _refusals("before"):
        return adapted(access, before, model)


def _traffic(cost: Cost, parts: int) -> Traffic:
    return Traffic(
        wavefronts=cost.wavefronts * parts,
        instructions=cost.instructions * parts,
        vector=cost.vector,
        conflicts=cost.conflicts * parts,
    )


def _instead_in_pallas(tile: Tile, accesses: Sequence[Access], model: BankModel, parts: int) -> str:
    note = "Pallas has only TMA's layouts, and this is not one."
    with suppress(NoLayout):
        best = synthesize(tile.shape, tile.element_bits, accesses, "tma", model)
        note += f" Its best takes {best.wavefronts * parts} wavefronts: "
        note += str(spelling.as_pallas(best.layout))
    return note


def _banks(name: str) -> BankModel:
    try:
        return find_target(name).banks
    except InputError:
        return bank_model(name)


def search(request: SwizzleRequest) -> tuple[list[Access], BankModel, Synthesis]:
    """The accesses, writes first, and the best layout for them.

    Where an extent is no power of two, these are of a part: the largest in which all are.
    """
    check_swizzle(request)
    with _refusals(""):
        model = _banks(request.target)
        tile = Tile.of(
            [n & -n if n > 0 else n for n in request.shape],
            _element_bits(request.dtype),
            request.order,
        )
    accesses = []
    for store, texts in ((True, request.writes), (False, request.reads)):
        for number, text in enumerate(texts, 1):
            with _refusals(f"{'write' if store else 'read'} {number}", text):
                code, more = readable(text)
                accesses.append(read_access(code, tile, store, model.lanes, request.warps, more))
    with _refusals(""):
        problem = tile.shape, tile.element_bits, accesses, request.family, model
        best = synthesize(*problem, order=tile.order, budget=Budget(request.timeout_s))
    return accesses, model, best


def swizzle(request: SwizzleRequest) -> SwizzleResult:
    accesses, model, best = search(request)
    tile = best.layout.tile
    before, parts = layout_before(request, tile), prod(request.shape) // prod(tile.shape)
    costs_before = [adapted_to(access, before, model)[1] for access in accesses]
    texts = [*request.writes, *request.reads]
    reports = [
        AccessReport(
            access=" ".join(text.split()),
            store=access.store,
            weight=access.weight,
            before=_traffic(was, parts),
            after=_traffic(now, parts),
        )
        for text, access, was, now in zip(texts, accesses, costs_before, best.costs, strict=True)
    ]
    notation = str(spelling.repeated(best.layout, request.shape))
    pallas, notes = spelling.as_pallas(best.layout), []
    if pallas is None and model.name == "nvidia":
        notes.append(_instead_in_pallas(tile, accesses, model, parts))
    if parts > 1:
        notes.append(
            f"The tile is {parts} parts of {'x'.join(map(str, tile.shape))}, stored and accessed "
            "one after another. Gluon's and Pallas's layouts, and the pictures, are of one part."
        )
    elements = best.layout.padded(prod(request.shape) - 1) + 1
    return SwizzleResult(
        status="optimal" if best.proved else "feasible",
        family=request.family,
        banks=model.name,
        kind=best.layout.kind,
        parameters=list(best.layout.parameters),
        cute=notation,
        cute_cpp=spelling.as_cute_cpp(best.layout, request.shape),
        gluon=spelling.as_gluon(best.layout),
        pallas=pallas if model.name == "nvidia" else None,
        notes=notes,
        accesses=reports,
        wavefronts_before=sum(report.weight * report.before.wavefronts for report in reports),
        wavefronts=best.wavefronts * parts,
        lower_bound=best.lower_bound * parts,
        bytes=-(-elements * tile.element_bits // 8),
        picture_before=_picture(pictures.bank_grid(before, model), str(spelling.as_cute(before))),
        picture=_picture(pictures.bank_grid(best.layout, model), notation),
    )
