// The stored solves, kept up to date.

import { link, remember, returnToPlace } from "../address.js";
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

const ORDERS = [
  ["", "Newest"],
  ["seconds", "Slowest"],
  ["gain", "Most gain"],
  ["cost", "Dearest"],
  ["failure", "Failures first"],
];
const PERIODS = [
  ["", "Any"],
  ["3600", "Last hour"],
  ["86400", "Last day"],
  ["604800", "Last week"],
];
const GAINS = [["", "Any"], ...["1.01", "1.1", "1.5"].map((gain) => [gain, `≥ ${gain}×`])];
const DURATIONS = [
  ["", "Any"],
  ...["0.1", "1", "10"].map((seconds) => [seconds, `≥ ${seconds} s`]),
];
const FILTERS = ["q", "status", "dialect", "within_s", "min_gain", "min_seconds"];

export function titleOf({ name, kernel }) {
  return name === "<module>" && kernel ? kernel : basename(name);
}

function row(solve) {
  const { cost, baseline_cost: stock, kernel, error } = solve;
  const title = titleOf(solve);
  const hits = solve.hits + Number(solve.cached);
  const compared = cost !== null && stock !== null;
  return [
    [
      h("a.name", { href: link(["solves", solve.id]), title: solve.name }, title),
      kernel && !title.includes(kernel) && h("small.name.muted", kernel),
      error && h("small.name.bad", { title: error.detail }, error.detail),
    ],
    badge(solve.status),
    DIALECTS[solve.dialect] ?? "–",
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

export function solveList(parameters, signal) {
  const filters = Object.fromEntries([...FILTERS, "sort"].map((n) => [n, parameters[n] ?? ""]));
  const list = h("div.list");
  const trouble = h("div");
  const lengthen = () => {
    remember({ limit: (limit = Math.min(limit + PAGE, MOST)) });
    refresh();
  };
  const older = h("button", { hidden: true, onclick: lengthen }, "Show more");
  let limit = Math.min(Number(parameters.limit) || PAGE, MOST);
  let latest = 0;
  let shown, timer;

  function draw({ solves, more }) {
    const filtered = FILTERS.some((name) => filters[name]);
    const state = JSON.stringify([filtered, solves, solves.map((solve) => ago(solve.at))]);
    older.hidden = !more || limit >= MOST;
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
    value: filters.q,
    placeholder: "id, function or file",
    oninput: (e) => filter("q")(e.target.value),
  });
  const menu = (label, name, options) => field(label, choice(options, filters[name], filter(name)));
  refresh().then(returnToPlace);
  return h(
    "section.card",
    h("div.controls", h("h1", "Solves"), field("Search", search), menu("Sort by", "sort", ORDERS)),
    h(
      "div.controls",
      menu("Status", "status", [["", "Any"], ["failed", "any failure"], ...Object.keys(STATUSES)]),
      menu("Dialect", "dialect", [["", "Any"], ...Object.entries(DIALECTS)]),
      menu("Asked", "within_s", PERIODS),
      menu("Gain", "min_gain", GAINS),
      menu("Took", "min_seconds", DURATIONS),
    ),
    trouble,
    list,
    older,
  );
}
