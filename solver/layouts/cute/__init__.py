"""CuTe's layouts and their algebra, under the names that pycute uses.

Every result is right for any extents and strides. Where no layout can be, a ValueError says why.

>>> print(composition(Layout((10, 2), (16, 4)), Layout((3, 4), (1, 5))))
(3,(2,2)):(16,(80,4))
"""

from .algebra import (
    coalesce,
    complement,
    composition,
    filter,
    left_inverse,
    right_inverse,
)
from .basis import ArithTuple, E, ScaledBasis
from .layout import (
    ComposedLayout,
    Layout,
    Swizzle,
    cosize,
    depth,
    gives_coordinates,
    is_layout,
    make_identity_layout,
    make_identity_tensor,
    make_layout,
    rank,
    size,
    slice_and_offset,
)
from .modes import append, get, group, make_ordered_layout, prepend, select, take
from .notation import parse
from .recast import downcast, recast_layout, upcast
from .tiling import (
    blocked_product,
    flat_divide,
    flat_product,
    local_partition,
    local_tile,
    logical_divide,
    logical_product,
    make_layout_tv,
    raked_product,
    tile_to_shape,
    tiled_divide,
    tiled_product,
    zipped_divide,
    zipped_product,
)
from .tuples import ceil_div, crd2idx, flatten, idx2crd, prefix_product, product

__all__ = [
    "ArithTuple",
    "ComposedLayout",
    "E",
    "Layout",
    "ScaledBasis",
    "Swizzle",
    "append",
    "blocked_product",
    "ceil_div",
    "coalesce",
    "complement",
    "composition",
    "cosize",
    "crd2idx",
    "depth",
    "downcast",
    "filter",
    "flat_divide",
    "flat_product",
    "flatten",
    "get",
    "gives_coordinates",
    "group",
    "idx2crd",
    "is_layout",
    "left_inverse",
    "local_partition",
    "local_tile",
    "logical_divide",
    "logical_product",
    "make_identity_layout",
    "make_identity_tensor",
    "make_layout",
    "make_layout_tv",
    "make_ordered_layout",
    "parse",
    "prefix_product",
    "prepend",
    "product",
    "raked_product",
    "rank",
    "recast_layout",
    "right_inverse",
    "select",
    "size",
    "slice_and_offset",
    "take",
    "tile_to_shape",
    "tiled_divide",
    "tiled_product",
    "upcast",
    "zipped_divide",
    "zipped_product",
]
