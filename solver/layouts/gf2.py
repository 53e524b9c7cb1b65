"""Linear algebra over GF(2). A vector is an int, and a matrix is the sequence of its columns."""

from collections.abc import Iterable, Sequence


def log2(size: int, what: str = "a size") -> int:
    if size < 1 or size & (size - 1):
        raise ValueError(f"{what} must be a power of two, not {size}")
    return size.bit_length() - 1


def apply(columns: Sequence[int], vector: int) -> int:
    """The XOR of the columns that the bits of `vector` select."""
    image = 0
    while vector:
        lowest = vector & -vector
        image ^= columns[lowest.bit_length() - 1]
        vector ^= lowest
    return image


def elements(columns: Iterable[int]) -> list[int]:
    """`apply(columns, i)` for every i, in order."""
    images = [0]
    for column in columns:
        images += [image ^ column for image in images]
    return images


def rank(vectors: Iterable[int]) -> int:
    pivots: dict[int, int] = {}
    for vector in vectors:
        while pivot := pivots.get(vector.bit_length()):
            vector ^= pivot
        if vector:
            pivots[vector.bit_length()] = vector
    return len(pivots)


class Span:
    """The span of some columns, which remembers how each of its vectors is made of them."""

    __slots__ = ("_count", "_pivots", "kernel")

    def __init__(self, columns: Iterable[int] = ()) -> None:
        self._pivots: dict[int, tuple[int, int]] = {}
        self._count = 0
        self.kernel: list[int] = []
        """A basis of the selections of columns that XOR to zero."""
        for column in columns:
            self.add(column)

    def _reduce(self, vector: int) -> tuple[int, int]:
        selection = 0
        while pivot := self._pivots.get(vector.bit_length()):
            vector ^= pivot[0]
            selection ^= pivot[1]
        return vector, selection

    def add(self, column: int) -> bool:
        """Appends a column, and says whether the span grew."""
        rest, selection = self._reduce(column)
        selection |= 1 << self._count
        self._count += 1
        if rest:
            self._pivots[rest.bit_length()] = rest, selection
        else:
            self.kernel.append(selection)
        return bool(rest)

    def solve(self, vector: int) -> int:
        """A selection of columns that XOR to `vector`. It prefers the earlier columns."""
        rest, selection = self._reduce(vector)
        if rest:
            raise ValueError(f"{vector} is not in the span")
        return selection

    def __contains__(self, vector: int) -> bool:
        return not self._reduce(vector)[0]

    @property
    def rank(self) -> int:
        return len(self._pivots)


def echelon(vectors: Iterable[int]) -> tuple[int, ...]:
    """The reduced basis of a span, ascending: equal spans have equal ones."""
    basis: list[int] = []
    for vector in vectors:
        for known in basis:
            vector = min(vector, vector ^ known)
        if vector:
            basis = [min(known, known ^ vector) for known in basis] + [vector]
    return tuple(sorted(basis))


def transpose(vectors: Sequence[int], bits: int) -> list[int]:
    """A matrix's rows from its columns, or its columns from its rows."""
    result = [0] * bits
    for position, vector in enumerate(vectors):
        while vector:
            result[vector.bit_length() - 1] |= 1 << position
            vector ^= 1 << vector.bit_length() - 1
    return result
