// Why a value has its layout, and what another would cost or break.

import { h } from "../dom.js";
import { number, place, signed } from "../format.js";
import { choice, prose, slot } from "../widgets.js";

const MOST_ITEMS = 12;

const steps = (constraints) =>
  h(
    "ol",
    constraints.map((step) =>
      h("li", h("code.muted", place(step.location)), " ", prose(step.message)),
    ),
  );

function outcome(solve, tried) {
  const open = h(
    "a",
    { href: solve.tryLink(tried.options) },
    tried.conflict ? "Open the conflict" : "Open this solve",
  );
  if (tried.conflict) {
    return [
      h("p", h("strong.bad", "✕ Conflict: "), `${tried.conflict.summary}. `, open),
      steps(tried.conflict.constraints),
    ];
  }
  if (tried.cost === null) return h("p", "? The search stopped without an answer.");
  const change = (charge) =>
    h(
      "li",
      h("strong", signed(charge.cost - charge.best_cost)),
      " ",
      h("code.muted", place(charge.location)),
      " ",
      prose(charge.message),
    );
  const verdict = tried.extra_cost ? `Costs ${signed(tried.extra_cost)}` : "Costs the same";
  const unproved = tried.status === "feasible" ? ", not proved the cheapest" : "";
  const more = tried.charges.length - MOST_ITEMS;
  return [
    h("p", h("strong", verdict), ` (${number(tried.cost)} in all${unproved}). `, open),
    h(
      "ul",
      tried.charges.slice(0, MOST_ITEMS).map(change),
      more > 0 && h("li.muted", `and ${more} more`),
    ),
  ];
}

function reasons(solve, why) {
  const other = why.runner_up;
  return [
    h("p", prose(why.summary)),
    why.constraints.length > 0 && steps(why.constraints),
    other && [h("p.muted", "With ", h("code", other.layout), ":"), outcome(solve, other)],
  ];
}

export function whatIf(solve, value) {
  const title = h("h2", "What if");
  const hint = (text) => [title, h("p.muted", text)];
  if (solve.stored.summary.verb === "check")
    return hint("A check takes layouts as they are. Solve the module to try others.");
  if (!value?.layout)
    return hint(
      value
        ? "There is no answer to compare another layout with."
        : "Select a value with a layout.",
    );
  const others = solve.model.candidates(value).filter((name) => name !== value.layout);
  const layout = choice(others, others[0]);
  const answer = h(
    "div.answer",
    { "aria-live": "polite" },
    h(
      "p.muted",
      others.length
        ? "Solves again, and shows the extra cost or the conflict."
        : "No other layout is a candidate here.",
    ),
  );
  const run = slot(answer);
  const ask = (options, show) =>
    run("Solving again…", async () => {
      const [why] = (await solve.ask("why", { value: String(value.id), ...options })).why;
      return why ? show(why) : h("p", "? The search stopped without an answer.");
    });
  layout.ariaLabel = "Another layout";
  return [
    title,
    h(
      "div.controls",
      others.length > 0 && [
        layout,
        h(
          "button.primary",
          { onclick: () => ask({ layout: layout.value }, (why) => outcome(solve, why.what_if)) },
          "Force it",
        ),
      ],
      h("button", { onclick: () => ask({}, (why) => reasons(solve, why)) }, "Why this layout?"),
    ),
    answer,
  ];
}
