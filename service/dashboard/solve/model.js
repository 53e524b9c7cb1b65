// A result's view, indexed for the panes, and the selection that they share.

import { h } from "../dom.js";
import { shortName, shortType, sum } from "../format.js";
import { colour } from "../palette.js";

const RESULTS = /^\s*(%[\w$.-]+)(?::(\d+))? =/;

export const lineKey = (at) => `${at.line}:${at.file}`;

/** Tells of "select", and of "light" when the ops that a conflict concerns change. */
export class Model extends EventTarget {
  /** `op` is null if nothing is selected. `near` are the other ops of a selected source line. */
  selection = { op: null, value: null, near: new Set() };
  /** For each op in a conflict, the numbers of its steps; and the number of the current step. */
  core = { steps: new Map(), current: null };

  constructor(view, { sources, request }) {
    super();
    Object.assign(this, { view, sources, request, ops: view.ops, values: view.values });
    this.lines = view.ir.split("\n");
    this.charges = Map.groupBy(view.charges, (charge) => charge.op_index);
    this.uses = Map.groupBy(view.uses, (use) => use.op);
    this.laidOut = view.values.filter((value) => value.candidates !== null);
    this.active = view.ops.filter((op) => this.touched(op).length || this.charges.has(op.index));
    this.byLine = new Map();
    for (const op of this.active) {
      for (const key of new Set([op.location, ...op.callers].filter(Boolean).map(lineKey))) {
        (this.byLine.get(key) ?? this.byLine.set(key, []).get(key)).push(op);
      }
    }
    const layouts = Map.groupBy(
      this.laidOut.filter((value) => value.layout),
      (value) => value.layout,
    );
    for (const { layout } of view.uses) if (!layouts.has(layout)) layouts.set(layout, []);
    const commonest = [...layouts].sort(([, a], [, b]) => b.length - a.length);
    this.layouts = new Map(commonest.map(([name, values], index) => [name, { index, values }]));
  }

  withLayouts = (ids) =>
    ids.map((id) => this.values[id]).filter((value) => value.candidates !== null);
  defined = (op) => this.withLayouts([...op.results, ...op.arguments]);
  touched = (op) => [...this.defined(op), ...this.withLayouts(op.operands)];
  cost = (op) => sum(this.charges.get(op.index) ?? [], (charge) => charge.cost);
  conversionCost = (op) =>
    sum(this.charges.get(op.index) ?? [], (charge) => (charge.conversion ? charge.cost : 0));
  candidates = (value) => this.view.candidates[value.candidates];
  sourceText = (at) => (at && this.sourceLines(at.file)?.[at.line - 1]?.trim()) ?? "";

  #split = new Map();

  /** A module with no locations of its own is its own source. */
  sourceLines(file) {
    const { name, encoding, module } = this.request;
    const own = file === name && encoding === "text" ? module : null;
    const text = Object.hasOwn(this.sources, file) ? this.sources[file] : own;
    if (text === null) return null;
    if (!this.#split.has(file)) this.#split.set(file, text.split(/\r\n|\r|\n/));
    return this.#split.get(file);
  }

  /** As the IR spells it. */
  name(value) {
    const op = this.ops[value.op];
    const position = op.results.indexOf(value.id);
    if (position < 0) return `argument ${op.arguments.indexOf(value.id)}`;
    const found = RESULTS.exec(this.lines[op.line - 1] ?? "");
    return found ? found[1] + (found[2] ? `#${position}` : "") : `result ${position}`;
  }

  describe = (value) =>
    `${this.name(value)} ${shortName(this.ops[value.op].name)}, ${shortType(value.type)}`;

  /** Each layout has a letter as well as a colour. */
  tag(layout) {
    const index = this.layouts.get(layout)?.index;
    if (index === undefined) return { letter: "?", colour: "var(--unknown)" };
    return {
      letter: String.fromCharCode(65 + (index % 26)) + (Math.floor(index / 26) || ""),
      colour: colour(index),
    };
  }

  chip(layout) {
    const { letter, colour: background } = this.tag(layout);
    return h("span.chip", { title: layout ?? "No layout", style: { background } }, letter);
  }

  layoutName = (layout) =>
    h("span.layout", this.layouts.has(layout) && this.chip(layout), h("code", layout));

  /** `from` is the pane that asked, which need not scroll. */
  select(op, { value = this.touched(op)[0] ?? null, near = [], from = null } = {}) {
    this.selection = { op, value, near: new Set(near), from };
    this.dispatchEvent(new Event("select"));
  }

  selectValue(value, from = null) {
    this.select(this.ops[value.op], { value, from });
  }

  /** Of a line's ops, the one whose value it assigns: the last whose result no other takes. */
  assigner(ops) {
    const within = new Set(ops.flatMap((op) => op.operands));
    const ends = ops.filter((op) => !op.results.some((value) => within.has(value)));
    return ends.findLast((op) => this.withLayouts(op.results).length) ?? ops.at(-1);
  }

  /** The value that an address names, or else the one that most deserves a look. */
  selectFirst({ op, value }) {
    const named = this.values[value]?.candidates >= 0 ? this.withLayouts([value])[0] : undefined;
    if (this.ops[op]?.operands) return this.select(this.ops[op], { value: named });
    if (named) return this.selectValue(named);
    const dearest = this.view.charges.find((charge) => charge.conversion) ?? this.view.charges[0];
    const first = this.ops[dearest?.op_index] ?? this.active[0];
    if (first) this.select(first);
  }

  light(steps, current) {
    const numbers = new Map();
    steps.forEach((step, i) => {
      for (const index of new Set([step.op_index, ...step.ops])) {
        numbers.set(index, [...(numbers.get(index) ?? []), i + 1]);
      }
    });
    this.core = { steps: numbers, current };
    this.dispatchEvent(new Event("light"));
  }

  /** The steps of the conflict that concern any of these ops. */
  stepsOf(ops) {
    return [...new Set(ops.flatMap((op) => this.core.steps.get(op.index) ?? []))].sort(
      (a, b) => a - b,
    );
  }

  watch(listener, signal) {
    for (const type of ["select", "light"]) this.addEventListener(type, listener, { signal });
  }
}
