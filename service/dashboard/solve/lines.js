// A list of lines of code, of which only those in sight are in the document.

import { fill, h, onKeys, onceAFrame } from "../dom.js";
import { number, sum } from "../format.js";

const HEIGHT = 20;
const SPARE = 16;
const LONGEST = 1500;
let lists = 0;

/** `text` in spans, classed by the names of the groups of `pattern` that match. */
export function highlight(text, pattern) {
  const shown = text.length > LONGEST ? `${text.slice(0, LONGEST)}…` : text;
  const parts = [];
  let end = 0;
  for (const match of shown.matchAll(pattern)) {
    const [kind] = Object.entries(match.groups).find(([, found]) => found !== undefined);
    parts.push(shown.slice(end, match.index), h(`span.${kind}`, match[0]));
    end = match.index + match[0].length;
  }
  return [...parts, shown.slice(end)];
}

/** What stands before a line that `ops` come from: steps of a conflict, or layouts and a cost. */
export function gutter(model, line, ops, mostChips) {
  const steps = model.stepsOf(ops);
  const layouts = new Set(
    ops
      .flatMap(model.defined)
      .map((value) => value.layout)
      .filter(Boolean),
  );
  const marks = steps.length
    ? steps.map((n) => h("span.step", n))
    : [...layouts].map((l) => model.chip(l));
  const cost = sum(ops, model.cost);
  const converting = sum(ops, model.conversionCost);
  return h(
    "span.gutter",
    h("span.line-number", line),
    h("span.marks", { style: { width: `${18 * mostChips}px` } }, marks.slice(-mostChips)),
    model.charges.size > 0 &&
      h(
        converting ? "span.price.converts" : "span.price",
        { title: cost > 0 && `Cost ${number(cost)}, of which conversions ${number(converting)}` },
        converting ? `⇄${number(converting)}` : cost > 0 && number(cost),
      ),
  );
}

/** The classes of a line that `ops` come from. */
export function states(model, ops) {
  const steps = model.stepsOf(ops);
  const { op, near } = model.selection;
  return {
    linked: ops.length > 0,
    selected: ops.includes(op),
    near: ops.some((each) => near.has(each)),
    core: steps.length > 0,
    current: steps.includes(model.core.current),
  };
}

export class Lines {
  rows = [];
  cursor = -1;
  #id = `lines-${++lists}`;
  #window = h("div.window");
  #spacer = h("div.spacer", this.#window);
  #wanted = null;
  #drawnAt = 0;
  redraw = onceAFrame(() => this.#draw());

  /** `render(row)` gives `{ content, states }`. Arrow keys visit the rows that are `pickable`. */
  constructor(label, { render, pick, pickable }) {
    Object.assign(this, { render, pick, pickable });
    const onscroll = () =>
      Math.abs(this.element.scrollTop - this.#drawnAt) > (SPARE * HEIGHT) / 2 && this.redraw();
    const attributes = { role: "listbox", tabindex: 0, "aria-label": label, onscroll };
    this.element = h("div.lines", attributes, this.#spacer);
    this.element.addEventListener("click", ({ target }) => {
      const index = target.closest("[data-row]")?.dataset.row;
      if (index && getSelection().isCollapsed) this.#pick(Number(index), true);
    });
    onKeys(this.element, {
      ArrowDown: () => this.#move(this.cursor, 1),
      ArrowUp: () => this.#move(this.cursor, -1),
      Home: () => this.#move(-1, 1),
      End: () => this.#move(this.rows.length, -1),
      Enter: () => this.#pick(this.cursor, true),
    });
    new ResizeObserver(() => this.#draw()).observe(this.element);
  }

  show(rows) {
    this.rows = rows;
    this.#spacer.style.height = `${rows.length * HEIGHT}px`;
    this.redraw();
  }

  reveal(index) {
    if (index >= 0) this.cursor = this.#wanted = index;
    this.redraw();
  }

  #move(from, step) {
    let index = from + step;
    while (this.rows[index] && !this.pickable(this.rows[index])) index += step;
    this.#pick(index, false);
  }

  /** `pressed` is false where an arrow key only arrived at the row. */
  #pick(index, pressed) {
    if (!this.rows[index] || !this.pickable(this.rows[index])) return;
    this.reveal(index);
    this.pick(this.rows[index], pressed);
  }

  #draw() {
    const { element } = this;
    const height = element.clientHeight;
    if (!height) return;
    if (this.#wanted !== null) {
      const top = this.#wanted * HEIGHT - element.scrollTop;
      if (top < HEIGHT || top > height - 2 * HEIGHT) element.scrollTop += top - height / 2;
      this.#wanted = null;
    }
    const first = Math.max(Math.floor(element.scrollTop / HEIGHT) - SPARE, 0);
    const rows = this.rows.slice(first, first + Math.ceil(height / HEIGHT) + 2 * SPARE);
    this.#drawnAt = element.scrollTop;
    this.#window.style.top = `${first * HEIGHT}px`;
    fill(
      this.#window,
      rows.map((row, i) => this.#row(row, first + i)),
    );
    element.setAttribute("aria-activedescendant", `${this.#id}-${this.cursor}`);
  }

  #row(row, index) {
    const { content, states } = this.render(row);
    const classes = Object.keys(states).filter((name) => states[name]);
    if (index === this.cursor) classes.push("cursor");
    const attributes = {
      id: `${this.#id}-${index}`,
      role: "option",
      "data-row": index,
      "aria-selected": String(Boolean(states.selected)),
    };
    return h(`div.row.${classes.join(".")}`, attributes, content);
  }
}

export const pane = (title, tools, ...content) =>
  h("section.pane", { "aria-label": title }, h("header", h("h2", title), tools), content);

/** Lets a pane take most of the width, for long lines. */
export function widener() {
  const onclick = ({ target }) => {
    const wide = target.ariaPressed !== "true";
    for (const other of target.closest(".panes").querySelectorAll(".widen"))
      other.ariaPressed = "false";
    target.ariaPressed = String(wide);
  };
  return h("button.quiet.widen", { "aria-pressed": "false", onclick }, "Widen");
}
