// A run's kernels. `tilesat run --report FILE.html` has this too, so it asks the server nothing.

import { fill, h } from "../dom.js";
import { basename, count, duration, number, sum, times } from "../format.js";
import { badge, card, choice, field, prose, table } from "../widgets.js";

const FIRST_ROWS = 200;
const OUTCOMES = ["failed", "fallen_back", "passed_by", "pending", "changed", "kept"];
const ORDERS = {
  gain: ["Gain", (kernel) => kernel.measured_gain ?? kernel.predicted_gain ?? 0],
  waste: ["Remaining waste", (kernel) => kernel.waste ?? -1],
  time: ["Time to solve", (kernel) => kernel.seconds],
  outcome: ["Outcome", (kernel) => -OUTCOMES.indexOf(kernel.outcome)],
};
const COLUMNS = ["Kernel", "Outcome", ">Predicted", ">Measured", ">Cost", ">Waste", ">Time", "Why"];

export const commandOf = (run) => run.command.join(" ") || run.id;
const whereIs = ({ file, line }) => (file ? basename(file) + (line ? `:${line}` : "") : "");

function meanOf(gains) {
  const known = gains.filter(Boolean);
  return known.length ? Math.exp(sum(known, Math.log) / known.length) : null;
}

export function kernelName(kernel, linkTo) {
  const href = kernel.solve_id && linkTo(kernel.solve_id);
  return [
    h(href ? "a.name" : "strong.name", { href, title: kernel.name }, kernel.name),
    h("small.name.muted", { title: kernel.file }, whereIs(kernel)),
  ];
}

export const gain = (ours, theirs) => (ours && theirs ? theirs / ours : null);

const microseconds = (milliseconds) => (milliseconds ? `${(1000 * milliseconds).toFixed(1)} µs` : "");

function timingsTable(timings) {
  const stock = timings.find((timing) => timing.stock);
  const time = ({ milliseconds }) => milliseconds ?? Number.MAX_VALUE;
  const fastest = [...timings].sort((a, b) => b.chosen - a.chosen || time(a) - time(b));
  const rows = fastest.map(({ label, cost, milliseconds, chosen }) => [
    [label, chosen && h("span.good", " ✓")],
    times(gain(cost, stock?.cost)),
    times(gain(milliseconds, stock?.milliseconds)),
    microseconds(milliseconds) || "dropped",
  ]);
  return table("Timings", ["Form", ">Predicted", ">Measured", ">Time"], rows);
}

function configsTable(configs) {
  const time = (config) => config.milliseconds ?? Number.MAX_VALUE;
  const guess = (config) => config.predicted_milliseconds ?? Number.MAX_VALUE;
  const fastest = [...configs].sort((a, b) => time(a) - time(b) || guess(a) - guess(b));
  const rows = fastest.map(({ label, fate, reason, milliseconds, ...config }) => [
    [label, fate === "chosen" && h("span.good", " ✓")],
    [fate.replaceAll("_", " "), reason && h("small.muted", `: ${reason}`)],
    microseconds(config.predicted_milliseconds),
    microseconds(milliseconds),
  ]);
  return table("Configs", ["Config", "Fate", ">Predicted", ">Measured"], rows);
}

/** The table is built when it is first unfolded: in a tuned run these would be most of the page. */
function folded(title, earlier, build) {
  const details = h("details", h("summary", title + (earlier ? " by an earlier process" : "")));
  details.addEventListener("toggle", () => details.append(build()), { once: true });
  return details;
}

function tuningOf({ timings, configs = [], ...kernel }) {
  const timed = configs.filter((config) => config.milliseconds).length;
  const ofConfigs = `${number(timed)} of ${count(configs.length, "config")} timed`;
  const ofForms = `${count(timings.length, "form")} timed`;
  return [
    configs.length > 0 && folded(ofConfigs, kernel.configs_earlier, () => configsTable(configs)),
    timings.length > 0 && folded(ofForms, kernel.tuned_earlier, () => timingsTable(timings)),
  ];
}

