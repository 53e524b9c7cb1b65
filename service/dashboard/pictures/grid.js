// A grid of cells on a canvas that scrolls and zooms, with a cursor for the pointer and the keys.
//
// The colours are one bitmap with a pixel a cell, so a frame costs the same at any size. Labels
// and borders are drawn only for the cells in sight, and only where they fit.

import { h, onKeys, onceAFrame } from "../dom.js";
import { INK, RED, SLATE } from "../palette.js";

const [SMALLEST_LABELLED, SMALLEST_BORDERED, LARGEST] = [13, 5, 48];
const RULER = 16;
const MONO = '"JetBrains Mono", ui-monospace, Menlo, Consolas, monospace';

/**
 * `cells` has `rows`, `columns`, and functions of a row and a column:
 *   colour     red, green and blue, or null for a hole
 *   describe   a sentence
 *   label      a short text
 *   border     (optional) given a second cell too: 0 for none, 1 for thin, 2 for thick
 *   mark       (optional) `{ span, text, conflict }`, for a tag that covers `span` cells
 *   kin        (optional) a key: the cells that share the cursor's light up with it
 * and optionally `rowLabel`, `columnLabel`, and `aspect`, a cell's width over its height.
 */
export class Grid {
  cursor = null;
  #canvas = h("canvas");
  #spacer = h("div.spacer");
  #bitmap = null;
  /** All but the cursor, as last drawn, and where its cells lie. */
  #still = new OffscreenCanvas(1, 1);
  #sight = null;
  #repaint = onceAFrame(() => this.#draw());

  redraw = () => {
    this.#sight = null;
    this.#repaint();
  };

