// A conflict, step by step, and its fixes. For a check, the rules that the module breaks.

import { remember } from "../address.js";
import { h, onKeys } from "../dom.js";
import { number, place } from "../format.js";
import { copyable, prose } from "../widgets.js";
import { graphPane } from "./graph.js";
import { irPane } from "./ir.js";
import { pane } from "./lines.js";
import { sourcePane } from "./source.js";

function stepButton(model, step, index, go) {
  const text = model.sourceText(step.location);
  const callers = step.callers.map(place).join(", from ");
  return h(
    "button.step-card",
    { onclick: () => go(index) },
    h("span.step", index + 1),
    h("span.message", prose(step.message)),
    text && h("code.excerpt", text),
    h(
      "small.muted",
      place(step.location),
      callers && `, called from ${callers}`,
      ` · ${step.rule}`,
      step.annotation && " · you wrote this",
    ),
  );
}

function fixes(solve, conflict) {
  const item = (fix) =>
    h(
      "li.fix",
      h(
        "div.stack",
        h(
          "span",
          prose(fix.message),
          fix.cost !== null && h("span.muted", ` (cost ${number(fix.cost)})`),
        ),
        fix.code.map((code) => copyable("Python", code)),
      ),
      Object.keys(fix.options).length > 0 &&
        h("a.button.primary", { href: solve.tryLink(fix.options) }, "Try it"),
    );
  return [
    h("h3", "Fixes"),
    h("ul", { "aria-label": "Fixes" }, conflict.fixes.map(item)),
    !conflict.fixes.length &&
      h("p.muted", "No change to an annotation or an option was found that resolves this."),
    !conflict.all_fixes && h("p.muted", "Time ran out, so there may be other fixes."),
  ];
}

export function conflictTab(solve, signal, parameters) {
  const { model, result } = solve;
  const { conflict } = result;
  const steps = conflict.constraints;
  const buttons = steps.map((step, index) => stepButton(model, step, index, go));
  const list = h(
    "ol.steps",
    { "aria-label": "Steps" },
    buttons.map((button) => h("li", button)),
  );
  const position = h("span.muted", { "aria-live": "polite" });
  let current = 0;

  function go(index) {
    if (!steps[index]) return;
    current = index;
    buttons.forEach((button, i) => (button.ariaCurrent = i === index ? "step" : null));
    position.textContent = `${index + 1} of ${steps.length}`;
    if (list.contains(document.activeElement)) buttons[index].focus();
    buttons[index].scrollIntoView({ block: "nearest" });
    model.light(steps, index + 1);
    model.select(model.ops[steps[index].op_index]);
    remember({ step: index ? index + 1 : null });
  }

  const [back, forward] = [() => go(current - 1), () => go(current + 1)];
  onKeys(list, { ArrowUp: back, ArrowDown: forward, ArrowLeft: back, ArrowRight: forward });
  go(steps[parameters.step - 1] ? parameters.step - 1 : 0);
  const checked = result.status === "invalid";
  const story = pane(
    checked ? "Violations" : "Conflict",
    h(
      "div.controls",
      position,
      h("button", { onclick: back }, "Previous"),
      h("button", { onclick: forward }, "Next"),
    ),
    h(
      "div.story",
      h("p.summary", prose(conflict.summary)),
      !conflict.minimal &&
        h("p.muted", "Time ran out: these steps conflict, but some may not be needed."),
      list,
      !checked && fixes(solve, conflict),
    ),
  );
  const code = model.byLine.size ? sourcePane : irPane;
  return h("div.panes.conflict", story, code(solve, signal), graphPane(solve, signal));
}
