// The author's source: every file that ops come from, folded to the parts that matter.

import { send, solvePath } from "../api.js";
import { fill, h } from "../dom.js";
import { basename, count } from "../format.js";
import { failure } from "../widgets.js";
import { Lines, gutter, highlight, pane, states, widener } from "./lines.js";
import { lineKey } from "./model.js";

const CONTEXT = 2;
const TO_DEFINITION = 30;
const PYTHON = new RegExp(
  [
    /(?<comment>#.*)/,
    /(?<string>"[^"]*"|'[^']*')/,
    /(?<keyword>\b(?:def|return|for|in|if|else|elif|while|with|lambda|import|from|is|not|and|or)\b|@[\w.]+)/,
    /(?<constant>\b\d[\w.]*|\b(?:None|True|False)\b)/,
  ]
    .map((part) => part.source)
    .join("|"),
  "g",
);

/** For each file, the numbers of its lines that ops come from. The files of a conflict's
 * steps are first, in their order, and then the most used. */
function usedLines(model) {
  const files = new Map();
  for (const key of model.byLine.keys()) {
    const [, line, file] = /^(\d+):(.*)$/s.exec(key);
    (files.get(file) ?? files.set(file, []).get(file)).push(Number(line));
  }
  const core = [...model.core.steps.keys()].map((index) => model.ops[index].location?.file);
  const rank = (file) => (core.includes(file) ? core.indexOf(file) : core.length);
  return [...files].sort(([f, a], [g, b]) => rank(f) - rank(g) || b.length - a.length);
}

function rowsOf(model, file, used, unfolded) {
  // Without the file, its lines still say where the layouts and the costs are.
  const text = model.sourceLines(file);
  const shown = new Set(used);
  for (const line of text ? used.filter((n) => n <= text.length) : []) {
    let start = line;
    while (start > Math.max(line - TO_DEFINITION, 1) && !/^\s*def /.test(text[start - 1])) start--;
    if (!/^\s*def /.test(text[start - 1])) start = Math.max(line - CONTEXT, 1);
    let end = line;
    while (end < line + CONTEXT && text[end]?.trim()) end++;
    for (let n = start; n <= end; n++) shown.add(n);
  }
  const rows = [{ file, heading: true, missing: !text }];
  const add = (line) => {
    const ops = model.byLine.get(lineKey({ file, line })) ?? [];
    rows.push({ file, line, ops, text: text?.[line - 1] });
  };
  let last = 0;
  const skipTo = (line) => {
    const fold = lineKey({ file, line: last });
    if (line - last > 3 && !unfolded.has(fold)) rows.push({ fold, lines: line - last - 1 });
    else for (let n = last + 1; n < line; n++) add(n);
  };
  for (const line of [...shown].sort((a, b) => a - b)) {
    if (text) skipTo(Math.min(line, text.length + 1));
    add((last = line));
  }
  if (text) skipTo(text.length + 1);
  return rows;
}

function render(model, row) {
  if (row.heading) {
    const content = h(
      "span",
      { title: row.file },
      basename(row.file),
      row.missing && " (not sent)",
    );
    return { content, states: { heading: true } };
  }
  if (row.fold)
    return { content: h("span", `⋯ ${count(row.lines, "line")}`), states: { fold: true } };
  const names = [...new Set(row.ops.map((op) => op.name))].join(", ");
  const code = row.text === undefined ? h("span.comment", names) : highlight(row.text, PYTHON);
  return {
    content: [gutter(model, row.line, row.ops, 2), h("span.code", code)],
    states: states(model, row.ops),
  };
}

/** Lets the user supply the files that the client did not send. They are matched by name. */
function attachment({ id, model }, missing, attached) {
  const trouble = h("div");
  const attach = async (files) => {
    const found = {};
    for (const file of files) {
      for (const path of missing.filter((each) => basename(each) === file.name))
        found[path] = await file.text();
    }
    if (!Object.keys(found).length) {
      const names = missing.map(basename).join(", ");
      return fill(trouble, h("p.failure", { role: "alert" }, `✕ The module comes from ${names}.`));
    }
    await send("PUT", `${solvePath(id)}/sources`, { ...model.sources, ...found });
    Object.assign(model.sources, found);
    attached();
  };
  const onchange = () => attach([...picker.files]).catch((error) => fill(trouble, failure(error)));
  const picker = h("input", { type: "file", multiple: true, hidden: true, onchange });
  return h(
    "div.hint",
    h(
      "p",
      "Source stays with the client unless it runs with ",
      h("code", "TILESAT_SEND_SOURCES=1"),
      ".",
    ),
    h("button", { onclick: () => picker.click() }, "Upload source…"),
    picker,
    trouble,
  );
}

export function sourcePane(solve, signal) {
  const { model } = solve;
  const files = usedLines(model);
  if (!files.length)
    return pane("Source", null, h("p.empty", "This module has no source locations."));
  const unfolded = new Set();
  const hint = h("div");
  const lines = new Lines("Source lines", {
    render: (row) => render(model, row),
    pickable: (row) => row.fold || row.ops?.length,
    pick(row, pressed) {
      if (row.ops) {
        // Pressing a line again goes on to its next op.
        const at = row.ops.indexOf(model.selection.op);
        const op =
          pressed && at >= 0 ? row.ops[(at + 1) % row.ops.length] : model.assigner(row.ops);
        model.select(op, { near: row.ops, from: lines });
      } else if (pressed) rebuild(unfolded.add(row.fold));
    },
  });

  function rebuild() {
    lines.show(files.flatMap(([file, used]) => rowsOf(model, file, used, unfolded)));
    const missing = files.map(([file]) => file).filter((file) => !model.sourceLines(file));
    fill(hint, missing.length > 0 && attachment(solve, missing, rebuild));
  }

  function follow() {
    const { op, from } = model.selection;
    const at = from === lines ? null : op?.location;
    lines.reveal(
      at ? lines.rows.findIndex((row) => row.line === at.line && row.file === at.file) : -1,
    );
  }

  rebuild();
  follow();
  model.watch(follow, signal);
  return pane("Source", widener(), lines.element, hint);
}
