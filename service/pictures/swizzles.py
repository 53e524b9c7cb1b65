"""The accesses of a swizzle request, laid over the banks. A server calls `draw` in a worker."""

from dataclasses import replace

import numpy as np

from ...encoders.errors import InputError
from ...encoders.pictures import Integers, Memory, Moves, images, linear_moves
from ...solver.layouts.access import Access, measure
from ...solver.layouts.banks import BankModel
from ...solver.layouts.expression import read_shared
from ...solver.layouts.shared import SharedLayout, plain
from ..algebra.answers import search
from ..algebra.schemas import SwizzleRequest
from .banks import placement
from .schemas import Overlay, Placement


def _side(layout: SharedLayout, access: Access, model: BankModel) -> Placement:
    bits, padded = layout.tile.element_bits, np.vectorize(layout.padded, [np.int64])

    def placed(elements: Integers) -> Integers:
        offsets = images(layout.offsets, elements)
        return (padded(offsets) if layout.kind == "padding" else offsets) * bits

    # A layout that breaks up the access's vector is drawn with a shorter one, as it is priced.
    cost = measure(access, layout, model) or measure(replace(access, vector=None), layout, model)
    assert cost is not None
    memory = Memory(model, bits, placed, placed)
    moves = Moves(linear_moves(access.layout, memory, cost.vector))
    return placement(memory, placed(np.arange(1 << layout.tile.bits)), moves, access.store)


def draw(request: SwizzleRequest) -> list[Overlay]:
    accesses, model, best = search(request)
    tile = best.layout.tile
    try:
        before = plain(tile) if request.before is None else read_shared(request.before, tile)
    except ValueError as error:
        raise InputError("bad_request", f"before: {error}") from None
    return [
        Overlay(
            shape=list(tile.shape),
            bits=tile.element_bits,
            model=model.name,
            before=_side(before, access, model),
            after=_side(best.layout, access, model),
        )
        for access in accesses
    ]
