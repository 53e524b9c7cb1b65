"""The accesses of a swizzle request, laid over the banks. A server calls `draw` in a worker."""

import numpy as np

from ...encoders.pictures import Integers, Memory, Moves, images, linear_moves
from ...solver.layouts.access import Access
from ...solver.layouts.banks import BankModel
from ...solver.layouts.shared import SharedLayout
from ..algebra.answers import adapted_to, layout_before, search
from ..algebra.schemas import SwizzleRequest
from .banks import placement
from .schemas import Overlay, Placement


def _side(layout: SharedLayout, access: Access, model: BankModel) -> Placement:
    bits, padded = layout.tile.element_bits, np.vectorize(layout.padded, [np.int64])

    def placed(elements: Integers) -> Integers:
        offsets = images(layout.offsets, elements)
        return (padded(offsets) if layout.kind == "padding" else offsets) * bits

    access, cost = adapted_to(access, layout, model)
    memory = Memory(model, bits, placed, placed)
    moves = Moves(linear_moves(access.layout, memory, cost.vector))
    return placement(memory, placed(np.arange(1 << layout.tile.bits)), moves, access.store)


def draw(request: SwizzleRequest) -> list[Overlay]:
    accesses, model, best = search(request)
    tile = best.layout.tile
    before = layout_before(request, tile)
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
