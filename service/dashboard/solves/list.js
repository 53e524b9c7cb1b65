// The stored solves, kept up to date.

import { link, remember } from "../address.js";
import { get, query } from "../api.js";
import { fill, h } from "../dom.js";
import {
  DIALECTS,
  STATUSES,
  againstStock,
  ago,
  basename,
  count,
  duration,
  number,
} from "../format.js";
import { badge, choice, failure, field, table } from "../widgets.js";

const EVERY_MS = 2000;
const PAGE = 50;
const MOST = 1000;
const HEADINGS = [
  "Kernel",
  "Status",
  "Dialect",
  "Target",
  ">Cost",
  "Against stock",
  ">Time",
  "Cache",
  ">Asked",
];

export function titleOf({ name, kernel }) {
  return name === "<module>" && kernel ? kernel : basename(name);
}

function row(solve) {
  const { cost, baseline_cost: stock, kernel } = solve;
  const title = titleOf(solve);
  const hits = solve.hits + Number(solve.cached);
  const compared = cost !== null && stock !== null;
  return [
    [
      h("a.name", { href: link(["solves", solve.id]), title: solve.name }, title),
      kernel && !title.includes(kernel) && h("small.name.muted", kernel),
    ],
    badge(solve.status),
    DIALECTS[solve.dialect],
    h("code", solve.target),
    number(cost),
    compared ? h(cost < stock ? "span.good" : "span.muted", againstStock(cost, stock)) : "–",
    duration(solve.seconds),
    hits ? count(hits, "hit") : h("span.muted", "miss"),
    h("time.muted", { title: new Date(solve.at).toLocaleString() }, ago(solve.at)),
  ];
}

function nothing(filtered) {
  if (filtered) return h("p.empty", "No solve matches these filters.");
  return h(
    "div.empty",
    h("p", h("strong", "No solves yet.")),
    h("p", "Pick an example, or send your own program's kernels here:"),
    h(
      "pre",
      `TILESAT_URL=${new URL(".", location).href.slice(0, -1)} TILESAT_SEND_SOURCES=1 \\\n  tilesat run -- python train.py`,
    ),
  );
}

export function solveList({ q = "", status = "", dialect = "" }, signal) {
  const filters = { q, status, dialect };
  const list = h("div.list");
  const trouble = h("div");
  const older = h(
    "button",
    { hidden: true, onclick: () => refresh((limit += PAGE)) },
    "Show older",
  );
  let limit = PAGE;
  let latest = 0;
  let shown, timer;

  function draw({ solves, next }) {
    const filtered = Object.values(filters).some(Boolean);
    const state = JSON.stringify([filtered, solves, solves.map((solve) => ago(solve.at))]);
    older.hidden = next === null || limit >= MOST;
    if (state === shown) return;
    shown = state;
    const focused = list.contains(document.activeElement) && document.activeElement.href;
    fill(list, solves.length ? table("Solves", HEADINGS, solves.map(row)) : nothing(filtered));
    [...list.querySelectorAll("a")].find((a) => a.href === focused)?.focus({ preventScroll: true });
  }

  async function refresh() {
    const turn = ++latest;
    clearTimeout(timer);
    if (signal.aborted) return;
    try {
      const page =
        document.hidden && shown ? null : await get(`v1/solves${query({ ...filters, limit })}`);
      if (page && turn === latest) draw(page);
      fill(trouble);
    } catch (error) {
      fill(trouble, failure(error));
    }
    if (turn === latest) timer = setTimeout(refresh, EVERY_MS);
  }

  const filter = (name) => (value) => {
    filters[name] = value;
    remember(filters);
    refresh();
  };
  const search = h("input", {
    type: "search",
    value: q,
    oninput: (e) => filter("q")(e.target.value),
  });
  refresh();
  return h(
    "section.card",
    h(
      "div.controls",
      h("h1", "Solves"),
      field("Name", search),
      field("Status", choice([["", "Any"], ...Object.keys(STATUSES)], status, filter("status"))),
      field(
        "Dialect",
        choice([["", "Any"], ...Object.entries(DIALECTS)], dialect, filter("dialect")),
      ),
    ),
    trouble,
    list,
    older,
  );
}
