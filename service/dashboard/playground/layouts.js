// Evaluates an expression over CuTe's layouts, or linear ones, as it is typed.

import { remember } from "../address.js";
import { postExactly } from "../api.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { card, copyable, failure, slot } from "../widgets.js";
import { labelledGrid } from "./table.js";

const PAUSE_MS = 300;
const SAMPLES = [
  ["A swizzled tile", "Sw<3,0,3> o (8,8):(8,1)"],
  ["Nested modes", "((2,4),(4,2)):((1,8),(2,32))"],
  ["Composition", "composition((10,2):(16,4), (5,4):(1,5))"],
  ["Complement", "complement((2,2):(1,6), 24)"],
  ["Division into tiles", "zipped_divide((8,8):(8,1), <2,4>)"],
  ["Blocked product", "blocked_product((2,2):(2,1), (3,4):(4,1))"],
  ["Triton's blocked layout", "blocked([1,4], [4,8], [2,1], [1,0], shape=[16,32])"],
  ["CuTe's C++", "tile_to_shape(Layout<Shape<_2,_4>, Stride<_4,_1>>{}, Shape<_8,_8>{})"],
  ["Gluon", "gl.SwizzledSharedLayout(vec=2, per_phase=1, max_phase=4, order=[1, 0])"],
  ["A wgmma accumulator", "wgmma(shape=[64,16])"],
  ["A TPU vector, by its name in a solve", "on_shape(16,{0,0},(16,128), [16,128])"],
];

function answer(result) {
  const figures = [
    ["size", result.size],
    ["cosize", result.cosize],
  ].filter(([, value]) => value !== null);
  return card(
    "Result",
    copyable("result", result.text),
    h(
      "p.muted",
      [result.kind, ...figures.map(([name, value]) => `${name} ${number(value)}`)].join(" · "),
    ),
    result.picture && labelledGrid("Layout", result.picture),
  );
}

/** With the line at fault, and a caret under the column. */
function mistake(error, expression) {
  const at = error.location;
  const caret =
    at && h("pre", `${expression.split("\n")[at.line - 1]}\n${" ".repeat(at.column - 1)}^`);
  return card("Result", failure(error), caret);
}

export function layoutPlayground({ e = SAMPLES[0][1] }) {
  const input = h("textarea", { rows: 4, spellcheck: "false", "aria-label": "Expression" }, e);
  const output = h("div");
  const run = slot(output);
  let timer;
  const evaluate = () =>
    run("Evaluating…", async () => {
      const expression = input.value;
      if (!expression.trim()) return null;
      return postExactly("v1/layout", { expression }).then(answer, (error) =>
        mistake(error, expression),
      );
    });
  const changed = (pause) => {
    clearTimeout(timer);
    remember({ e: input.value });
    timer = setTimeout(evaluate, pause);
  };
  input.addEventListener("input", () => changed(PAUSE_MS));
  const sample = ([title, expression]) => {
    const onclick = () => {
      input.value = expression;
      input.scrollIntoView({ block: "center" });
      changed(0);
    };
    return h(
      "li",
      h("button.example", { onclick }, h("strong", title), h("code.muted", expression)),
    );
  };
  evaluate();
  return h(
    "div.page.playground",
    h("div.stack", card("Expression", input), card("Try", h("ul.examples", SAMPLES.map(sample)))),
    output,
  );
}
