"""CuTe's layouts and their algebra, under the names that pycute uses.

Every result is right for any extents and strides. Where no layout can be, a ValueError says why.

>>> print(composition(Layout((10, 2), (16, 4)), Layout((3, 4), (1, 5))))
(3,(2,2)):(16,(80,4))
"""

from .algebra import coalesce, complement, composition, filter, left_inverse, right_inverse
from .layout import (
    ComposedLayout,
    Layout,
    Swizzle,
    cosize,
    depth,
    is_layout,
    make_layout,
    rank,
    size,
    slice_and_offset,
)
from .notation import parse
from .tiling import (
    blocked_product,
    logical_divide,
    logical_product,
    raked_product,
    tiled_divide,
    tiled_product,
    zipped_divide,
    zipped_product,
)
from .tuples import crd2idx, flatten, idx2crd, prefix_product, product

__all__ = [
    "ComposedLayout",
    "Layout",
    "Swizzle",
    "blocked_product",
    "coalesce",
    "complement",
    "composition",
    "cosize",
    "crd2idx",
    "depth",
    "filter",
    "flatten",
    "idx2crd",
    "is_layout",
    "left_inverse",
    "logical_divide",
    "logical_product",
    "make_layout",
    "parse",
    "prefix_product",
    "product",
    "raked_product",
    "rank",
    "right_inverse",
    "size",
    "slice_and_offset",
    "tiled_divide",
    "tiled_product",
    "zipped_divide",
    "zipped_product",
]
