// Two runs side by side, kernel by kernel.

import { h } from "../dom.js";
import { count, number, times } from "../format.js";
import { badge, card, table } from "../widgets.js";
import { commandOf, gain, kernelName } from "./view.js";

const COLUMNS = ["Kernel", "There", "Here", ">Cost there", ">Cost here", ">Predicted", ">Measured"];

/** Specialisations share a name, and are paired in the order of stock's cost. */
function paired(ours, theirs) {
  const [here, there] = [ours, theirs].map(({ kernels }) =>
    Map.groupBy(
      kernels.toSorted((a, b) => a.baseline_cost - b.baseline_cost),
      (kernel) => kernel.name,
    ),
  );
  return [...new Set([...here.keys(), ...there.keys()])].flatMap((name) => {
    const [a, b] = [here, there].map((groups) => groups.get(name) ?? []);
    return Array.from({ length: Math.max(a.length, b.length) }, (_, i) => [a[i], b[i]]);
  });
}

const timeOf = (kernel) => kernel?.timings.find((timing) => timing.chosen)?.milliseconds;

export function comparison(ours, theirs, linkTo) {
  const pairs = paired(ours, theirs).map(([here, there]) => {
    const predicted = gain(here?.cost, there?.cost);
    const measured = gain(timeOf(here), timeOf(there));
    const moved = here?.outcome !== there?.outcome;
    const size = moved ? 1e9 : Math.abs(Math.log(measured ?? predicted ?? 1));
    return { here, there, predicted, measured, size };
  });
  const differing = pairs.filter((pair) => pair.size).sort((a, b) => b.size - a.size);
  const outcome = (kernel) => (kernel ? badge(kernel.outcome) : h("span.muted", "absent"));
  const rows = differing.map(({ here, there, predicted, measured }) => [
    kernelName(here ?? there, linkTo),
    outcome(there),
    outcome(here),
    number(there?.cost),
    number(here?.cost),
    times(predicted),
    times(measured),
  ]);
  return card(
    "Comparison",
    h(
      "p",
      "Against ",
      h("code", commandOf(theirs)),
      `: ${number(rows.length)} of ${count(pairs.length, "kernel")} differ. Above 1× is faster here.`,
    ),
    rows.length > 0 && h("div.list", table("Differences", COLUMNS, rows)),
  );
}
