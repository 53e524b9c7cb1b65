// Why a value has its layout, and what another would cost or break.

import { current, remember } from "../address.js";
import { h } from "../dom.js";
import { number, place, signed } from "../format.js";
import { choice, prose, slot } from "../widgets.js";

const MOST_ITEMS = 12;
const LONG_NAME = 32;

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

/** Each name with its label, from which the long start that it shares with the rest is left out. */
function distinguished(names) {
  const long = names.filter((name) => name.length > LONG_NAME);
  const start = /^.*[(, ]/.exec(long.reduce(sharedStart, long[0] ?? ""))?.[0] ?? "";
  const isCut = (name) => long.length > 1 && start && long.includes(name);
  return names.map((name) => [name, isCut(name) ? `…${name.slice(start.length)}` : name]);
}

const sharedStart = (a, b) => (b.startsWith(a) ? a : sharedStart(a.slice(0, -1), b));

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
  const asked = current().parameters;
  const isAsked = asked.value === String(value.id);
  const forced = isAsked && asked.force;
  const answer = h("div.answer", { "aria-live": "polite" });
  const run = slot(answer);
  const ask = (options, show) => {
    remember({ value: value.id, force: options.layout, why: !options.layout && 1 });
    run("Solving again…", async () => {
      const [why] = (await solve.ask("why", { value: String(value.id), ...options })).why;
      return why ? show(why) : h("p", "? The search stopped without an answer.");
    });
  };
  const force = (name) => ask({ layout: name }, (why) => outcome(solve, why.what_if));
  const explain = () => ask({}, (why) => reasons(solve, why));
  // A menu is too narrow for a long name, so the name also stands below it.
  const invite = (name) =>
    run("", async () =>
      name
        ? [h("code", name), h("p.muted", "Solves again, and shows the extra cost or the conflict.")]
        : h("p.muted", "No other layout is a candidate here."),
    );
  const layout = choice(distinguished(others), forced || others[0], (name) => {
    remember({ force: null, why: null });
    invite(name);
  });
  layout.ariaLabel = "Another layout";
  if (forced) force(forced);
  else if (isAsked && asked.why) explain();
  else invite(others[0]);
  return [
    title,
    h(
      "div.controls",
      others.length > 0 && [
        layout,
        h("button.primary", { onclick: () => force(layout.value) }, "Force it"),
      ],
      h("button", { onclick: explain }, "Why this layout?"),
    ),
    answer,
  ];
}
