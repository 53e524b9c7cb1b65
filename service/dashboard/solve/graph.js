// Draws the part of the dataflow graph that is in sight.

import { fill, h, onKeys, onceAFrame, svg } from "../dom.js";
import { number, place, shortName, shortType } from "../format.js";
import { dataflow } from "./dataflow.js";
import { pane } from "./lines.js";

const [COLUMNS, SPARE_ROWS] = [3, 6];
const [HEIGHT, GAP, GUTTER, TOP] = [34, 26, 20, 14];
const [NARROWEST, WIDEST, CHARACTER] = [112, 190, 6.7];
const PITCH = HEIGHT + GAP;

const clipped = (text, room) => (text.length > room ? `${text.slice(0, room - 1)}…` : text);

/** A shape says more than its element type. */
const fitted = (type, room) => clipped(type.length > room ? type.split(" ")[0] : type, room);

class Graph {
  #picture = svg("svg", { role: "presentation" });
  #wanted = null;
  #drawnAt = 0;
  redraw = onceAFrame(() => this.#draw());

  constructor(model) {
    Object.assign(this, { model }, dataflow(model, COLUMNS));
    const attributes = {
      role: "listbox",
      tabindex: 0,
      "aria-label": "Dataflow nodes",
      onscroll: () => this.#scrolled(),
    };
    this.element = h("div.graph", attributes, this.#picture);
    const reading = this.rows.flat();
    const step = (by) => this.#pick(reading[Math.max(reading.indexOf(this.selected) + by, 0)]);
    const nearest = (nodes, sign) => nodes.sort((a, b) => sign * (a.row - b.row))[0];
    const along = (nodes, sign) => (nodes.length ? this.#pick(nearest(nodes, sign)) : step(sign));
    onKeys(this.element, {
      ArrowRight: () => step(1),
      ArrowLeft: () => step(-1),
      ArrowDown: () =>
        along(
          this.nodes.filter((node) => node.inputs.includes(this.selected)),
          1,
        ),
      ArrowUp: () => along([...(this.selected?.inputs ?? [])], -1),
      Home: () => this.#pick(reading[0]),
      End: () => this.#pick(reading.at(-1)),
    });
    new ResizeObserver(() => this.#draw()).observe(this.element);
  }

  follow() {
    const { op, value } = this.model.selection;
    const own = this.nodes.filter((node) => node.op === op);
    this.selected =
      own.find((node) => node.value === value) ??
      own[0] ??
      this.nodes.find((n) => n.value === value && value);
    this.#wanted = this.selected;
    this.redraw();
  }

  #scrolled() {
    if (Math.abs(this.element.scrollTop - this.#drawnAt) > (SPARE_ROWS - 2) * PITCH) this.redraw();
  }

  #pick(node) {
    if (node) this.model.select(node.op, { value: node.value ?? undefined, from: this });
  }

  #left = (column) => this.margin + column * (this.width + GUTTER);
  #top = (row) => TOP + row * PITCH;

  /** Where an edge meets the top of its node. Several keep their left-to-right order. */
  #entry({ from, to }) {
    const order = to.inputs.toSorted((a, b) => a.column - b.column);
    return this.#left(to.column) + (this.width * (order.indexOf(from) + 1)) / (order.length + 1);
  }

  /** A long edge runs down a gutter between two columns, so that it crosses no node. */
  #path(edge) {
    const { from, to } = edge;
    const [x0, y0] = [this.#left(from.column) + this.width / 2, this.#top(from.row) + HEIGHT];
    const [x1, y1] = [this.#entry(edge), this.#top(to.row)];
    const curve = (xa, ya, xb, yb) => `C${xa} ${(ya + yb) / 2} ${xb} ${(ya + yb) / 2} ${xb} ${yb}`;
    const between = to.row - from.row > 8 ? null : this.rows.slice(from.row + 1, to.row);
    if (between?.every((row) => !row[from.column]))
      return `M${x0} ${y0}V${y1 - GAP}${curve(x0, y1 - GAP, x1, y1)}`;
    const side = to.column > from.column || (to.column === from.column && from.column > 0);
    const x = this.#left(from.column + Number(side)) - GUTTER + 4 + (from.value.id % 4) * 4;
    return `M${x0} ${y0}${curve(x0, y0, x, y0 + GAP)}V${y1 - GAP}${curve(x, y1 - GAP, x1, y1)}`;
  }

  #edge(edge) {
    const { model, selected } = this;
    const inCore = (node) => model.core.steps.has(node.op.index);
    const classes = [
      edge.layout && "converted",
      (edge.from === selected || edge.to === selected) && "selected",
      inCore(edge.from) && inCore(edge.to) && "core",
    ];
    const style = { "--layout": model.tag(edge.from.value.layout).colour };
    return svg(`path.edge.${classes.filter(Boolean).join(".")}`, { d: this.#path(edge), style });
  }

  #conversion(edge) {
    const text = `⇄ ${number(edge.cost)}`;
    const width = text.length * CHARACTER + 10;
    const transform = `translate(${this.#entry(edge)} ${this.#top(edge.to.row) - 11})`;
    return svg(
      "g.conversion",
      { transform, onclick: () => this.#pick(edge.to) },
      svg("title", `Converted from ${edge.from.value.layout} to ${edge.layout}`),
      svg("rect", { x: -width / 2, y: -8, width, height: 16, rx: 8 }),
      svg("text", { y: 4 }, text),
    );
  }

  #node(node) {
    const { model, width } = this;
    const { op, value } = node;
    const steps = model.stepsOf([op]);
    const classes = [
      node === this.selected && "selected",
      model.selection.near.has(op) && "near",
      steps.length && "core",
      steps.includes(model.core.current) && "current",
    ];
    const isArgument = value && !op.results.includes(value.id);
    const name = isArgument
      ? `${shortName(op.name)} arg ${op.arguments.indexOf(value.id)}`
      : shortName(op.name);
    const tag = value?.layout && model.tag(value.layout);
    const inset = tag ? 26 : 8;
    const room = Math.floor((width - inset - 2) / CHARACTER);
    const cost = node.cost ? `${node.converts ? "⇄" : ""}${number(node.cost)}` : "";
    const label = [
      op.name,
      value && shortType(value.type),
      value?.layout,
      place(op.location),
    ].filter(Boolean);
    return svg(
      `g.node.${classes.filter(Boolean).join(".")}`,
      {
        id: node === this.selected && "selected-node",
        role: "option",
        "aria-selected": String(node === this.selected),
        transform: `translate(${this.#left(node.column)} ${this.#top(node.row)})`,
        onclick: () => this.#pick(node),
      },
      svg("title", label.join(", ")),
      svg("rect.box", { width, height: HEIGHT, rx: 5 }),
      tag && [
        svg("rect", {
          x: 3,
          y: 3,
          width: 18,
          height: HEIGHT - 6,
          rx: 3,
          style: { fill: tag.colour },
        }),
        svg("text.letter", { x: 12, y: 21 }, tag.letter),
      ],
      svg("text.name", { x: inset, y: value || cost ? 14 : 21 }, clipped(name, room)),
      value &&
        svg(
          "text.type",
          { x: inset, y: 27 },
          fitted(shortType(value.type), Math.floor(1.25 * (room - cost.length))),
        ),
      cost && svg("text.cost", { x: width - 5, y: 27 }, cost),
      steps
        .slice(0, 4)
        .map((n, i) =>
          svg(
            "g.step",
            { transform: `translate(${width - 6 - 18 * (Math.min(steps.length, 4) - 1 - i)} -4)` },
            svg("circle", { r: 8 }),
            svg("text", { y: 4 }, n),
          ),
        ),
    );
  }

  #draw() {
    const { element } = this;
    const { clientWidth, clientHeight } = element;
    if (!clientHeight) return;
    this.width = Math.min(Math.max((clientWidth - GUTTER) / COLUMNS - GUTTER, NARROWEST), WIDEST);
    const needed = COLUMNS * (this.width + GUTTER) + GUTTER;
    this.margin = GUTTER + Math.max(clientWidth - needed, 0) / 2;
    this.#picture.setAttribute("width", Math.floor(Math.max(needed, clientWidth)));
    this.#picture.setAttribute("height", this.#top(this.rows.length));
    if (this.#wanted) {
      const top = this.#top(this.#wanted.row) - element.scrollTop;
      if (top < GAP || top > clientHeight - PITCH)
        element.scrollTop += top - (clientHeight - HEIGHT) / 2;
      this.#wanted = null;
    }
    const first = Math.max(Math.floor(element.scrollTop / PITCH) - SPARE_ROWS, 0);
    const last = first + Math.ceil(clientHeight / PITCH) + 2 * SPARE_ROWS;
    this.#drawnAt = element.scrollTop;
    const trunks = new Set();
    const edges = this.edges.filter(({ from, to }) => {
      if (from.row > last || to.row < first) return false;
      // Edges of one value that only pass through would all be drawn on one another.
      return to.row <= last || (!trunks.has(from) && trunks.add(from));
    });
    fill(
      this.#picture,
      edges.map((edge) => this.#edge(edge)),
      this.rows
        .slice(first, last)
        .flat()
        .map((node) => this.#node(node)),
      edges.filter((edge) => edge.cost).map((edge) => this.#conversion(edge)),
    );
    element.setAttribute("aria-activedescendant", "selected-node");
  }
}

export function graphPane({ model }, signal) {
  if (!model.laidOut.length)
    return pane("Dataflow", null, h("p.empty", "No value has a layout to choose."));
  const graph = new Graph(model);
  graph.follow();
  model.watch(() => graph.follow(), signal);
  const key =
    model.charges.size > 0 &&
    h("span.muted", h("span.converts", "⇄"), " conversion, with its cost");
  return pane("Dataflow", key, graph.element);
}
