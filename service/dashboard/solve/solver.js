// How the search went, and the files that reproduce it.

import { Refusal, send, solvePath } from "../api.js";
import { h } from "../dom.js";
import { STATUSES, duration, number, sum } from "../format.js";
import { bar, card, copyable, slot, table } from "../widgets.js";
import { command } from "./command.js";

const PHASES = {
  parse: "read the module",
  cache: "look for the same kernel",
  encode: "candidates, rules and costs",
  solve: "presolve, Z3 and the check",
  choose: "weigh our answers against stock's",
  explain: "shrink the core",
  fixes: "try each fix",
  alternatives: "find other answers",
  annotate: "write the layouts",
  view: "gather what this page shows",
};

function phases({ stats, cached }) {
  const seconds = Object.entries(stats.seconds ?? {});
  const all = sum(seconds, ([, time]) => time);
  const rows = seconds.map(([name, time]) => [
    name,
    h("span.muted", PHASES[name]),
    bar(time / all),
    duration(time),
  ]);
  return [
    table(
      "Time by phase",
      ["Phase", "", "", ">Time"],
      [...rows, [h("strong", "total"), "", "", h("strong", duration(all))]],
    ),
    cached && h("p.muted", "This answer came from the cache."),
  ];
}

function sizes({ stats }) {
  if (stats.variables === undefined) return h("p.muted", "The search left no figures.");
  const rows = [
    ["Ops in the module", stats.ops],
    ["Variables before presolve", stats.variables],
    ["Candidates before presolve", stats.candidates],
    ["Constraints", stats.constraints],
    ["Cost terms", stats.costs],
    ["Variables merged as equal", stats.merged_variables],
    ["Candidates pruned", stats.pruned_candidates],
    ["Independent components", stats.components],
    ["Variables after presolve, for Z3", stats.z3_variables],
  ];
  return table(
    "Sizes",
    ["", ">Count"],
    rows.map(([name, n]) => [name, number(n)]),
  );
}

function z3(solve) {
  const { stats } = solve.result;
  if (!stats.z3_calls) {
    const again = solve.stored.summary.verb === "solve" && solve.options.presolve;
    return h(
      "p.muted",
      "Z3's optimiser was not needed: presolve settled everything. ",
      again &&
        h(
          "a",
          { href: solve.tryLink({ ...solve.trial, presolve: false }, "solver") },
          "Hand Z3 the whole problem",
        ),
    );
  }
  const rows = [
    ["calls", number(stats.z3_calls)],
    ["time", duration(stats.z3_seconds)],
  ];
  rows.push(...Object.entries(stats.z3).map(([name, value]) => [name, number(value)]));
  return table("Z3's statistics", ["", ">Value"], rows);
}

function bounds({ status, cost, lower_bound, baseline_cost, optimum }) {
  const gap = cost !== null && lower_bound !== null ? cost - lower_bound : null;
  const rows = [
    ["Lower bound", lower_bound],
    ["Cost", cost],
    ["Gap", gap],
    ["Best found", optimum],
    ["Stock", baseline_cost],
  ];
  const known = rows
    .filter(([, value]) => value !== null)
    .map(([name, value]) => [name, number(value)]);
  return [
    h("p", `${STATUSES[status][1]}.`),
    known.length > 0 && table("Bounds", ["", ">Cost"], known),
  ];
}

function save(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function downloads(solve) {
  const { id, result, stored, options } = solve;
  const { request, summary } = stored;
  const binary = request.encoding === "base64";
  const suffix = result.dialect === "triton" ? "ttgir" : "mlir";
  const input = `${id}.${binary ? "mlirbc" : "mlir"}`;
  const progress = h("div");
  const run = slot(progress);
  const button = (label, name, content) =>
    h(
      "button",
      { onclick: () => run("Preparing…", async () => save(name, await content())) },
      label,
    );
  const smt2 = async () => {
    if (!solve.trial) return (await send("GET", `${solvePath(id)}/smt2`)).blob();
    const text = (await solve.ask(summary.verb, { smt2: true, view: true })).smt2;
    if (text === null) throw new Refusal({ detail: "The problem could not be stated in time." });
    return text;
  };
  const original = () =>
    binary ? Uint8Array.from(atob(request.module), (c) => c.charCodeAt(0)) : request.module;
  return [
    h(
      "div.controls",
      button("Input module", input, original),
      result.module !== null &&
        button("Annotated module", `${id}.solved.${suffix}`, () => result.module),
      button("Problem as .smt2", `${id}.smt2`, smt2),
    ),
    progress,
    h("p.muted", "With the input module saved, this makes the same request:"),
    copyable("command", command(summary.verb, input, { target: request.target, options })),
  ];
}

export function solverTab(solve) {
  const { result } = solve;
  return h(
    "div.page.columns.even",
    h("div.stack", card("Time by phase", phases(result)), card("Problem size", sizes(result))),
    h(
      "div.stack",
      card("Bounds", bounds(result)),
      card("Reproduce", downloads(solve)),
      card("Z3", z3(solve)),
    ),
  );
}
