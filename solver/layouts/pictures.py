"""A layout as a grid of labelled cells, and a grid as text or SVG."""

from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from math import prod

from . import banks, gf2
from .cute.layout import AnyLayout
from .linear import LANE, REGISTER, LinearLayout
from .shared import SharedLayout

MAX_ROWS = MAX_COLUMNS = 64
PALETTE = ("#a6cee3", "#b2df8a", "#fdbf6f", "#fb9a99", "#cab2d6", "#ffff99", "#8dd3c7", "#d9d9d9")
_CHARACTER, _CELL_HEIGHT, _MARGIN = 7, 20, 8


@dataclass(frozen=True, slots=True)
class Grid:
    """At most the top left corner of `rows` by `columns`."""

    title: str
    rows: int
    columns: int
    labels: list[list[str]]
    colours: list[list[int]]
    """Indices into PALETTE."""

    @property
    def caption(self) -> str:
        shown = len(self.labels), len(self.labels[0])
        if shown == (self.rows, self.columns):
            return self.title
        return f"{self.title}; the first {shown[0]}x{shown[1]} of {self.rows}x{self.columns}"


def _grid(title: str, rows: int, columns: int, cell: Callable[[int, int], tuple[str, int]]) -> Grid:
    cells = [
        [cell(row, column) for column in range(min(columns, MAX_COLUMNS))]
        for row in range(min(rows, MAX_ROWS))
    ]
    labels = [[label for label, _ in row] for row in cells]
    return Grid(title, rows, columns, labels, [[c % len(PALETTE) for _, c in row] for row in cells])


def cute_grid(layout: AnyLayout) -> Grid:
    """The first mode runs down, and the others across. A single mode runs across."""
    rows = layout[0].size() if len(layout) > 1 else 1

    def cell(row: int, column: int) -> tuple[str, int]:
        index = layout(row + rows * column)
        return str(index), index

    return _grid("the index of each coordinate", rows, layout.size() // rows, cell)


def linear_grid(layout: LinearLayout) -> Grid:
    """The outputs, with the last across, and in each the first input that maps to it."""
    names = sorted(layout.inputs, key=lambda name: name != REGISTER)
    span = gf2.Span(column for name in names for column in layout.columns(name))
    columns, threaded = layout.shape[-1] if layout.shape else 1, LANE in names

    def cell(row: int, column: int) -> tuple[str, int]:
        if (element := row * columns + column) not in span:
            return "-", -1
        index = span.solve(element)
        if not threaded:
            rest, digits = index, []
            for name in names:
                rest, digit = divmod(rest, layout.size(name))
                digits.append(str(digit))
            return ":".join(digits) or "0", index
        thread, register = divmod(index, layout.size(REGISTER))
        return f"T{thread}:{register}", thread

    holder = "thread:register" if threaded else ":".join(names) or "input"
    copies = f", the first of {layout.copies} copies" if layout.copies > 1 else ""
    return _grid(
        f"the {holder} of each element{copies}", prod(layout.shape) // columns, columns, cell
    )


def bank_grid(layout: SharedLayout, model: banks.BankModel) -> Grid:
    """Each 16 bytes of a line of banks have one colour."""
    columns, count = layout.tile.shape[-1], model.most_banks

    def cell(row: int, column: int) -> tuple[str, int]:
        offset = layout.padded(gf2.apply(layout.offsets, row * columns + column))
        bank = offset * layout.tile.element_bits // 8 // banks.WORD_BYTES % count
        return str(bank), bank // 4

    return _grid("the bank of each element", prod(layout.tile.shape) // columns, columns, cell)


def _cell_width(grid: Grid) -> int:
    return max(len(str(len(grid.labels[0]) - 1)), *(len(x) for row in grid.labels for x in row))


def as_text(grid: Grid, width: int, paint: Callable[[str, int], str] = lambda text, _: text) -> str:
    """Cut to the columns that fit `width` characters. `paint` colours a cell."""
    cell, side = _cell_width(grid) + 1, len(str(len(grid.labels) - 1))
    fit = max((width - side - 2) // cell, 1)
    grid = Grid(grid.title, grid.rows, grid.columns, [r[:fit] for r in grid.labels], grid.colours)
    count = len(grid.labels[0])
    lines = [grid.caption, " " * (side + 2) + "".join(f"{n:>{cell}}" for n in range(count))]
    lines.append(" " * (side + 1) + "+" + "-" * cell * count)
    for row, (labels, colours) in enumerate(zip(grid.labels, grid.colours, strict=True)):
        cells = (paint(f"{x:>{cell}}", colour) for x, colour in zip(labels, colours, strict=False))
        lines.append(f"{row:>{side}} |{''.join(cells)}")
    return "\n".join(lines)


def as_svg(grid: Grid, heading: str) -> str:
    cell, left, top = _CHARACTER * _cell_width(grid) + _MARGIN, 3 * _MARGIN, 3 * _CELL_HEIGHT
    rows, columns = len(grid.labels), len(grid.labels[0])
    width = (
        max(left + cell * columns, _CHARACTER * max(len(heading), len(grid.caption))) + 2 * _MARGIN
    )
    height = top + _CELL_HEIGHT * rows + _MARGIN

    def text(x: int, y: int, label: object) -> str:
        return f'<text x="{x}" y="{y - 6}">{escape(str(label))}</text>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img" '
        f'viewBox="0 0 {width} {height}" font-family="monospace" font-size="11">',
        f'<title>{escape(heading)}</title><rect width="100%" height="100%" fill="#fff"/>',
        text(_MARGIN, _CELL_HEIGHT, heading) + text(_MARGIN, 2 * _CELL_HEIGHT, grid.caption),
        '<g text-anchor="middle">',
        *(text(left + cell * column + cell // 2, top, column) for column in range(columns)),
    ]
    for row, (labels, colours) in enumerate(zip(grid.labels, grid.colours, strict=True)):
        y = top + _CELL_HEIGHT * row
        parts.append(text(left // 2, y + _CELL_HEIGHT, row))
        for column, (label, colour) in enumerate(zip(labels, colours, strict=True)):
            x, size = left + cell * column, f'width="{cell - 1}" height="{_CELL_HEIGHT - 1}"'
            box = f'<rect x="{x}" y="{y}" {size} fill="{PALETTE[colour]}"/>'
            parts.append(box + text(x + cell // 2, y + _CELL_HEIGHT, label))
    return "\n".join([*parts, "</g></svg>\n"])
