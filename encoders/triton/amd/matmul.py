"""Which layouts make a matrix multiplication right on AMD's matrix cores, and which are good.

Triton passes registers to an instruction by number, and checks little about what they hold. A
product is right if both operands walk K in the same order and each instruction gets its own part
of it. Scales make that stricter: the hardware fixes which values each scale applies to.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from math import prod

from .chips import SCALED, Chip, InstructionShape
from .layouts import COLUMNS, ROWS, Accumulator, Mfma, Shape, Wmma, by, operand_axes

FORMATS = ("e2m1", "e4m3", "e5m2")
SCALE_BLOCK = 32
"""Values along K that share a scale."""
SCALED_K_WIDTH = 16
"""The scaled instructions hand each lane runs of 16 bytes."""

_WIDEST_READ_BITS = 128
_K_WIDTHS = (1, 2, 4, 8, 16, 32, 64)
# What Triton's verifier admits, by WMMA version.
_WMMA_K_WIDTHS = {1: (8, 16), 2: (4, 8, 16), 3: _K_WIDTHS}
_COUNTED_WMMA_K_WIDTHS = _WMMA_K_WIDTHS | {3: (2, 8, 16)}


@dataclass(frozen=True, slots=True)
class Matmul:
    """One dot, without its layouts."""

    chip: Chip
    shape: Shape
    """The accumulator's."""
    k: int
    """In values, which for e2m1 is twice the bytes."""
    types: tuple[str, str]
    """Of A and B: MLIR's element types, or FORMATS."""
    accumulator: str
    bits: int
    """Of an element of either operand's tensor."""
    scale_block: int | None = None
    """How many values share a scale, unless all of them do."""
    from_zero: bool = False
    """Whether the accumulator starts as a constant zero."""
    doubled: bool = False
    """Whether Triton lowers it as if k_width were twice what it is, as 3.6 does for tf32."""
    early_wmma: bool = False
    """Whether it is for a release that lacks `completes_wmma`."""

    @property
    def is_scaled(self) -> bool:
        return self.types[0] in FORMATS

    def is_packed(self, index: int) -> bool:
        return self.types[index] == "e2m1"

    def operand_shape(self, index: int) -> Shape:
        shape = list(self.shape)
        shape[operand_axes(index)[0]] = self.k // 2 if self.is_packed(index) else self.k
        return tuple(shape)

    def scale_shape(self, index: int) -> Shape:
        rows = self.shape[operand_axes(index)[1]]
        return (*self.shape[:-2], rows, self.k // (self.scale_block or SCALE_BLOCK))

    def instructions(self) -> list[InstructionShape]:
        a, b = (SCALED, SCALED) if self.is_scaled else self.types
        shapes = self.chip.shapes(a, b, self.accumulator)
        if self.scale_block and self.k < self.scale_block:
            return []
        if self.chip.core == "WMMA":
            # Triton pads a short K with zeros. Only two e2m1 operands can fill 32 rows.
            return [s for s in shapes if s[0] == 16 or self.types == ("e2m1", "e2m1")]
        return [shape for shape in shapes if shape[2] <= self.k]

    def lack(self) -> str:
        """What to say when no instruction fits."""
        kind, (a, b) = "scaled matrix" if self.is_scaled else "matrix", self.types
        return (
            f"{self.chip.name} has no {kind} instruction for {a} times {b} into "
            f"{by(self.shape)} {self.accumulator}, with K = {self.k}"
        )


def suits_chip(layout: Accumulator, chip: Chip) -> bool:
    return (layout.core, layout.version) == (chip.core, chip.version)


def has_instruction(layout: Accumulator, matmul: Matmul) -> bool:
    if layout.instruction not in matmul.instructions():
        return False
    m, n, _ = layout.instruction
    if isinstance(layout, Wmma):
        if m == 32 and (layout.counted or matmul.early_wmma):
            return False
        return not layout.counted or (layout.version, matmul.types[0]) != (3, "i8")
    # Only the first operand's blocks can be broadcast, so the short side must come first.
    if m != n and layout.transposed != (m > n):
        return False
    return layout.element_bits == (64 if matmul.accumulator == "f64" else 32)


def parent(accumulator: Accumulator, index: int, matmul: Matmul) -> Accumulator:
    """Of operand `index`."""
    if isinstance(accumulator, Wmma) and matmul.is_packed(index):
        return accumulator.packed()
    return accumulator


@lru_cache(1 << 10)
def k_widths(accumulator: Accumulator, matmul: Matmul) -> tuple[int, ...]:
    """Each that gives the right product when both operands have it, the best first."""
    packing = 2 if matmul.is_packed(0) else 1
    k, depth = matmul.k // packing, accumulator.instruction[2] // packing
    if matmul.scale_block or matmul.is_packed(0) != matmul.is_packed(1):
        return _scaled_k_widths(accumulator, matmul)
    if isinstance(accumulator, Mfma):
        legal = _mfma_k_widths(accumulator, k, depth, matmul.doubled)
    else:
        legal = _wmma_k_widths(accumulator, k, depth, matmul.early_wmma)
    # One read of LDS should fill as much as it can. RDNA3's order is the same under either width.
    best = 16 if accumulator.version == 1 else _WIDEST_READ_BITS // matmul.bits
    legal.sort(key=lambda width: (width > best, abs(width - best)))
    # Past K, MFMA's lanes hold copies. Triton then divides the sum, accumulator and all.
    m, n, _ = accumulator.instruction
    if matmul.from_zero and accumulator.core == "MFMA" and m == n and not matmul.doubled:
        legal += [width for width in _K_WIDTHS if width not in legal]
    return tuple(legal)


def _scaled_k_widths(layout: Accumulator, matmul: Matmul) -> tuple[int, ...]:
    # With one run for the two halves of a wave, early releases give both the same values.
    fewest = min(matmul.operand_shape(0)[COLUMNS], matmul.operand_shape(1)[ROWS])
    early = isinstance(layout, Wmma) and (layout.counted or matmul.early_wmma)
    if early and fewest < 2 * SCALED_K_WIDTH:
        return ()
    # Shorter runs only reorder the values of one run from each lane: harmless under one scale.
    groups = 2 if isinstance(layout, Wmma) else layout.lanes // layout.instruction[0]
    if "e2m1" in matmul.types or groups * SCALED_K_WIDTH != matmul.scale_block:
        return (SCALED_K_WIDTH,)
    admitted = _admitted(layout) if isinstance(layout, Wmma) else _K_WIDTHS
    return tuple(width for width in reversed(admitted) if width <= SCALED_K_WIDTH)


def _mfma_k_widths(layout: Mfma, k: int, depth: int, doubled: bool) -> list[int]:
    m, n, _ = layout.instruction
    groups = layout.lanes // min(m, n)
    if m != n:
        return [depth // groups]
    return [width for width in _K_WIDTHS if width * groups * (2 if doubled else 1) <= k]


def _admitted(layout: Wmma) -> tuple[int, ...]:
    return (_COUNTED_WMMA_K_WIDTHS if layout.counted else _WMMA_K_WIDTHS)[layout.version]


def _wmma_k_widths(layout: Wmma, k: int, depth: int, early: bool) -> list[int]:
    admitted = _admitted(layout)
    if layout.version == 1:
        if not layout.tile_bases and k >= depth:
            return list(admitted)
        # Triton puts a warp's further tiles in the middle of K's registers.
        return [] if layout.counted and k > depth else [16]
    # Two halves of the wave share K. From 3.7, Triton looks for each instruction's part in the
    # lower one. Before 3.8, it gives both the same values if K is one run.
    shared = k if layout.counted else min(k, depth) if early else depth
    return [width for width in admitted if 2 * width <= shared]


def _grids(warps: int, rank: int) -> Iterator[Shape]:
    counts = [1 << bit for bit in range(warps.bit_length())]
    return (grid for grid in product(reversed(counts), repeat=rank) if prod(grid) == warps)


def warp_tile(layout: Accumulator, matmul: Matmul) -> Shape:
    """The part of the result that one warp computes, counting what it repeats or pads."""
    m, n, _ = layout.instruction
    if isinstance(layout, Wmma) and layout.transposed:
        m, n = n, m
    least = (*[1] * (layout.rank - 2), m * layout.tiles[ROWS], n * layout.tiles[COLUMNS])
    shares = zip(matmul.shape, layout.warps, least, strict=True)
    return tuple(max(size // warps, floor) for size, warps, floor in shares)


def multiply_adds(layout: Accumulator, matmul: Matmul) -> int:
    """Of one warp. Those of the 4x64 instructions count double: they only pay on thin tiles."""
    m, n, depth = layout.instruction
    return prod(warp_tile(layout, matmul)) * max(matmul.k, depth) * (2 if min(m, n) == 4 else 1)


def _effort(layout: Accumulator, matmul: Matmul) -> tuple[int, ...]:
    """Idle matrix units cost most, then the operands that a warp reads, then more instructions."""
    *batch, rows, columns = warp_tile(layout, matmul)
    a, b = (1 if matmul.is_packed(index) else 2 for index in (0, 1))
    reads, (m, n, k) = prod(batch) * (rows * a + columns * b), layout.instruction
    return multiply_adds(layout, matmul), reads, -min(m, n), -m * n * k


@lru_cache(1 << 8)
def accumulators(matmul: Matmul, warps: int, counted: bool) -> tuple[Accumulator, ...]:
    """Every right one with one tile a warp, the best first. `counted` is Triton 3.6's WMMA.

    Among equals the transposed one comes first: a lane then holds a run of a row, to store at once.
    """
    chip, found = matmul.chip, list[Accumulator]()
    bits = 64 if matmul.accumulator == "f64" else 32
    for instruction, grid, transposed in product(
        matmul.instructions(), _grids(warps, len(matmul.shape)), (True, False)
    ):
        if chip.core == "MFMA":
            found.append(Mfma(chip.version, instruction, transposed, grid, element_bits=bits))
        elif not counted or min(matmul.shape[ROWS:]) >= 16:
            found.append(Wmma.of_grid(chip.version, instruction, transposed, grid, counted=counted))
    right = [one for one in found if has_instruction(one, matmul) and k_widths(one, matmul)]
    return tuple(sorted(right, key=lambda one: _effort(one, matmul)))
