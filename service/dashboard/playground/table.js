// Draws the labelled grids that /v1/layout and /v1/swizzle return.

import { h } from "../dom.js";
import { shade } from "../palette.js";
import { Grid, zoomButtons } from "../pictures/grid.js";

export function labelledGrid(name, { title, rows, columns, labels, colours }, size = 30) {
  const longest = Math.max(...labels.map((row) => Math.max(...row.map((label) => label.length))));
  const cells = {
    rows: labels.length,
    columns: labels[0].length,
    aspect: Math.max((longest + 1) * 0.3, 1),
    colour: (row, column) =>
      colours[row][column] < 0 ? [225, 225, 225] : shade(colours[row][column], 0.2),
    label: (row, column) => labels[row][column],
    border: () => 1,
    describe: (row, column) => `(${row}, ${column}) → ${labels[row][column]}`,
    kin: (row, column) => labels[row][column].split(":")[0],
  };
  const grid = new Grid(name, cells, { size });
  const cut = cells.rows < rows || cells.columns < columns;
  const caption = `Shown: ${title}${cut ? `; the first ${cells.rows}×${cells.columns} of ${rows}×${columns}` : ""}.`;
  return [h("div.controls", zoomButtons(grid), h("span.muted", caption)), grid.element];
}
