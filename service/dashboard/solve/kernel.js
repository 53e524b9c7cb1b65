// Source, IR and dataflow side by side, above what is known of the selected value.

import { h } from "../dom.js";
import { count } from "../format.js";
import { graphPane } from "./graph.js";
import { inspector } from "./inspector.js";
import { irPane } from "./ir.js";
import { sourcePane } from "./source.js";

function legend(model) {
  const entry = ([name, { values }]) => {
    const next = () =>
      model.selectValue(values[(values.indexOf(model.selection.value) + 1) % values.length]);
    const title = `${name}: ${count(values.length, "value")}. Press to visit each.`;
    return h(
      "button.quiet",
      { title, disabled: !values.length, onclick: next },
      model.layoutName(name),
    );
  };
  return (
    model.layouts.size > 0 &&
    h("div.legend", { role: "group", "aria-label": "Layouts" }, [...model.layouts].map(entry))
  );
}

export function kernelTab(solve, signal) {
  const panes = [sourcePane, irPane, graphPane].map((make) => make(solve, signal));
  return h("div.kernel", legend(solve.model), h("div.panes", panes), inspector(solve, signal));
}
