// The selected op and value: its layout and costs, what another layout would do, and a picture.

import { fill, h } from "../dom.js";
import { number, place, shortType } from "../format.js";
import { defaults, overview } from "../pictures/holders.js";
import { bankSummary } from "../pictures/banks.js";
import { prose, slot } from "../widgets.js";
import { whatIf } from "./whatif.js";

const SETTLE_MS = 120;

function details({ model }) {
  const { op, value } = model.selection;
  const entry = (term, ...content) => [h("dt", term), h("dd", content)];
  const charges = model.charges.get(op.index) ?? [];
  const priced = (use) =>
    charges.some((charge) => charge.conversion && charge.values[0] === use.value);
  const free = (model.uses.get(op.index) ?? []).filter(
    (use) => model.values[use.value].layout && !priced(use),
  );
  // Letters say in a line what two long names would say in three.
  const reason = ({ conversion, values, layouts, message }) =>
    conversion && layouts.every((name) => model.layouts.has(name)) && values.length
      ? [
          "converts ",
          h("code", model.name(model.values[values[0]])),
          " from ",
          model.chip(layouts[0]),
          " to ",
          model.chip(layouts[1]),
        ]
      : prose(message);
  const changed = value?.stock_layout && value.stock_layout !== value.layout;
  return [
    h("h2", h("code", op.name), " ", h("span.muted", place(op.location))),
    h(
      "dl",
      value &&
        entry(
          "Value",
          h("code", model.name(value)),
          ` · ${shortType(value.type)} · id ${value.id}`,
        ),
      value?.layout && entry("Layout", model.layoutName(value.layout)),
      changed && entry("Stock", model.layoutName(value.stock_layout)),
      free.map((use) =>
        entry(
          "Takes",
          h("code", model.name(model.values[use.value])),
          " as ",
          model.layoutName(use.layout),
        ),
      ),
      charges.map((charge) =>
        entry(
          h(charge.conversion ? "span.converts" : "span", `Cost ${number(charge.cost)}`),
          reason(charge),
        ),
      ),
    ),
  ];
}

function thumbnail(solve, signal) {
  const { model } = solve;
  const element = h("section.thumbnail", { "aria-label": "Picture" });
  const draw = slot(element);
  const show = (value) =>
    draw("Drawing…", async () => {
      // Someone who holds an arrow key down wants only the last picture.
      await new Promise((resolve) => setTimeout(resolve, SETTLE_MS));
      if (!value?.layout || signal.aborted || value !== model.selection.value) return null;
      const { holders, banks, shape } = await solve.picture({ value: value.id });
      const link = h("a", { href: solve.link("pictures", { value: value.id }) }, "Full picture");
      const title = holders
        ? `Who holds each element, by ${defaults(holders).coloured}`
        : "Shared memory";
      return [
        h("h2", title, link),
        holders ? overview(holders, shape).element : banks && bankSummary(banks),
      ];
    });
  return { element, show };
}

export function inspector(solve, signal) {
  const { model } = solve;
  const facts = h("section.details", { "aria-label": "Selection", tabindex: 0 });
  const question = h("section.what-if", { "aria-label": "What if" });
  const picture = thumbnail(solve, signal);
  let shown;
  const follow = () => {
    const { op, value } = model.selection;
    fill(facts, op ? details(solve) : h("p.muted", "Select a line or a node."));
    if (value === shown) return;
    shown = value;
    fill(question, whatIf(solve, value));
    picture.show(value);
  };
  follow();
  model.watch(follow, signal);
  return h("div.inspector", facts, question, picture.element);
}
