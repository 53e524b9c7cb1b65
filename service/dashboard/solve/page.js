// One solve: its heading, its tabs, and whichever of them is open.

import { current, link, remember } from "../address.js";
import { Refusal } from "../api.js";
import { h } from "../dom.js";
import { DIALECTS, againstStock, ago, count, duration, number, place, signed } from "../format.js";
import { titleOf } from "../solves/list.js";
import { badge, card, copyable, failure, prose, slot } from "../widgets.js";
import { conflictTab } from "./conflict.js";
import { costTab } from "./cost.js";
import { picturesTab } from "./gallery.js";
import { kernelTab } from "./kernel.js";
import { forget, open } from "./session.js";
import { solverTab } from "./solver.js";

const TABS = new Map([
  ["conflict", ["Conflict", conflictTab]],
  ["kernel", ["Kernel", kernelTab]],
  ["cost", ["Cost", costTab]],
  ["pictures", ["Pictures", picturesTab]],
  ["solver", ["Solver", solverTab]],
]);

const ABOUT_A_VALUE = {
  force: null,
  why: null,
  layout: null,
  access: null,
  row: null,
  column: null,
};

const tabsOf = ({ conflict }) => [...TABS.keys()].filter((name) => name !== "conflict" || conflict);

function heading(solve, tab, signal) {
  const { status, dialect, target, cost, baseline_cost: stock } = solve.result;
  const tabs = tabsOf(solve.result).map((name) => [
    name,
    h("a", { "aria-current": name === tab && "page" }, TABS.get(name)[0]),
  ]);
  const point = () => tabs.forEach(([name, anchor]) => (anchor.href = solve.link(name)));
  point();
  solve.model?.addEventListener("select", point, { signal });
  return h(
    "div.heading",
    h("h1", { title: solve.stored.summary.name }, titleOf(solve.stored.summary)),
    badge(status),
    h("span.muted", `${DIALECTS[dialect]} · ${target}`),
    cost !== null && h("span", "cost ", h("strong", number(cost))),
    cost !== null &&
      stock !== null &&
      h(cost < stock ? "span.good" : "span.muted", againstStock(cost, stock)),
    h(
      "nav.tabs",
      { "aria-label": "Views" },
      tabs.map(([, anchor]) => anchor),
    ),
  );
}

function trialNotice({ id, trial, model, result, stored }) {
  const { force = [], set_aside: aside = [], ...rest } = trial;
  const changes = [
    ...aside.map((op) => `without the annotation at ${place(model?.ops[op]?.location)}`),
    ...force.map(
      ({ value, layout }) => `${model ? model.name(model.values[value]) : value} as ${layout}`,
    ),
    ...Object.entries(rest).map(([name, value]) => `${name}=${value}`),
  ];
  const before = stored.result;
  const compared = result.cost !== null && before.cost !== null;
  const outcome = compared
    ? `Cost ${signed(result.cost - before.cost)} against the original.`
    : `It was ${before.status}.`;
  const back = h(
    "a",
    { href: link(["solves", id], { value: current().parameters.value }) },
    "Back to the original",
  );
  return h(
    "p.notice.trial",
    { role: "status" },
    h("strong", "Trying "),
    `${changes.join("; ")}. ${outcome} `,
    back,
  );
}

function notices(solve) {
  const { warnings, choice } = solve.result;
  const item = (warning) =>
    h("li", warning.location && h("code", place(warning.location), " "), prose(warning.message));
  return [
    solve.trial && trialNotice(solve),
    solve.differs &&
      h(
        "p.notice",
        `Solved again for this view, with another outcome. It was ${solve.stored.result.status}, cost ${number(solve.stored.result.cost)}.`,
      ),
    choice &&
      choice.cheapest_cost < solve.result.cost &&
      h(
        "p.notice",
        `Chosen over a cheaper answer: ${choice.message}. The cheapest layouts cost ${number(choice.cheapest_cost)}.`,
      ),
    warnings.length > 0 &&
      h(
        "details.notice",
        h("summary", `⚠ ${count(warnings.length, "warning")}: ${warnings[0].message}`),
        h("ul", warnings.map(item)),
      ),
  ];
}

function body(solve, tab, parameters, signal) {
  const { model, result } = solve;
  if (tab === "solver") return solverTab(solve);
  if (!model) return h("p.empty", "The solve ran out of time before there was anything to show.");
  model.light(result.conflict?.constraints ?? [], null);
  model.selectFirst(parameters);
  const note = () => {
    const { op, value } = model.selection;
    if (String(value?.id) !== current().parameters.value) remember(ABOUT_A_VALUE);
    remember({ value: value?.id, op: value?.op === op.index ? null : op.index });
  };
  if (tab !== "conflict") model.addEventListener("select", note, { signal });
  return TABS.get(tab)[1](solve, signal, parameters);
}

function refusal({ summary, request }) {
  const { error, seconds, verb, at } = summary;
  const facts = `${error.code}: a ${verb} that took ${duration(seconds)}, ${ago(at)}`;
  return [
    h("div.heading", h("h1", { title: summary.name }, titleOf(summary)), badge("error")),
    h(
      "div.body",
      h(
        "div.page.stack",
        failure(new Refusal(error)),
        h("p.muted", facts),
        request?.encoding === "text" && card("Module", copyable("module", request.module)),
      ),
    ),
  ];
}

export function solvePage({ path: [, id, named], parameters }, signal) {
  const page = h("div.solve");
  const fromTabs = document.activeElement.closest(".tabs");
  // The next visit must see sources that were sent, or a solve that was deleted, in between.
  signal.addEventListener("abort", () => current().path[1] === id || forget());
  slot(page)("Opening…", async () => {
    const solve = await open(id, parameters.try);
    if (!solve.result) return refusal(solve.stored);
    const viewed = solve.needsView(named);
    if (viewed) await solve.view();
    if (signal.aborted) return null;
    const tabs = tabsOf(solve.result);
    const tab = tabs.includes(named) ? named : viewed ? tabs[0] : "solver";
    const content = body(solve, tab, parameters, signal);
    document.title = `${titleOf(solve.stored.summary)} · tilesat`;
    return [heading(solve, tab, signal), notices(solve), h("div.body", content)];
  }).then(() => fromTabs && page.querySelector("[aria-current=page]")?.focus());
  return page;
}
