// A grid of cells on a canvas that scrolls and zooms, with a cursor for the pointer and the keys.
//
// The colours are one bitmap with a pixel a cell, so a frame costs the same at any size. Labels
// and borders are drawn only for the cells in sight, and only where they fit.

import { h, onKeys, onceAFrame } from "../dom.js";
import { INK, RED } from "../palette.js";

const [SMALLEST_LABELLED, SMALLEST_BORDERED, LARGEST] = [13, 5, 48];
const RULER = 16;
const MONO = '"JetBrains Mono", ui-monospace, Menlo, Consolas, monospace';

/**
 * `cells` has `rows`, `columns`, and functions of a row and a column:
 *   colour     red, green and blue, or null for a hole
 *   describe   a sentence
 *   label      (optional) a short text
 *   border     (optional) given a second cell too: 0 for none, 1 for thin, 2 for thick
 *   mark       (optional) "hit" or "conflict"
 *   kin        (optional) a function that says which other cells to light up with this one
 * and optionally `rowLabel`, `columnLabel`, and `aspect`, a cell's width over its height.
 */
export class Grid {
  cursor = null;
  #canvas = h("canvas");
  #spacer = h("div.spacer");
  #bitmap = null;
  #kin = [];
  redraw = onceAFrame(() => this.#draw());

  /** `size` is a cell's height, or "fit" for all cells at once, or "width" for all columns. */
  constructor(label, cells, { size, rulers = true, readout = null, onpick = null }) {
    Object.assign(this, { size, rulers, onpick });
    this.readout = readout ?? h("output.readout", "Point at a cell, or use the arrow keys.");
    const attributes = { tabindex: 0, role: "application", "aria-label": label, onscroll: this.redraw };
    this.viewport = h("div.grid", attributes, this.#canvas, this.#spacer);
    this.element = h("div.figure", this.viewport, !readout && this.readout);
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
    const { rows, columns, kin, describe } = this.cells;
    this.cursor = [Math.min(Math.max(row, 0), rows - 1), Math.min(Math.max(column, 0), columns - 1)];
    this.readout.textContent = describe(...this.cursor);
    const related = kin?.(...this.cursor);
    this.#kin = [];
    for (let r = 0; related && r < rows; r++) {
      for (let c = 0; c < columns; c++) {
        if (!related(r, c)) continue;
        const start = c;
        while (c + 1 < columns && related(r, c + 1)) c++;
        this.#kin.push([r, start, c - start + 1]);
      }
    }
    this.redraw();
  }

  goTo(row, column) {
    this.point(row, column);
    this.#scrollToCursor();
  }

  #scrollToCursor() {
    const { viewport } = this;
    const { width, height } = this.#cell();
    const into = (at, start, room, cell) => (at < start || at + cell > start + room ? at - room / 2 : start);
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
    this.#canvas.addEventListener("click", (event) => under(event) && this.onpick?.(...under(event)));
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
    if (this.size === "width") return { width: Math.max(width, SMALLEST_LABELLED), height: 16 };
    const tallest = (parseFloat(getComputedStyle(this.viewport).maxHeight) - this.top - 1) / rows;
    const height = Math.min(width / aspect, tallest, 24);
    // A single row or column would otherwise be too thin to see.
    return { width: Math.max(height * aspect, Math.min(width, 24 / columns)), height: Math.max(height, Math.min(tallest, 24 / rows)) };
  }

  #measure() {
    const cell = this.#cell();
    this.#spacer.style.width = `${Math.ceil(this.left + this.cells.columns * cell.width)}px`;
    this.#spacer.style.height = `${Math.ceil(this.top + this.cells.rows * cell.height)}px`;
    return cell;
  }

