// The stored runs, and the page of one.

import { link, remember, returnToPlace } from "../address.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { ago, number, times } from "../format.js";
import { card, choice, field, slot, table } from "../widgets.js";
import { comparison } from "./comparison.js";
import { commandOf, runView } from "./view.js";

const COLUMNS = ["Run", ">Changed", ">Kept", ">Other", ">Predicted", ">Measured", ">Started"];

const listed = async () => (await get("v1/runs?limit=200")).runs;
const stored = (id) => get(`v1/runs/${encodeURIComponent(id)}`);
const linkTo = (solve) => link(["solves", encodeURIComponent(solve)]);

function row({ id, command, counts, started, predicted_gain, measured_gain }) {
  const { changed, kept, ...others } = counts;
  const rest = Object.entries(others).filter(([, n]) => n);
  return [
    h("a.name.command", { href: link(["runs", id]), title: command }, command || id),
    number(changed),
    number(kept),
    rest.map(([outcome, n]) => `${number(n)} ${outcome.replace("_", " ")}`).join(", ") || "–",
    times(predicted_gain),
    times(measured_gain),
    h("time.muted", { title: new Date(started).toLocaleString() }, ago(started)),
  ];
}

export function runsPage() {
  document.title = "Runs · tilesat";
  const page = h("div.page");
  slot(page)("Loading…", async () => {
    const runs = await listed();
    const none = h("p.empty", "No runs yet. Each tilesat run with this server, or batch, is one.");
    return card("Runs", runs.length ? h("div.list", table("Runs", COLUMNS, runs.map(row))) : none);
  }).then(returnToPlace);
  return page;
}

export function runPage({ path: [, id], parameters }) {
  const page = h("div.page.stack");
  const compared = h("div");
  const draw = slot(compared);
  slot(page)("Opening…", async () => {
    const [run, runs] = await Promise.all([stored(id), listed()]);
    const compare = (other) =>
      draw("Comparing…", async () => (other ? comparison(run, await stored(other), linkTo) : null));
    const others = runs
      .filter((other) => other.id !== id)
      .map((other) => [other.id, `${other.command.slice(0, 80)} (${ago(other.started)})`]);
    const pick = (other) => {
      remember({ with: other });
      compare(other);
    };
    const [overview, kernels] = runView(run, linkTo, parameters, remember);
    if (others.length)
      overview.append(field("Compare with", choice([["", "–"], ...others], parameters.with, pick)));
    document.title = `${commandOf(run)} · tilesat`;
    await compare(parameters.with);
    return [overview, compared, kernels];
  }).then(returnToPlace);
  return page;
}
