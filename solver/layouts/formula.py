"""Every invertible linear map from elements to offsets, and what it costs, as a formula for Z3.

Only the offset bits that choose a place within one line of banks matter, so the unknowns are those
rows of the matrix (`f`), and the elements that it puts at the lowest offsets (`m`).

- An access has a vector of 2^v elements if each of the v lowest offset bits is the image of one
  of its register bases, and is set in the image of no other basis.
- Its phases take 2^c wavefronts each if, of the differences between the elements of one phase,
  2^c times as many stay in the bank as stay in the word.

Rows may come out dependent. Replacing those, to make the map invertible, only parts more lanes.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations, takewhile

from . import banks, gf2
from .access import Access, Price, ideal_cost
from .shared import SharedLayout, Tile


def _any(terms: Iterable[str]) -> str:
    return f"(or false {' '.join(terms)})"


def _all(terms: Iterable[str]) -> str:
    return f"(and true {' '.join(terms)})"


def _parity(terms: Sequence[str]) -> str:
    return f"(xor false {' '.join(terms)})"


def _bit(unknown: str, k: int) -> str:
    return f"{unknown}.{k}"


class Formula:
    """SMT-LIB text, which Z3 reads many times faster than its Python API builds terms. Each part
    is written when it is first needed."""

    def __init__(self, tile: Tile, accesses: Sequence[Access], model: banks.BankModel) -> None:
        self._tile, self._accesses, self._model, self._size = tile, accesses, model, tile.bits
        self._word = self._offset_bits(banks.WORD_BYTES)
        self._rows = self._offset_bits(model.most_banks * banks.WORD_BYTES)
        self._placed = self._offset_bits(banks.WIDTHS[-1])
        names = [f"f{i}" for i in range(self._rows)] + [f"m{j}" for j in range(self._placed)]
        unknowns = [_bit(name, k) for name in names for k in range(self._size)]
        self._lines = [f"(declare-const {unknown} Bool)" for unknown in unknowns]
        bits = " ".join(f"(ite {unknown} #b1 #b0)" for unknown in reversed(unknowns))
        equation = f"(= (concat #b0 {bits}) (_ bv0 {len(unknowns) + 1}))"
        self.answer = f"{' '.join(self._lines)} (assert {equation})"
        """An equation whose left side packs all the unknowns, to read a model with one call."""
        self._stated: set[str] = set()
        self._order_rows()
        self._options = [self._options_of(access) for access in accesses]
        self.prices = [list(options) for options in self._options]
        """For each access, the prices that it could have, ascending."""

    def flush(self) -> str:
        """What has been stated since the last call."""
        text, self._lines = "\n".join(self._lines), []
        return text

    def _offset_bits(self, size_bytes: int) -> int:
        return min(gf2.log2(max(size_bytes * 8 // self._tile.element_bits, 1)), self._size)

    def _width(self, vector: int) -> int:
        return max(vector * self._tile.element_bits // 8, 1)

    def _line(self, access: Access, vector: int) -> int:
        """The offset bits within one line of the banks that serve this access."""
        phases = self._model.phases(self._width(vector), access.store)
        return self._offset_bits(phases.banks * banks.WORD_BYTES)

    def _phase(self, access: Access, vector: int) -> tuple[int, ...]:
        bases = banks.phase_bases(access.lanes, self._width(vector), self._model, access.store)
        return gf2.echelon(bases)

    def _options_of(self, access: Access) -> dict[Price, list[tuple[int, int]]]:
        """By price, pairs of a vector's length and the log of the wavefronts of a phase."""
        options: dict[Price, list[tuple[int, int]]] = {}
        for vector in access.vectors(self._tile.element_bits):
            ideal = access.price(ideal_cost(access, vector, self._tile.element_bits, self._model))
            for ways in range(len(self._phase(access, vector)) + 1):
                price = Price(ideal.wavefronts << ways, ideal.instructions)
                options.setdefault(price, []).append((vector, ways))
        return dict(sorted(options.items()))

    def _named(self, name: str, meaning: Callable[[], str]) -> str:
        if name not in self._stated:
            self._stated.add(name)
            definition = f"(define-const {name} Bool {meaning()})"
            self._lines.append(definition)
        return name

    def _image(self, row: int, element: int) -> str:
        """One bit of an element's offset."""
        if not (rest := element & element - 1):
            return _bit(f"f{row}", element.bit_length() - 1) if element else "false"
        return self._named(
            f"f{row}_{element}",
            lambda: f"(xor {self._image(row, rest)} {self._image(row, element ^ rest)})",
        )

    def _is_at(self, element: int, offset: int) -> str:
        """For an offset within the first vector."""
        used = [j for j in range(self._placed) if offset >> j & 1]

        def bit(k: int) -> str:
            value = self._named(
                f"at{offset}.{k}", lambda: _parity([_bit(f"m{j}", k) for j in used])
            )
            return value if element >> k & 1 else f"(not {value})"

        return self._named(f"at{offset}_{element}", lambda: _all(map(bit, range(self._size))))

    def _picked(self, element: int, j: int) -> str:
        """The element is the one at offset 2^j."""

        def meaning() -> str:
            others = [self._image(i, element) for i in range(self._rows) if i != j]
            image = f"{self._image(j, element)} (not {_any(others)})"
            return f"(and {self._is_at(element, 1 << j)} {image})"

        return self._named(f"picked{j}_{element}", meaning)

    def _has_vector(self, a: int, vector: int) -> str:
        if vector == 1:
            return "true"
        access, j = self._accesses[a], gf2.log2(vector) - 1

        def meaning() -> str:
            terms = [self._has_vector(a, vector // 2)]
            terms += [_any([self._image(j, r) for r in access.registers])]
            terms += [f"(=> {self._image(j, r)} {self._picked(r, j)})" for r in access.registers]
            return _all(terms + [f"(not {self._image(j, t)})" for t in access.lanes + access.warps])

        return self._named(f"vector{a}_{vector}", meaning)

    def _word_is_placed(self) -> str:
        """The rows really send the elements `m` to the offsets within a word."""

        def entry(i: int, j: int) -> str:
            pairs = [(_bit(f"f{i}", k), _bit(f"m{j}", k)) for k in range(self._size)]
            product = _parity([f"(and {f} {m})" for f, m in pairs])
            return product if i == j else f"(not {product})"

        return self._named(
            "word", lambda: _all(entry(i, j) for i in range(self._rows) for j in range(self._word))
        )

    def _conflicts_at_most(self, access: Access, vector: int, ways: int) -> str:
        width, bases = self._width(vector), self._phase(access, vector)
        if ways == len(bases):
            return "true"
        rows = range(self._offset_bits(max(width, banks.WORD_BYTES)), self._line(access, vector))
        differences = gf2.elements(bases)[1:]

        def in_bank(element: int) -> str:
            name = f"bank{rows.start}_{rows.stop}_{element}"
            return self._named(name, lambda: f"(not {_any(self._image(i, element) for i in rows)})")

        def in_word(element: int) -> str:
            # A lane's offset is clear of the vector's own bits.
            return _any(self._is_at(element, at) for at in range(vector, 1 << self._word, vector))

        def at_most(bits: int) -> str:
            if not bits:
                return f"(not {_any(map(in_bank, differences))})"
            return f"((_ at-most {(1 << bits) - 1}) {' '.join(map(in_bank, differences))})"

        if vector >> self._word:
            return at_most(ways)
        words = " ".join(map(in_word, differences))
        sharing = [
            f"(and ((_ at-least {(1 << k) - 1}) {words}) {at_most(ways + k)})"
            for k in range(1, self._word - gf2.log2(vector) + 1)
        ]
        return f"(and {self._word_is_placed()} {_any([at_most(ways), *sharing])})"

    def _no_crowding(self, access: Access, vector: int, ways: int) -> str:
        """Implied by the rest, but a pigeonhole argument, which takes Z3 long to find: lanes that
        also differ in another access's threads can only be parted above that access's vector."""
        phase, terms = self._phase(access, vector), []
        for b, other in enumerate(self._accesses):
            threads = other.lanes + other.warps
            common = len(phase) + gf2.rank(threads) - gf2.rank(phase + threads)
            too_wide = 2 << self._line(access, vector) + ways >> common
            if common > ways and vector < too_wide <= other.vectors(self._tile.element_bits)[-1]:
                terms.append(f"(not {self._has_vector(b, too_wide)})")
        return _all(terms)

    def _order_rows(self) -> None:
        """The rows above any vector can be mixed freely, so their reduced echelon form will do."""
        fewest = min(phases.banks for phases in self._model.loads + self._model.stores)
        free = range(self._placed, self._offset_bits(fewest * banks.WORD_BYTES))
        for k in range(self._size):
            begun = {i: _any(_bit(f"f{i}", lower) for lower in range(k)) for i in free}
            for i in free:
                leads = f"(and {_bit(f'f{i}', k)} (not {begun[i]}))"
                alone = f"(not {_any(_bit(f'f{j}', k) for j in free if j != i)})"
                self._lines.append(
                    f"(assert (=> {leads} (and {alone} {begun.get(i - 1, 'true')})))"
                )

    def evident_cores(self) -> Iterator[list[tuple[int, int]]]:
        """Pairs of levels that clash on sight: the shorter of two vectors is the start of the
        longer, so both accesses must have its register bases."""
        for (a, first), (b, second) in combinations(enumerate(self._accesses), 2):
            longest = 1 << len(set(first.registers) & set(second.registers))
            core = [(x, self._levels_longer_than(x, longest) - 1) for x in (a, b)]
            if all(level >= 0 for _, level in core):
                yield core

    def _levels_longer_than(self, a: int, vector: int) -> int:
        longer = (min(options)[0] > vector for options in self._options[a].values())
        return sum(takewhile(bool, longer))

    def level(self, a: int, index: int) -> str:
        """A constant which, if true, holds access `a` to `prices[a][index]` or less."""
        name = f"level{a}_{index}"
        if name not in self._stated:
            self._stated.add(name)
            access, terms = self._accesses[a], [self.level(a, index - 1)] if index else []
            for vector, ways in self._options[a][self.prices[a][index]]:
                conflicts = self._conflicts_at_most(access, vector, ways)
                lemma = self._no_crowding(access, vector, ways)
                terms.append(_all([self._has_vector(a, vector), conflicts, lemma]))
            self._lines.append(f"(declare-const {name} Bool) (assert (=> {name} {_any(terms)}))")
        return name

    def layout(self, answer: int) -> SharedLayout:
        """Completes a model to an invertible map."""
        bits = range(self._size)
        count, mask = self._rows + self._placed, (1 << self._size) - 1
        values = [answer >> i * self._size & mask for i in range(count)]
        rows, lowest = values[: self._rows], values[self._rows :]
        placed = {j: m for j, m in enumerate(lowest) if _times(rows, m) == 1 << j}

        def clear_of_placed(row: int) -> int:
            for j, element in placed.items():
                row ^= rows[j] * _times([row], element)
            return row

        span, spare = gf2.Span(rows[j] for j in placed), (clear_of_placed(1 << k) for k in bits)
        rows += [0] * (self._size - self._rows)
        for i in [i for i in bits if i not in placed and not span.add(rows[i])]:
            rows[i] = next(row for row in spare if span.add(row))
        return SharedLayout(self._tile, tuple(gf2.transpose(rows, self._size)))


def _times(rows: Sequence[int], element: int) -> int:
    return sum((row & element).bit_count() % 2 << i for i, row in enumerate(rows))
