// Small parts that several pages share.

import { fill, h } from "./dom.js";
import { RUN_OUTCOMES, STATUSES, place } from "./format.js";

export function badge(status) {
  const [sign, meaning] = STATUSES[status] ?? RUN_OUTCOMES[status];
  return h(
    `span.badge.${status}`,
    { title: meaning },
    h("span", { "aria-hidden": "true" }, sign),
    status.replace("_", " "),
  );
}

/** A message from the server, with what it puts in backticks set as code. */
export const prose = (text) =>
  text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? h("code", part) : part));

export const field = (label, control) => h("label.field", h("span", label), control);

/** `options` are values, or pairs of a value and its label. */
export function choice(options, chosen, onchange) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  const items = pairs.map(([value, label]) =>
    h("option", { value, selected: value === chosen }, label),
  );
  return h("select", { onchange: onchange && ((event) => onchange(event.target.value)) }, items);
}

/** A heading that starts with ">" is of a column of numbers. */
export function table(label, headings, rows) {
  const kind = (column) => (headings[column].startsWith(">") ? ".number" : "");
  const head = headings.map((text, i) =>
    h(`th${kind(i)}`, { scope: "col" }, text.replace(/^>/, "")),
  );
  const body = rows.map((cells) =>
    h(
      "tr",
      cells.map((cell, i) => h(`td${kind(i)}`, cell)),
    ),
  );
  return h("table", { "aria-label": label }, h("thead", h("tr", head)), h("tbody", body));
}

export const card = (title, ...content) =>
  h("section.card", { "aria-label": title }, h("h2", title), content);

export const bar = (share, kind = "") =>
  h("span.bar", h(`span.${kind}`, { style: { width: `${100 * (share || 0)}%` } }));

export const waiting = (text) => h("p.waiting", { role: "status" }, text);

export function failure(error) {
  if (error.name !== "Refusal") console.error(error);
  const where =
    error.location && h("code", `${place(error.location)}:${error.location.column}`, " ");
  return h("p.failure", { role: "alert" }, h("strong", "✕ "), where, prose(error.message));
}

/** Returns a function that fills `element` with what a task makes. Only the latest task counts. */
export function slot(element) {
  let latest = 0;
  return async (text, task) => {
    const turn = ++latest;
    const slow = setTimeout(() => turn === latest && fill(element, waiting(text)), 150);
    element.setAttribute("aria-busy", "true");
    const content = await task().catch(failure);
    clearTimeout(slow);
    if (turn !== latest) return;
    fill(element, content);
    element.removeAttribute("aria-busy");
  };
}

export function copyable(label, text) {
  const code = h("code", text);
  const copy = async ({ target }) => {
    getSelection().selectAllChildren(code);
    // Pages that are served over plain HTTP to another machine have no clipboard.
    const copied = await navigator.clipboard?.writeText(text).then(
      () => true,
      () => false,
    );
    target.textContent = copied ? "Copied" : "Selected";
    setTimeout(() => (target.textContent = "Copy"), 1500);
  };
  const button = h("button.quiet", { onclick: copy, "aria-label": `Copy ${label}` }, "Copy");
  return h("div.copyable", { role: "group", "aria-label": label }, h("pre", code), button);
}