function kernelRow(kernel, linkTo) {
  return [
    kernelName(kernel, linkTo),
    badge(kernel.outcome),
    times(kernel.predicted_gain),
    times(kernel.measured_gain),
    number(kernel.cost),
    number(kernel.waste),
    kernel.from_compiler_cache ? h("span.muted", "cached") : duration(kernel.seconds),
    h("div.why", prose(kernel.reason ?? ""), tuningOf(kernel)),
  ];
}

function overviewOf(run) {
  const { kernels } = run;
  const byOutcome = Map.groupBy(kernels, (kernel) => kernel.outcome);
  const figure = (value, label) => h("div", h("strong", value), h("span.muted", label));
  const predicted = meanOf((byOutcome.get("changed") ?? []).map((each) => each.predicted_gain));
  const measured = meanOf(kernels.map((each) => each.measured_gain));
  const ended = run.exit_status === null ? "" : `, exit status ${run.exit_status}`;
  return h(
    "section.card",
    { "aria-label": "Run" },
    h("h1.command", commandOf(run)),
    h("p.muted", `Started ${new Date(run.started).toLocaleString()}${ended}`),
    h(
      "div.figures",
      figure(number(kernels.length), "kernels"),
      OUTCOMES.filter((outcome) => byOutcome.has(outcome)).map((outcome) =>
        figure(number(byOutcome.get(outcome).length), outcome.replace("_", " ")),
      ),
      predicted && figure(times(predicted), "predicted, over those changed"),
      measured && figure(times(measured), "measured, over those timed"),
      figure(duration(sum(kernels, (kernel) => kernel.seconds)), "in tilesat"),
    ),
  );
}

/** `linkTo` gives the address of a solve, or null. `changed` is told what the reader picks. */
export function runView(run, linkTo, { sort, outcome = "", q = "", all } = {}, changed = () => {}) {
  const shown = { sort: Object.hasOwn(ORDERS, sort) ? sort : "gain", outcome, q, all };
  const list = h("div.list.kernels");
  const set = (name) => (value) => {
    changed(Object.assign(shown, { [name]: value }));
    draw();
  };

  function draw() {
    const [, figure] = ORDERS[shown.sort];
    const has = (kernel) =>
      `${kernel.name} ${kernel.file ?? ""} ${kernel.reason ?? ""}`
        .toLowerCase()
        .includes(shown.q.toLowerCase());
    const kernels = run.kernels
      .filter((kernel) => has(kernel) && ["", kernel.outcome].includes(shown.outcome))
      .sort((a, b) => figure(b) - figure(a));
    const rows = kernels.slice(0, shown.all ? undefined : FIRST_ROWS);
    const more = h(
      "button",
      { onclick: () => set("all")(1) },
      `Show all ${number(kernels.length)}`,
    );
    const cells = rows.map((kernel) => kernelRow(kernel, linkTo));
    fill(
      list,
      rows.length ? table("Kernels", COLUMNS, cells) : h("p.empty", "No kernel matches."),
      rows.length < kernels.length && more,
    );
  }

  draw();
  const orders = Object.entries(ORDERS).map(([name, [label]]) => [name, label]);
  const outcomes = [["", "Any"], ...OUTCOMES.map((name) => [name, name.replace("_", " ")])];
  const oninput = (event) => set("q")(event.target.value);
  return [
    overviewOf(run),
    card(
      "Kernels",
      h(
        "div.controls",
        field("Search", h("input", { type: "search", value: q, oninput })),
        field("Outcome", choice(outcomes, outcome, set("outcome"))),
        field("Sort by", choice(orders, shown.sort, set("sort"))),
        h("span.muted", "Gains are over stock. Waste is the cost that no op needs by itself."),
      ),
      list,
    ),
  ];
}
