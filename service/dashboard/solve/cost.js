// Where the cost comes from, and what changed against stock.

import { h } from "../dom.js";
import { count, number, place, signed, sum } from "../format.js";
import { bar, card, prose, table } from "../widgets.js";
import { lineKey } from "./model.js";

const MOST_ROWS = 200;
const MOST_LINKS = 6;

const total = (charges) => sum(charges, (charge) => charge.cost);
const difference = (change) =>
  h(change < 0 ? "span.good" : change > 0 ? "span.bad" : "span.muted", signed(change));

/** Ours and stock's charges under each key, the dearest first. */
function compare({ charges, stock_charges }, keyOf) {
  const [ours, stocks] = [charges, stock_charges ?? []].map((each) => Map.groupBy(each, keyOf));
  return [...new Set([...ours.keys(), ...stocks.keys()])]
    .map((key) => ({ key, ours: ours.get(key) ?? [], stock: stocks.get(key) ?? [] }))
    .sort((a, b) => total(b.ours) - total(a.ours) || total(b.stock) - total(a.stock));
}

function costTable(view, label, headings, groups, cells) {
  const stocked = view.stock_charges !== null;
  const dearest = Math.max(...groups.slice(0, 1).map((group) => total(group.ours)));
  const rows = groups.slice(0, MOST_ROWS).map((group) => {
    const [ours, stock] = [total(group.ours), total(group.stock)];
    return [
      ...cells(group),
      bar(ours / dearest),
      number(ours),
      ...(stocked ? [number(stock), difference(ours - stock)] : []),
    ];
  });
  return [
    table(label, [...headings, "", ">Cost", ...(stocked ? [">Stock", ">Change"] : [])], rows),
    groups.length > MOST_ROWS &&
      h("p.muted", `The dearest ${MOST_ROWS} of ${number(groups.length)}.`),
  ];
}

function byLine(solve) {
  const { model } = solve;
  const groups = compare(model.view, (charge) =>
    charge.location ? lineKey(charge.location) : charge.op_index,
  );
  const item = ([message, charges], i) => [
    i > 0 && "; ",
    charges[0].conversion && h("span.converts", "⇄ "),
    prose(message),
    charges.length > 1 && ` (×${charges.length})`,
  ];
  return costTable(
    model.view,
    "Cost by line",
    ["Line", "What it pays for"],
    groups,
    ({ ours, stock }) => {
      const [first] = [...ours, ...stock];
      const items = [...Map.groupBy(ours, (charge) => charge.message)];
      return [
        h(
          "a",
          { href: solve.link("kernel", { op: first.op_index, value: null }) },
          first.location ? place(first.location) : first.op,
        ),
        [
          h("code.excerpt", model.sourceText(first.location)),
          h("div.muted", ours.length ? items.map(item) : "nothing now"),
        ],
      ];
    },
  );
}

function totals(result) {
  const figures = [
    [result.optimum === null ? "tilesat" : "This module", result.cost, ""],
    ["Stock", result.baseline_cost, "stock"],
    ["Best found", result.optimum, "stock"],
    ["Lower bound", result.lower_bound, "stock"],
  ].filter(([, cost]) => cost !== null);
  const most = Math.max(...figures.map(([, cost]) => cost));
  return [
    h(
      "div.totals",
      figures.map(([name, cost, kind]) => [
        h("span", name),
        bar(cost / most, kind),
        h("strong", number(cost)),
      ]),
    ),
    h(
      "p.muted",
      "Costs are the model's estimates, weighted by loops. They compare layouts of one kernel, and are not times.",
    ),
  ];
}

function changes(solve) {
  const { model } = solve;
  const { charges, stock_charges } = model.view;
  if (stock_charges === null) {
    return h(
      "p.muted",
      "The module does not hold the compiler's own answer, so there is nothing to compare with.",
    );
  }
  const changed = model.laidOut.filter((value) => value.layout !== value.stock_layout);
  const groups = Map.groupBy(changed, (value) =>
    JSON.stringify([value.stock_layout, value.layout]),
  );
  const visit = (value) => [
    h("a", { href: solve.link("kernel", { value: value.id, op: null }) }, model.name(value)),
    " ",
  ];
  const rows = [...groups.values()].map((values) => [
    h("code", values[0].stock_layout),
    model.layoutName(values[0].layout),
    [
      values.slice(0, MOST_LINKS).map(visit),
      values.length > MOST_LINKS && `and ${values.length - MOST_LINKS} more`,
    ],
  ]);
  const [now, before] = [charges, stock_charges].map((each) =>
    each.filter((charge) => charge.conversion),
  );
  const conversions = (each) =>
    each.length
      ? `${count(each.length, "conversion")} costing ${number(total(each))}`
      : "no conversions";
  return [
    h(
      "p",
      `${number(changed.length)} of ${count(model.laidOut.length, "value")} changed layout. `,
      `Stock has ${conversions(before)}; this answer has ${conversions(now)}.`,
    ),
    rows.length > 0 &&
      table("Changed layouts", ["Stock", "Now", "Values"], rows.slice(0, MOST_ROWS)),
  ];
}

export function costTab(solve) {
  const { view } = solve.model;
  const { cost, status } = solve.result;
  if (status === "unknown" && cost === null)
    return h("p.empty", "Time ran out before legal layouts were found. There may be some.");
  if (cost === null) return h("p.empty", "There are no legal layouts to price.");
  const rules = compare(view, (charge) => charge.rule);
  return h(
    "div.page.columns",
    h(
      "div.stack",
      card("By line", rules.length ? byLine(solve) : h("p.muted", "Nothing here has a cost.")),
    ),
    h(
      "div.stack",
      card("Total", totals(solve.result)),
      card("Against stock", changes(solve)),
      rules.length > 0 &&
        card(
          "By kind",
          costTable(view, "Cost by kind", ["Kind"], rules, ({ key }) => [h("code", key)]),
        ),
    ),
  );
}
