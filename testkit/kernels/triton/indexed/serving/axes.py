"""The two axes of an operand: the one that a loop walks along, and the side that stays."""

from contextlib import contextmanager
from typing import NamedTuple

from ..draft import BLOCKS


class Side(NamedTuple):
    """The rows or the columns that a block works on."""

    index: str
    size: int
    extent: int
    """No index reaches it."""
    mask: str | None = None


def whole_side(sketch, size):
    """A head's width, which may be padded to a power of two."""
    index = sketch.define("d", f"tl.arange(0, {size})")
    if sketch.chance(0.75):
        return Side(index, size, size)
    used = size - (sketch.pick(1, 3, 4, 8) if size == 16 or sketch.oddly(0.5) else 16)
    return Side(index, size, size, f"({index} < {sketch.number('width', used, 0.3)})")


def tiled_side(sketch, size, tile, tiles):
    """Of the `tile`th of `tiles`: as results are written, and as operands are read."""
    extent = size * tiles
    index = sketch.define("i", f"{tile} * {size} + tl.arange(0, {size})")
    short = sketch.random.randrange(size // 2) if sketch.oddly(0.6) else 16 * sketch.pick(0, 0, 1)
    used = extent - short % size
    bound = sketch.number("size", used, 0.8)
    mask = f"({index} < {bound})" if used < extent or sketch.chance(0.5) else None
    written = read = Side(index, size, extent, mask)
    way = sketch.weighted({"as written": 5, "wrapped": 3, "gathered": 2})
    if way == "wrapped":
        read = Side(sketch.define("i", f"{index} % {bound}"), size, extent)
    elif way == "gathered":
        copies = sketch.pick(1, 2, 8)
        table = sketch.array("i32", extent, 0, copies * extent - 1)
        tokens = sketch.define("tokens", f"tl.load({table} + {index})")
        valid = f"({tokens} < {sketch.number('valid', copies * used)})"
        read = Side(f"({tokens} // {copies})", size, extent, valid)
    if sketch.chance(0.2):
        read = read._replace(index=sketch.define("i", f"tl.cast({read.index}, tl.int64)"))
    return written, read


class Loop:
    """Along K, or along tokens, by `size` at a time. With a `part`, the blocks share the length."""

    def __init__(self, sketch, size, part=None):
        self._sketch, self.size, self._ahead, self._last = sketch, size, [], []
        self.trips, parts = sketch.pick(1, 2, 3, 3, 4, 4, 5), BLOCKS if part else 1
        self.extent = self.trips * size * parts
        short = sketch.random.randrange(size) if sketch.oddly(0.6) else 16 * sketch.pick(0, 0, 1)
        length = self.extent - short % size
        self.is_ragged = length < self.extent
        self.k = sketch.define("k", f"tl.arange(0, {size})")
        self.first, self.end, self.step = "0", sketch.number("length", length, 0.8), size
        if part and sketch.chance(0.5):
            self.first, self.step = sketch.define("first", f"{part} * {size}"), size * parts
        elif part:
            # A share of the length need not be a whole number of steps, or even of bytes.
            share = -(-length // parts) if sketch.oddly(0.5) else self.trips * size
            self.is_ragged |= share % size > 0
            share = sketch.number("share", share)
            self.first = sketch.define("first", f"{part} * {share}")
            self.end = sketch.define("end", f"tl.minimum({self.first} + {share}, {self.end})")
        self.extent += size * self.is_ragged
        self.start = sketch.name("start")
        self.index = f"({self.start} + {self.k})"

    def ahead(self, meaning, text):
        """The name of a value that is computed before the loop."""
        self._ahead.append(f"{(name := self._sketch.name(meaning))} = {text}")
        return name

    def carried(self, meaning, initial, step):
        self._last.append(f"{(name := self.ahead(meaning, initial))} += {step}")
        return name

    def mask(self):
        left = f"({self.k} < {self.end} - {self.start})"
        return self._sketch.pick(left, f"({self.index} < {self.end})")

    @contextmanager
    def body(self):
        sketch, start = self._sketch, self.start
        form = sketch.weighted({"starts": 4, "trips": 4, "staged": 1, "while": 2})
        bounds, trip = f"{self.first}, {self.end}, {self.step}", sketch.name("trip")
        header = {
            "starts": f"for {start} in range({bounds}):",
            "trips": f"for {trip} in range(tl.cdiv({self.end} - {self.first}, {self.step})):",
            "staged": f"for {start} in tl.range({bounds}, num_stages={sketch.pick(1, 2, 3)}):",
            "while": f"while {start} < {self.end}:",
        }[form]
        with sketch.region(header, self._ahead):
            if form == "trips":
                sketch.lines.append(f"{start} = {self.first} + {trip} * {self.step}")
            yield
            sketch.lines += self._last
            if form == "while":
                self._ahead.append(f"{start} = {self.first}")
                sketch.lines.append(f"{start} += {self.step}")
