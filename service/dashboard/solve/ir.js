// The module as it was read, before any layouts were written into it.

import { h } from "../dom.js";
import { Lines, gutter, highlight, pane, states, widener } from "./lines.js";

const MLIR = /(?<keyword>"[\w.$]+"(?=\())|(?<string>"[^"]*")|(?<constant>%[\w$.#-]+)/g;

export function irPane({ model }, signal) {
  const byLine = new Map(model.ops.map((op) => [op.line, op]));
  const active = new Set(model.active);
  const every = model.lines.map((text, i) => ({ text, line: i + 1, op: byLine.get(i + 1) }));
  const brief = every.filter((row) => active.has(row.op));
  const whole = h("input", { type: "checkbox", checked: !brief.length, onchange: rebuild });
  const lines = new Lines("IR lines", {
    render({ text, line, op }) {
      const ops = op ? [op] : [];
      const code = h("span.code", highlight(whole.checked ? text : text.trimStart(), MLIR));
      return { content: [gutter(model, line, ops, 1), code], states: states(model, ops) };
    },
    pickable: (row) => row.op,
    pick: (row) => model.select(row.op, { from: lines }),
  });

  function follow() {
    const { op } = model.selection;
    lines.reveal(op ? lines.rows.findIndex((row) => row.op === op) : -1);
  }

  function rebuild() {
    lines.show(whole.checked ? every : brief);
    follow();
  }

  rebuild();
  model.watch(follow, signal);
  return pane("IR", [h("label.check", whole, "Every op"), widener()], lines.element);
}
