// Which warp, lane and register holds each element; on a TPU, which vreg, sublane and lane.

import { fill, h } from "../dom.js";
import { coordinates, count, runs } from "../format.js";
import { colour, shade } from "../palette.js";
import { choice, failure, field } from "../widgets.js";
import { Grid, zoomButtons } from "./grid.js";

const WINDOW = 256;
const CELL = 21;
const MOST_KEYS = 8;
const SHADES = [0, 0.4].map((paleness) =>
  Array.from({ length: 8 }, (_, index) => shade(index, paleness)),
);

/** Every value that a level takes among the holders of one element, sorted. */
function withCopies(value, copies) {
  const found = new Set([value]);
  for (const copy of copies) for (const each of [...found]) found.add(each ^ copy);
  return [...found].sort((a, b) => a - b);
}

/** The levels to colour and to label by at first. */
export function defaults({ levels }) {
  const names = levels.map((level) => level.name);
  const [outer, inner] = names.slice(names[0] === "block" ? 1 : 0);
  const varies = (name) => levels.find((level) => level.name === name).values.some(Boolean);
  return {
    coloured: varies(outer) ? outer : inner,
    labelled: varies(inner) || !varies("lane") ? inner : "lane",
  };
}

function cellsOf(holders, shape, { coloured, labelled }) {
  const { levels, copies, origin, grid } = holders;
  const [rows, columns] = holders.window;
  const [hues, labels] = [coloured, labelled].map((name) =>
    levels.find((level) => level.name === name),
  );
  const [hue, label] = [hues.values, labels.values];
  // What lights up together is a thread, or on a TPU a sublane of a vreg.
  const inThreads = levels.some((level) => level.name === "warp");
  const units = new Float64Array(rows * columns);
  for (const { size, values } of inThreads ? levels.slice(0, -1) : levels.slice(0, 2)) {
    for (let i = 0; i < units.length; i++) units[i] = units[i] * size + values[i];
  }
  const describe = (row, column) => {
    const parts = levels.map(({ name, values }, i) => {
      const all = withCopies(
        values[row * columns + column],
        copies.map((copy) => copy[i]),
      );
      return `${name}${all.length > 1 ? "s" : ""} ${runs(all)}`;
    });
    const element = coordinates((origin[0] + row) * grid[1] + origin[1] + column, shape);
    return `${element}  ${parts.join(" · ")}${copies.length ? `  (${2 ** copies.length} copies)` : ""}`;
  };
  const wrapped = shape.length === 1;
  return {
    rows,
    columns,
    aspect: labels.size > 100 ? 1.25 : 1,
    describe,
    colour: (r, c) =>
      SHADES[coloured === labelled ? 0 : label[r * columns + c] & 1][hue[r * columns + c] & 7],
    label: (r, c) => label[r * columns + c],
    border(r, c, r2, c2) {
      const [a, b] = [r * columns + c, r2 * columns + c2];
      return hue[a] !== hue[b] && coloured !== labelled ? 2 : Number(label[a] !== label[b]);
    },
    kin: (r, c) => units[r * columns + c],
    rowLabel: (row) => String((origin[0] + row) * (wrapped ? grid[1] : 1)),
    columnLabel: (column) => String(origin[1] + column),
  };
}

export function overview(holders, shape, options = {}) {
  const cells = cellsOf(holders, shape, defaults(holders));
  return new Grid("Overview", cells, { size: "fit", rulers: false, ...options });
}

function key(holders, coloured) {
  const { size } = holders.levels.find((level) => level.name === coloured);
  const swatch = (_, index) => h("span.chip", { style: { background: colour(index) } }, index);
  const repeats = size > MOST_KEYS && h("span.muted", `and so on, of ${size}`);
  return [
    h("span.muted", coloured),
    Array.from({ length: Math.min(size, MOST_KEYS) }, swatch),
    repeats,
  ];
}

/** `again({ row, column })` fetches another window of a tensor that is too large for one. */
export function holdersPicture({ holders, shape }, again) {
  const by = defaults(holders);
  const grid = new Grid("Elements", cellsOf(holders, shape, by), { size: CELL });
  const map = overview(holders, shape, {
    readout: grid.readout,
    onpick: (r, c) => grid.goTo(r, c),
  });
  const legend = h("div.key", key(holders, by.coloured));
  const trouble = h("div");
  const caption = h("span");
  const describe = () =>
    holders.grid.some((size) => size > WINDOW) &&
    fill(caption, `. Shown: ${holders.window.join("×")} of ${holders.grid.join("×")}.`);
  describe();
  const update = (changes) => {
    const cells = cellsOf(holders, shape, Object.assign(by, changes));
    for (const each of [map, grid]) each.show(cells);
    fill(legend, key(holders, by.coloured));
  };
  const start = { row: holders.origin[0], column: holders.origin[1] };
  const pager = (name, label, size) => {
    const move = async ({ target }) => {
      if (!target.reportValidity()) return;
      const asked = { ...Object.assign(start, { [name]: Number(target.value) }) };
      const picture = await again(asked).catch((error) => void fill(trouble, failure(error)));
      if (!picture || asked.row !== start.row || asked.column !== start.column) return;
      ({ holders } = picture);
      fill(trouble);
      describe();
      update();
    };
    return (
      size > WINDOW &&
      field(
        label,
        h("input", { type: "number", min: 0, max: size - 1, value: start[name], onchange: move }),
      )
    );
  };
  const names = holders.levels.map((level) => level.name);
  const sizes = holders.levels.map(({ name, size }) => count(size, name)).join(" × ");
  return [
    h(
      "div.controls",
      field(
        "Colour by",
        choice(names, by.coloured, (coloured) => update({ coloured })),
      ),
      field(
        "Label by",
        choice(names, by.labelled, (labelled) => update({ labelled })),
      ),
      zoomButtons(grid),
      pager("row", "From row", holders.grid[0]),
      pager("column", "From column", holders.grid[1]),
    ),
    trouble,
    h(
      "div.holders",
      grid.element,
      h("div.stack.map", map.element, legend, h("p.muted", sizes, caption)),
    ),
  ];
}
