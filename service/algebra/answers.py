"""Answers to `layout` and `swizzle`. A server calls these in a worker."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from math import prod
from typing import Any

from ...encoders.errors import InputError, Location
from ...solver.budget import Budget
from ...solver.layouts import cute, pictures, spelling
from ...solver.layouts.access import Access, Cost, measure
from ...solver.layouts.banks import BankModel, bank_model
from ...solver.layouts.cute.notation import NotationError
from ...solver.layouts.cute.tuples import show
from ...solver.layouts.expression import evaluate, read_access, read_shared
from ...solver.layouts.linear import LinearLayout
from ...solver.layouts.shared import SharedLayout, Tile, plain
from ...solver.layouts.swizzle import NoLayout, Synthesis, synthesize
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
        raise InputError("timeout", str(error)) from None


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


def _lists(value: Any) -> Any:
    return [_lists(item) for item in value] if isinstance(value, tuple) else value


def layout(request: LayoutRequest) -> LayoutResult:
    check_layout(request)
    with _refusals("expression", request.expression):
        value = evaluate(request.expression)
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
        picture=_picture(pictures.cute_grid(value), str(value)),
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


def _cost_before(access: Access, memory: SharedLayout, model: BankModel) -> Cost:
    """With a shorter vector, if that layout breaks up the one that the access asks for."""
    cost = measure(access, memory, model) or measure(replace(access, vector=None), memory, model)
    assert cost is not None
    return cost


def _instead_in_pallas(tile: Tile, accesses: Sequence[Access], model: BankModel) -> str:
    note = "Pallas has only TMA's layouts, and this is not one."
    with suppress(NoLayout):
        best = synthesize(tile.shape, tile.element_bits, accesses, "tma", model)
        note += f" Its best takes {best.wavefronts} wavefronts: {spelling.as_pallas(best.layout)}"
    return note


def search(request: SwizzleRequest) -> tuple[list[Access], BankModel, Synthesis]:
    """The accesses, writes first, and the best layout for them."""
    check_swizzle(request)
    with _refusals(""):
        model = bank_model(request.target)
        tile = Tile.of(request.shape, _element_bits(request.dtype), request.order)
    accesses = []
    for store, texts in ((True, request.writes), (False, request.reads)):
        for number, text in enumerate(texts, 1):
            with _refusals(f"{'write' if store else 'read'} {number}", text):
                accesses.append(read_access(text, tile, store, model.lanes, request.warps))
    with _refusals(""):
        problem = tile.shape, tile.element_bits, accesses, request.family, model
        best = synthesize(*problem, order=tile.order, budget=Budget(request.timeout_s))
    return accesses, model, best


def swizzle(request: SwizzleRequest) -> SwizzleResult:
    accesses, model, best = search(request)
    tile = best.layout.tile
    with _refusals("before", request.before or ""):
        before = plain(tile) if request.before is None else read_shared(request.before, tile)
        costs_before = [_cost_before(access, before, model) for access in accesses]
    texts = [*request.writes, *request.reads]
    reports = [
        AccessReport(
            access=" ".join(text.split()),
            store=access.store,
            weight=access.weight,
            before=Traffic(**asdict(was)),
            after=Traffic(**asdict(now)),
        )
        for text, access, was, now in zip(texts, accesses, costs_before, best.costs, strict=True)
    ]
    notation, pallas = str(spelling.as_cute(best.layout)), spelling.as_pallas(best.layout)
    in_pallas = pallas is not None or model.name != "nvidia"
    return SwizzleResult(
        status="optimal" if best.proved else "feasible",
        family=request.family,
        banks=model.name,
        kind=best.layout.kind,
        parameters=list(best.layout.parameters),
        cute=notation,
        cute_cpp=spelling.as_cute_cpp(best.layout),
        gluon=spelling.as_gluon(best.layout),
        pallas=pallas if model.name == "nvidia" else None,
        notes=[] if in_pallas else [_instead_in_pallas(tile, accesses, model)],
        accesses=reports,
        wavefronts_before=sum(report.weight * report.before.wavefronts for report in reports),
        wavefronts=best.wavefronts,
        lower_bound=best.lower_bound,
        bytes=-(-best.layout.size * tile.element_bits // 8),
        picture_before=_picture(pictures.bank_grid(before, model), str(spelling.as_cute(before))),
        picture=_picture(pictures.bank_grid(best.layout, model), notation),
    )
