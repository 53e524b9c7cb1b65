"""The layouts that the hardware's instructions define."""

from ...solver.layouts.tiling import Dim
from .layouts import NAMES, THREADS, WARP, Shape, Tiled, Tmem, assemble, without_axis


def _fragment(rows: int, columns: int, vector: int) -> Tiled:
    """Each warp has a band of rows, in 8-row blocks whose rows four lanes share."""
    return Tiled(
        ((rows, columns), (rows // 4, columns), (8, columns), (vector,)), (-7,), (-3, -2), -1
    )


def _transposed(rows: int) -> Tiled:
    return Tiled(((rows, 8), (rows // 4, 8), (8, 8), (2, 2), (2, 1)), (-10,), (-6, -3, -5), -2)


def tmem_native(vector: int) -> Tiled:
    """A row a thread, as tensor memory has it."""
    return Tiled(((THREADS, vector), (WARP, vector)), (-4,), (-2,), -1)


WGMMA = _fragment(64, 8, 2)
WGMMA_8BIT = _fragment(64, 16, 4)
WGMMA_UPCAST_2X = Tiled(((64, 16), (16, 16), (8, 16), (8,), (4,)), (-8,), (-4, -2, -3), -1)
WGMMA_UPCAST_4X = _fragment(64, 32, 8)
WGMMA_ACC_32BIT = Tiled((*WGMMA.tiles, (1,)), (-8,), (-4, -3), -1)
WGMMA_TRANSPOSED = _transposed(64)
TCGEN05 = _fragment(128, 8, 2)
TCGEN05_TRANSPOSED = _transposed(128)
TMEM_NATIVE = tmem_native(2)
TMA_INDICES = Tiled(((16,), (4,)), (-2,), (32,), -1)
TMA_INDICES_4 = Tiled(((4,),), (4,), (32,), -1)
EVERYWHERE = Tiled(((1,),), (4,), (32,), -1)
"""Every thread holds every element, which fits any shape."""

SCALES = Tmem(Tiled(((128, 4), (32, 1)), (4,), (-2,), -3))
B_SCALES_M64_COLLECTIVE = Tmem(Tiled(((256, 4), (128, 4), (32, 4)), (2, -6), (-2,), -1))
SPARSE_METADATA = Tmem(Tiled(((128, 16), (32, 1), (16, 1), (8, 1)), (-8,), (-2, -4, -6), -7))
TMEM_NAMES = {
    SCALES: "SCALES_LAYOUT",
    B_SCALES_M64_COLLECTIVE: "SCALES_M64_COLLECTIVE_LAYOUT",
    SPARSE_METADATA: "SPARSE_METADATA_LAYOUT",
}
"""The members of Pallas's TMEMLayout that take no arguments."""


def mma_layouts(bits: int, row_warps: int) -> tuple[Tiled, Tiled, Tiled]:
    """The accumulator, left and right operand of `mma.sync`, with the warps in `row_warps` rows."""
    column_warps, packed = 4 // row_warps, 32 // bits
    m, n, k = 16 * row_warps, 8 * column_warps, 8 * packed
    band, column = Dim(-2, 16, row_warps), Dim(-1, 8, column_warps)
    accumulator = assemble(
        [(m, n), (16, 8), (8, 8), (2,)],
        [band, column],
        [Dim(-2, 1, 8), Dim(-1, 2, 4)],
        Dim(-1, 1, 2),
    )
    left = assemble(
        [(m, k), (16, k // 2), (8, k // 2), (packed,)],
        [band, column_warps],
        [Dim(-2, 1, 8), Dim(-1, packed, 4)],
        Dim(-1, 1, packed),
    )
    right = assemble(
        [(k, n), (k // 2, 8), (packed, 1)],
        [row_warps, column],
        [Dim(-1, 1, 8), Dim(-2, packed, 4)],
        Dim(-2, 1, packed),
    )
    return accumulator, left, right


def m64_collective(columns: int) -> Tiled:
    """The registers that a two-block MMA with 64 rows a block is read into."""
    return Tiled(((64, columns), (32, columns // 2), (8, 8), (2,)), (-6, -7), (-3, -2), -1)


def tmem_default(packing: int) -> Tmem:
    return Tmem(tmem_native(packing))


def tmem_half_lane(columns: int, packing: int) -> Tmem:
    return Tmem(Tiled(((64, columns), (16, columns // 2), (packing,)), (-5,), (-4, -3), -1))


def tmem_m64_collective(columns: int, packing: int) -> Tmem:
    return Tmem(Tiled(((64, columns), (32, columns // 2), (packing,)), (-4, -5), (-3,), -1))


def tmem_for_mma(shape: Shape, collective: bool, packing: int) -> Tmem | None:
    rows, columns = shape
    if rows == 128:
        return tmem_default(packing)
    if rows != 64 or columns % 16:
        return None
    return (tmem_m64_collective if collective else tmem_half_lane)(columns, packing)


_MATRICES = {
    WGMMA: "WGMMA",
    WGMMA_TRANSPOSED: "WGMMA_TRANSPOSED",
    WGMMA_8BIT: "WGMMA_8BIT",
    WGMMA_UPCAST_2X: "WGMMA_UPCAST_2X",
    WGMMA_UPCAST_4X: "WGMMA_UPCAST_4X",
    WGMMA_ACC_32BIT: "WGMMA_ACC_32BIT",
    TCGEN05: "TCGEN05",
    TCGEN05_TRANSPOSED: "TCGEN05_TRANSPOSED",
    TMEM_NATIVE: "TCGEN05_TMEM_NATIVE",
}
NAMES.update(_MATRICES | {TMA_INDICES: "TMA_INDICES", TMA_INDICES_4: "TMA_INDICES_4"})
for _layout, _name in _MATRICES.items():
    for _axis in (0, 1):
        NAMES.setdefault(without_axis(_layout, _axis - 2), f"{_name}.reduce({_axis})")
