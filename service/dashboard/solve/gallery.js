// The pictures tab: pick a value and any of its layouts, and see it drawn.

import { current, remember } from "../address.js";
import { fill, h } from "../dom.js";
import { count, place, shortName, shortType } from "../format.js";
import { banksPicture } from "../pictures/banks.js";
import { holdersPicture } from "../pictures/holders.js";
import { card, choice, field, slot } from "../widgets.js";
import { Lines, pane } from "./lines.js";

const PLACES = ["access", "row", "column"];

const isBuffer = (value) => /^(memref|!ttg\.memdesc)</.test(value.type);

function valueList(model, signal) {
  const groups = [
    ["Buffers", model.laidOut.filter(isBuffer)],
    ["Registers", model.laidOut.filter((v) => !isBuffer(v))],
  ];
  const rows = groups.flatMap(([heading, values]) =>
    values.length ? [{ heading }, ...values.map((value) => ({ value }))] : [],
  );
  const lines = new Lines("Values", {
    render({ heading, value }) {
      if (heading) return { content: h("span", heading), states: { heading: true } };
      const op = model.ops[value.op];
      const name = op.results.includes(value.id) ? shortName(op.name) : model.name(value);
      const content = h(
        "span.value",
        { title: `${model.describe(value)}, ${place(op.location)}` },
        model.chip(value.layout),
        h("span", name, op.location && h("span.muted", `:${op.location.line}`)),
        h("span.muted", shortType(value.type)),
      );
      return { content, states: { linked: true, selected: value === model.selection.value } };
    },
    pickable: (row) => row.value,
    pick: (row) => model.selectValue(row.value),
  });
  const follow = () => lines.reveal(rows.findIndex((row) => row.value === model.selection.value));
  lines.show(rows);
  follow();
  model.watch(follow, signal);
  return pane("Values", h("span.muted", count(model.laidOut.length, "value")), lines.element);
}

function layoutsOf(model, value) {
  const taken = model.view.uses.filter((use) => use.value === value.id).map((use) => use.layout);
  const names = new Set(
    [value.layout, value.stock_layout, ...taken, ...model.candidates(value)].filter(Boolean),
  );
  const roles = (name) =>
    [
      name === value.layout && "chosen",
      name === value.stock_layout && "stock",
      taken.includes(name) && "converted to",
    ].filter(Boolean);
  return [...names].map((name) => [
    name,
    roles(name).length ? `${name}  (${roles(name).join(", ")})` : name,
  ]);
}

function drawing(solve, value) {
  const { model } = solve;
  const layouts = layoutsOf(model, value);
  const { layout: named, ...address } = current().parameters;
  const asked = {
    value: value.id,
    layout: layouts.find(([n]) => n === named)?.[0] ?? layouts[0][0],
  };
  for (const name of PLACES) if (address[name]) asked[name] = Number(address[name]);
  const body = h("div.stack");
  const draw = slot(body);
  const again = (changes) => {
    remember({ ...changes, value: value.id });
    return solve.picture(Object.assign(asked, changes));
  };
  const show = (changes) =>
    draw("Drawing…", async () => {
      const picture = await again(changes);
      const { holders, banks } = picture;
      const pick = async (access) => (await again({ access })).banks;
      return [
        holders && card("Who holds each element", holdersPicture(picture, again)),
        banks && card("Shared memory by bank", banksPicture(banks, pick)),
        !holders && !banks && h("p.empty", "This layout has no picture at this shape."),
      ];
    });
  show({});
  const at = model.ops[value.op].location;
  const where = h("a", { href: solve.link("kernel", { value: value.id }) }, place(at));
  return [
    h(
      "div.controls",
      h("h2", model.describe(value)),
      where,
      field(
        "Layout",
        choice(layouts, asked.layout, (layout) => show({ layout, access: null })),
      ),
    ),
    body,
  ];
}

export function picturesTab(solve, signal) {
  const { model } = solve;
  if (!model.laidOut.length) return h("p.empty", "No value has a layout to draw.");
  if (!model.selection.value) model.selectValue(model.laidOut[0]);
  const stage = h("div.stage");
  const follow = () => fill(stage, drawing(solve, model.selection.value));
  follow();
  model.watch(follow, signal);
  return h("div.gallery", valueList(model, signal), stage);
}