  #draw() {
    const { viewport, cells } = this;
    if (!viewport.isConnected) return;
    const { width, height } = this.#measure();
    const { clientWidth, clientHeight, scrollLeft, scrollTop } = viewport;
    const canvas = this.#canvas;
    const pixels = [clientWidth, clientHeight].map((length) => Math.round(length * devicePixelRatio));
    if (canvas.width !== pixels[0] || canvas.height !== pixels[1]) [canvas.width, canvas.height] = pixels;
    Object.assign(canvas.style, { width: `${clientWidth}px`, height: `${clientHeight}px` });
    const pen = canvas.getContext("2d");
    pen.reset();
    pen.scale(devicePixelRatio, devicePixelRatio);
    const range = (start, room, size, count) => [Math.floor(start / size), Math.min(Math.ceil((start + room) / size), count)];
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
    Object.assign(pen, { textAlign: "center", textBaseline: "middle" });
    if (cells.border && Math.min(width, height) >= SMALLEST_BORDERED) this.#drawBorders(pen, sight);
    this.#drawCursor(pen, sight);
    if (Math.min(width, height) >= SMALLEST_LABELLED) this.#drawLabels(pen, sight);
    if (this.rulers) this.#drawRulers(pen, sight);
  }

  #drawBorders(pen, { x, y, rows, columns }) {
    const paths = [null, new Path2D(), new Path2D()];
    const { border } = this.cells;
    // Runs of one weight are drawn as one line.
    const sweep = (outer, inner, weigh, line) => {
      for (let a = Math.max(outer[0], 1); a < outer[1]; a++) {
        for (let b = inner[0], start = b, weight = weigh(a, b); b < inner[1]; ) {
          const next = ++b < inner[1] ? weigh(a, b) : -1;
          if (next === weight) continue;
          if (weight) line(paths[weight], a, start, b);
          [start, weight] = [b, next];
        }
      }
    };
    sweep(rows, columns, (r, c) => border(r, c, r - 1, c), (path, r, from, to) => path.rect(x(from), y(r), x(to) - x(from), 1));
    sweep(columns, rows, (c, r) => border(r, c, r, c - 1), (path, c, from, to) => path.rect(x(c), y(from), 1, y(to) - y(from)));
    for (const [weight, style] of [[1, "#14181f26"], [2, INK]]) {
      pen.fillStyle = style;
      pen.fill(paths[weight]);
    }
  }

  #drawLabels(pen, { x, y, width, height, rows, columns }) {
    const { label, mark } = this.cells;
    pen.font = `${Math.min(Math.floor(0.62 * Math.min(width, height)) + 1, 12)}px ${MONO}`;
    for (let row = rows[0]; row < rows[1]; row++) {
      for (let column = columns[0]; column < columns[1]; column++) {
        const [left, top, kind] = [x(column), y(row), mark?.(row, column)];
        if (kind) {
          const box = [left + 1, top + 1, x(column + 1) - left - 1, y(row + 1) - top - 1];
          pen.fillStyle = kind === "conflict" ? RED : INK;
          // A conflict is round as well as red.
          pen.beginPath();
          pen.roundRect(...box, kind === "conflict" ? height / 2 : 1);
          pen.fill();
        }
        const text = label?.(row, column) ?? "";
        pen.fillStyle = kind ? "#fff" : INK;
        if (text !== "") pen.fillText(text, left + width / 2 + 0.5, top + height / 2 + 1, width - 2);
      }
    }
  }

  #drawCursor(pen, { x, y, rows, height }) {
    if (!this.cursor) return;
    const box = (row, column, length) => [x(column), y(row), Math.max(x(column + length) - x(column), 1), Math.max(y(row + 1) - y(row), 1)];
    const large = height >= SMALLEST_LABELLED;
    Object.assign(pen, { fillStyle: large ? "#fff" : INK, strokeStyle: INK, lineWidth: 1 });
    pen.beginPath();
    for (const run of this.#kin) if (run[0] >= rows[0] && run[0] < rows[1]) pen.rect(...box(...run));
    pen.fill();
    if (large) pen.stroke();
    const [left, top, wide, tall] = box(...this.cursor, 1);
    pen.lineWidth = 2;
    pen.strokeRect(left - 1, top - 1, wide + 2, tall + 2);
  }

  #drawRulers(pen, { x, y, width, height, rows, columns }) {
    const { rowLabel = String, columnLabel = String } = this.cells;
    pen.clearRect(0, 0, this.left, this.viewport.clientHeight);
    pen.clearRect(0, 0, this.viewport.clientWidth, this.top);
    Object.assign(pen, { fillStyle: getComputedStyle(this.#canvas).color, font: `10px ${MONO}` });
    const ticks = ([first, end], size, room, draw) => {
      const step = 2 ** Math.max(Math.ceil(Math.log2(room / size)), 0);
      for (let at = Math.ceil(first / step) * step; at < end; at += step) draw(at);
    };
    const room = 6 * columnLabel(this.cells.columns - 1).length + 3;
    ticks(columns, width, width < SMALLEST_LABELLED ? 2 * room : room, (column) => {
      if (x(column + 0.5) >= this.left) pen.fillText(columnLabel(column), x(column + 0.5), RULER / 2);
    });
    pen.textAlign = "right";
    ticks(rows, height, height < SMALLEST_LABELLED ? 24 : 12, (row) => {
      if (y(row + 0.5) >= this.top) pen.fillText(rowLabel(row), this.left - 5, y(row + 0.5) + 1);
    });
  }
}

export function zoomButtons(grid) {
  const button = (text, label, onclick) => h("button", { "aria-label": label, title: label, onclick }, text);
  return h(
    "span.joined",
    button("−", "Zoom out", () => grid.zoomBy(1 / 1.5)),
    button("+", "Zoom in", () => grid.zoomBy(1.5)),
    button("Fit", "Fit", () => grid.zoom("fit")),
  );
}
