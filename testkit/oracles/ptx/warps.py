"""What threads do together: shuffles, ldmatrix and stmatrix, and the tensor cores."""

import numpy as np

from ..hopper import WARP, described, fragment, matrix_halves
from .machine import runs
from .values import decoded, encoded, joined, split, width

_GROUP = 4 * WARP
_REDUCTIONS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


@runs("shfl")
def shuffle(block, statement):
    _, [value], [other], [limits], _ = statement.operands
    other, limits = block.numbers(other, "s32") & 31, block.numbers(limits, "s32")
    lane, segment, mode = block.threads % WARP, limits >> 8 & 31, statement.words[2]
    bound = lane & segment | limits & 31 & ~segment
    moves = {"up": lane - other, "down": lane + other, "bfly": lane ^ other}
    source = moves.get(mode, lane & segment | other & ~segment)
    valid = source >= bound if mode == "up" else source <= bound
    sources = block.threads - lane + np.where(valid, source, lane)
    return [block.bits(value)[sources], valid.astype(np.uint64)]


def _members(block, mask):
    """For each thread, which lanes take part."""
    return block.numbers(mask, "s64")[:, None] >> np.arange(WARP) & 1 == 1


def _lanes(block, numbers):
    return numbers.reshape(-1, WARP)[block.threads // WARP]


@runs("redux")
def reduce_lanes(block, statement):
    [kind], (_, [value], [mask]) = statement.types, statement.operands
    rows = zip(_lanes(block, block.numbers(value, kind)), _members(block, mask), strict=True)
    combine = _REDUCTIONS[statement.words[2]].reduce
    return [encoded(np.array([combine(row[members]) for row, members in rows]), kind)]


@runs("vote")
def ballot(block, statement):
    _, [vote], [mask] = statement.operands
    votes = _lanes(block, block.numbers(vote, "pred")) * _members(block, mask)
    return [votes @ (1 << np.arange(WARP, dtype=np.uint64))]


def _halves(block, statement, place, matrix):
    """Eight lanes name a matrix's rows."""
    if "m8n8" not in statement.words:
        raise NotImplementedError(".".join(statement.words))
    rows = _lanes(block, block.address(place, shared=True))[:, 8 * matrix : 8 * matrix + 8]
    return matrix_halves(rows, "trans" in statement.words)


@runs("ldmatrix")
def load_matrices(block, statement):
    (registers, place), found = statement.operands, []
    for matrix in range(len(registers)):
        places = _halves(block, statement, place, matrix)
        halves = [block.memory.load(at, 2, block.threads, statement.line) for at in places]
        found.append(np.hstack(halves).view(np.uint32)[:, 0].astype(np.uint64))
    return found


@runs("stmatrix")
def store_matrices(block, statement):
    place, registers = statement.operands
    for matrix, name in enumerate(registers):
        halves = np.hsplit(block.bits(name).astype(np.uint32)[:, None].view(np.uint8), 2)
        for at, half in zip(_halves(block, statement, place, matrix), halves, strict=True):
            block.memory.store(at, half, block.threads, statement.line)


def _run(kind):
    """The elements of a register."""
    return max(4 // width(kind), 1)


def _elements(block, names, kind):
    """A row for each thread."""
    parts = [part for name in names for part in split(block.bits(name), _run(kind), width(kind))]
    return decoded(np.stack(parts, 1), kind).astype(np.float64)


def _left(block, names, kind):
    """16 rows for each warp."""
    held, threads = _elements(block, names, kind), len(block.threads)
    matrix = np.empty((threads // 2, 2 * held.shape[1]))
    matrix[fragment(threads, held.shape[1], _run(kind))] = held
    return matrix


def _accumulated(before, product, kind):
    """`product` has 16 rows for each warp."""
    total = before + product.reshape(len(before) // 2, -1)[fragment(*before.shape)]
    bits, run = list(encoded(total, kind).T), _run(kind)
    return [joined(bits[n : n + run], width(kind)) for n in range(0, len(bits), run)]


@runs("mma")
def multiply_in_warps(block, statement):
    (kind, of_a, of_b, _), (_, a, b, c) = statement.types, statement.operands
    if not statement.words[3].startswith("m16n8"):
        raise NotImplementedError(".".join(statement.words))
    warps, run = len(block.threads) // WARP, _run(of_b)
    # Four neighbouring lanes hold a column, a register's elements at a time.
    right = _elements(block, b, of_b).reshape(warps, 8, 4, -1, run).transpose(0, 3, 2, 4, 1)
    product = _left(block, a, of_a).reshape(warps, 16, -1) @ right.reshape(warps, -1, 8)
    return _accumulated(_elements(block, c, kind), product, kind)


def _in_shared(block, statement, name, rows, kind, transposed):
    """A matrix for each warpgroup."""
    size, matrices = width(kind), []
    for first in range(0, len(block.threads), _GROUP):
        places = described(int(block.bits(name)[first]), rows, size, transposed).ravel()
        data = block.memory.load(places, size, np.full(len(places), first), statement.line)
        matrices.append(decoded(data.view(f"u{size}").astype(np.uint64), kind).reshape(rows, -1))
    return np.array(matrices, np.float64)


@runs("wgmma")
def multiply_in_groups(block, statement):
    if "mma_async" not in statement.words:
        return None
    (kind, of_a, of_b), (c, a, [b], [adds], *flags) = statement.types, statement.operands
    flip_a, flip_b = [False, False, *(flag == ["1"] for flag in flags[2:])][-2:]
    before = _elements(block, c, kind)
    right = _in_shared(block, statement, b, 2 * before.shape[1], of_b, flip_b)
    if len(a) == 1:
        left = _in_shared(block, statement, a[0], 64, of_a, flip_a)
    else:
        left = _left(block, a, of_a).reshape(len(right), 64, -1)
    before = np.where(block.numbers(adds, "pred")[:, None], before, 0)
    return _accumulated(before, left @ right.mT, kind)