  /** `size` is a cell's height, or "fit" for all cells at once, or "width" for all columns. */
  constructor(label, cells, { size, rulers = true, readout = null, onpick = null }) {
    Object.assign(this, { size, rulers, onpick });
    this.readout =
      readout ?? h("output.readout", h("span.muted", "Point at a cell, or use the arrow keys."));
    const attributes = {
      tabindex: 0,
      role: "application",
      "aria-label": label,
      onscroll: this.redraw,
    };
    this.viewport = h("div.grid", attributes, this.#canvas, this.#spacer);
    this.element = h("div.picture", this.viewport, !readout && this.readout);
    this.show(cells);
    this.#listen();
  }

  show(cells) {
    this.cells = cells;
    const { rows, columns } = cells;
    const image = new ImageData(columns, rows);
    for (let row = 0, at = 0; row < rows; row++) {
      for (let column = 0; column < columns; column++, at += 4) {
        const colour = cells.colour(row, column);
        if (!colour) continue;
        image.data.set(colour, at);
        image.data[at + 3] = 255;
      }
    }
    this.#bitmap = new OffscreenCanvas(columns, rows);
    this.#bitmap.getContext("2d").putImageData(image, 0, 0);
    const widest = String(cells.rowLabel?.(rows - 1) ?? rows - 1).length;
    [this.left, this.top] = this.rulers ? [8 + 6 * Math.max(widest, 3), RULER] : [0, 0];
    if (this.cursor) this.point(...this.cursor);
    this.redraw();
  }

  zoom(size) {
    const { viewport } = this;
    const before = this.#cell().height;
    this.size = typeof size === "number" ? Math.min(Math.max(size, 1), LARGEST) : size;
    const ratio = this.#cell().height / before;
    const [left, top] = [viewport.scrollLeft * ratio, viewport.scrollTop * ratio];
    this.#measure();
    viewport.scrollTo(left, top);
    if (this.cursor) this.#scrollToCursor();
    this.redraw();
  }

  zoomBy(factor) {
    this.zoom(this.#cell().height * factor);
  }

  point(row, column) {
    const { rows, columns, describe } = this.cells;
    this.cursor = [
      Math.min(Math.max(row, 0), rows - 1),
      Math.min(Math.max(column, 0), columns - 1),
    ];
    this.readout.textContent = describe(...this.cursor);
    this.#repaint();
  }

  goTo(row, column) {
    this.point(row, column);
    this.#scrollToCursor();
  }

  #scrollToCursor() {
    const { viewport } = this;
    const { width, height } = this.#cell();
    const into = (at, start, room, cell) =>
      at < start || at + cell > start + room ? at - room / 2 : start;
    viewport.scrollTo(
      into(this.cursor[1] * width, viewport.scrollLeft, viewport.clientWidth - this.left, width),
      into(this.cursor[0] * height, viewport.scrollTop, viewport.clientHeight - this.top, height),
    );
  }

  #listen() {
    const { viewport } = this;
    const under = (event) => {
      const { width, height } = this.#cell();
      const row = Math.floor((event.offsetY - this.top + viewport.scrollTop) / height);
      const column = Math.floor((event.offsetX - this.left + viewport.scrollLeft) / width);
      const inside = event.offsetY >= this.top && event.offsetX >= this.left;
      return inside && row < this.cells.rows && column < this.cells.columns ? [row, column] : null;
    };
    this.#canvas.addEventListener("pointermove", (event) => {
      const cell = under(event);
      if (cell && String(cell) !== String(this.cursor)) this.point(...cell);
    });
    this.#canvas.addEventListener(
      "click",
      (event) => under(event) && this.onpick?.(...under(event)),
    );
    this.#canvas.addEventListener("theme", this.redraw);
    const pinch = (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY / 200));
    };
    viewport.addEventListener("wheel", pinch, { passive: false });
    const move = (down, across) => () =>
      this.cursor ? this.goTo(this.cursor[0] + down, this.cursor[1] + across) : this.goTo(0, 0);
    onKeys(viewport, {
      ArrowUp: move(-1, 0),
      ArrowDown: move(1, 0),
      ArrowLeft: move(0, -1),
      ArrowRight: move(0, 1),
      PageUp: move(-8, 0),
      PageDown: move(8, 0),
      Home: () => this.goTo(0, 0),
      End: () => this.goTo(Infinity, Infinity),
      Enter: () => this.cursor && this.onpick?.(...this.cursor),
      "+": () => this.zoomBy(1.5),
      "=": () => this.zoomBy(1.5),
      "-": () => this.zoomBy(1 / 1.5),
      0: () => this.zoom("fit"),
    });
    new ResizeObserver(this.redraw).observe(viewport);
  }

  #cell() {
    const { rows, columns, aspect = 1 } = this.cells;
    if (typeof this.size === "number") return { width: this.size * aspect, height: this.size };
    const width = Math.min((this.viewport.clientWidth - this.left - 1) / columns, LARGEST);
    if (this.size === "width") return { width: Math.max(width, SMALLEST_BORDERED), height: 16 };
    const tallest = (parseFloat(getComputedStyle(this.viewport).maxHeight) - this.top - 1) / rows;
    const height = Math.min(width / aspect, tallest, 24);
    // A single row or column would otherwise be too thin to see.
    return {
      width: Math.max(height * aspect, Math.min(width, 24 / columns)),
      height: Math.max(height, Math.min(tallest, 24 / rows)),
    };
  }

  #measure() {
    const cell = this.#cell();
    this.#spacer.style.width = `${Math.ceil(this.left + this.cells.columns * cell.width)}px`;
    this.#spacer.style.height = `${Math.ceil(this.top + this.cells.rows * cell.height)}px`;
    return cell;
  }

  #draw() {
    if (!this.viewport.clientWidth) return;
    this.#sight ??= this.#drawStill();
    const pen = this.#canvas.getContext("2d");
    pen.reset();
    pen.drawImage(this.#still, 0, 0);
    pen.scale(devicePixelRatio, devicePixelRatio);
    if (this.cursor) this.#drawCursor(pen, this.#sight);
  }

  #drawStill() {
    const { viewport, cells } = this;
    const { width, height } = this.#measure();
    const { clientWidth, clientHeight, scrollLeft, scrollTop } = viewport;
    const pixels = [clientWidth, clientHeight].map((n) =>
      Math.max(Math.round(n * devicePixelRatio), 1),
    );
    for (const canvas of [this.#canvas, this.#still]) {
      if (String([canvas.width, canvas.height]) !== String(pixels))
        [canvas.width, canvas.height] = pixels;
    }
    Object.assign(this.#canvas.style, { width: `${clientWidth}px`, height: `${clientHeight}px` });
    const pen = this.#still.getContext("2d");
    pen.reset();
    pen.scale(devicePixelRatio, devicePixelRatio);
    const range = (start, room, size, count) => [
      Math.floor(start / size),
      Math.min(Math.ceil((start + room) / size), count),
    ];
    const sight = {
      width,
      height,
      x: (column) => Math.round(this.left + column * width - scrollLeft),
      y: (row) => Math.round(this.top + row * height - scrollTop),
      rows: range(scrollTop, clientHeight - this.top, height, cells.rows),
      columns: range(scrollLeft, clientWidth - this.left, width, cells.columns),
    };
    const { x, y } = sight;
    pen.imageSmoothingEnabled = false;
    pen.drawImage(this.#bitmap, x(0), y(0), x(cells.columns) - x(0), y(cells.rows) - y(0));
    if (cells.border && Math.min(width, height) >= SMALLEST_BORDERED) this.#drawBorders(pen, sight);
    if (Math.min(width, height) >= SMALLEST_LABELLED) this.#drawLabels(pen, sight);
    if (this.rulers) this.#drawRulers(pen, sight);
    return sight;
  }

  #drawBorders(pen, { x, y, rows, columns }) {
    const paths = [null, new Path2D(), new Path2D()];
    const { border } = this.cells;
    // Runs of one weight are drawn as one line.
    const sweep = (outer, inner, weigh, line) => {
      for (let a = Math.max(outer[0], 1); a < outer[1]; a++) {
        for (let b = inner[0], start = b, weight = weigh(a, b); b < inner[1];) {
          const next = ++b < inner[1] ? weigh(a, b) : -1;
          if (next === weight) continue;
          if (weight) line(paths[weight], a, start, b);
          [start, weight] = [b, next];
        }
      }
    };
    sweep(
      rows,
      columns,
      (r, c) => border(r, c, r - 1, c),
      (path, r, from, to) => path.rect(x(from), y(r), x(to) - x(from), 1),
    );
    sweep(
      columns,
      rows,
      (c, r) => border(r, c, r, c - 1),
      (path, c, from, to) => path.rect(x(c), y(from), 1, y(to) - y(from)),
    );
    for (const [weight, style] of [
      [1, "#14181f26"],
      [2, INK],
    ]) {
      pen.fillStyle = style;
      pen.fill(paths[weight]);
    }
  }

  #drawLabels(pen, { x, y, width, height, rows, columns }) {
    const { label, mark } = this.cells;
    Object.assign(pen, { textAlign: "center", textBaseline: "middle" });
    pen.font = `${Math.min(Math.max(Math.floor(0.53 * Math.min(width, height)), 10), 13)}px ${MONO}`;
    for (let row = rows[0]; row < rows[1]; row++) {
      for (let column = columns[0]; column < columns[1]; column++) {
        const [left, top, tag] = [x(column), y(row), mark?.(row, column)];
        const wide = width * (tag?.span ?? 1);
        if (tag) {
          pen.fillStyle = tag.conflict ? RED : SLATE;
          // A conflict is round as well as red.
          pen.beginPath();
          pen.roundRect(left + 1, top + 1, wide - 1, height - 1, tag.conflict ? height / 2 : 0);
          pen.fill();
        }
        const text = tag ? tag.text : label(row, column);
        pen.fillStyle = tag ? "#fff" : INK;
        if (text !== "") pen.fillText(text, left + wide / 2 + 0.5, top + height / 2 + 1, wide - 2);
      }
    }
  }

  #drawCursor(pen, sight) {
    const { x, y, rows, columns, width, height } = sight;
    const { kin } = this.cells;
    const box = (row, from, to) => [
      x(from),
      y(row),
      Math.max(x(to) - x(from), 1),
      Math.max(y(row + 1) - y(row), 1),
    ];
    const own = kin?.(...this.cursor);
    const labelled = Math.min(width, height) >= SMALLEST_LABELLED;
    pen.rect(this.left, this.top, this.#still.width, this.#still.height);
    pen.clip();
    for (let row = rows[0]; kin && row < rows[1]; row++) {
      for (let column = columns[0]; column < columns[1]; column++) {
        if (kin(row, column) !== own) continue;
        const start = column;
        while (column + 1 < columns[1] && kin(row, column + 1) === own) column++;
        pen.fillStyle = labelled ? "#fff" : INK;
        pen.fillRect(...box(row, start, column + 1));
        if (!labelled) continue;
        pen.strokeRect(...box(row, start, column + 1));
        this.#drawLabels(pen, { ...sight, rows: [row, row + 1], columns: [start, column + 1] });
      }
    }
    const [row, column] = this.cursor;
    const [left, top, wide, tall] = box(row, column, column + 1);
    pen.lineWidth = 2;
    pen.strokeRect(left - 1, top - 1, wide + 2, tall + 2);
  }

  #drawRulers(pen, { x, y, width, height, rows, columns }) {
    const { rowLabel = String, columnLabel = String } = this.cells;
    pen.clearRect(0, 0, this.left, this.viewport.clientHeight);
    pen.clearRect(0, 0, this.viewport.clientWidth, this.top);
    Object.assign(pen, { fillStyle: getComputedStyle(this.#canvas).color, font: `10px ${MONO}` });
    Object.assign(pen, { textAlign: "center", textBaseline: "middle" });
    const ticks = ([first, end], size, room, draw) => {
      const step = 2 ** Math.max(Math.ceil(Math.log2(room / size)), 0);
      for (let at = Math.ceil(first / step) * step; at < end; at += step) draw(at);
    };
    const room = 6 * columnLabel(this.cells.columns - 1).length + 3;
    ticks(columns, width, width < SMALLEST_LABELLED ? 2 * room : room, (column) => {
      if (x(column + 0.5) >= this.left)
        pen.fillText(columnLabel(column), x(column + 0.5), RULER / 2);
    });
    pen.textAlign = "right";
    ticks(rows, height, height < SMALLEST_LABELLED ? 24 : 12, (row) => {
      if (y(row + 0.5) >= this.top) pen.fillText(rowLabel(row), this.left - 5, y(row + 0.5) + 1);
    });
  }
}

export function zoomButtons(grid) {
  const button = (text, label, onclick) =>
    h("button", { "aria-label": label, title: label, onclick }, text);
  return h(
    "span.joined",
    button("−", "Zoom out", () => grid.zoomBy(1 / 1.5)),
    button("+", "Zoom in", () => grid.zoomBy(1.5)),
    button("Fit", "Fit", () => grid.zoom("fit")),
  );
}
