// Finds the swizzle of a shared tile for its readers and writers.

import { remember } from "../address.js";
import { Refusal, post } from "../api.js";
import { fill, h } from "../dom.js";
import { count, number } from "../format.js";
import { overlay } from "../pictures/banks.js";
import { badge, card, choice, copyable, field, slot, table } from "../widgets.js";
import { labelledGrid } from "./table.js";

const FAMILIES = ["linear", "tma", "wgmma", "triton", "cute", "padding"];
const DEFAULTS = {
  shape: "64x64",
  dtype: "f16",
  target: "sm_90a",
  family: "linear",
  writes: "rows",
  reads: "ldmatrix",
  before: "",
};

function requestOf({ shape, dtype, target, family, writes, reads, before }) {
  if (!/^\s*\d+(\s*[x×,]\s*\d+)*\s*$/i.test(shape))
    throw new Refusal({ detail: "Write the shape as in 128x64." });
  const lines = (text) => text.split("\n").filter((line) => line.trim());
  return {
    shape: shape.match(/\d+/g).map(Number),
    dtype,
    target,
    family,
    writes: lines(writes),
    reads: lines(reads),
    before: before.trim() || null,
  };
}

/** Starts with the access that had the most conflicts. */
function overlays({ accesses }, pictures) {
  const conflicts = accesses.map((access) => access.before.conflicts);
  const worst = conflicts.indexOf(Math.max(...conflicts));
  const body = h("div.stack", overlay(pictures[worst]));
  const options = accesses.map(({ access, store }, i) => [
    i,
    `${store ? "write" : "read"} ${access}`,
  ]);
  return [
    h(
      "div.controls",
      field(
        "Access",
        choice(options, worst, (i) => fill(body, overlay(pictures[i]))),
      ),
    ),
    body,
  ];
}

function answer(result, pictures) {
  const traffic = ({ wavefronts, conflicts }) => [
    number(wavefronts),
    conflicts ? h("span.bad", `✕ ${number(conflicts)}`) : h("span.good", "✓ 0"),
  ];
  const rows = result.accesses.map(({ access, store, before, after }) => [
    [store ? "write " : "read ", h("code", access)],
    ...traffic(before),
    ...traffic(after),
    count(after.vector, "element"),
  ]);
  const spellings = [
    ["CuTe", result.cute],
    ["CuTe C++", result.cute_cpp],
    ["Gluon", result.gluon],
    ["Pallas", result.pallas],
  ];
  const side = (title, picture) =>
    h("section.stack", { "aria-label": title }, h("h3", title), labelledGrid(title, picture, 16));
  return h(
    "div.stack",
    card(
      "Result",
      h(
        "p",
        badge(result.status),
        " ",
        h("strong", `${count(result.wavefronts, "wavefront")}`),
        `, from ${number(result.wavefronts_before)}. No ${result.family} layout takes fewer than ${number(result.lower_bound)}. It fills ${count(result.bytes, "byte")}.`,
      ),
      table(
        "Accesses",
        [
          "Access",
          ">Wavefronts before",
          ">From conflicts",
          ">Wavefronts after",
          ">From conflicts",
          ">Vector",
        ],
        rows,
      ),
      h(
        "dl.spellings",
        spellings
          .filter(([, text]) => text)
          .map(([name, text]) => [h("dt", name), h("dd", copyable(name, text))]),
      ),
      result.notes.map((note) => h("p.muted", note)),
    ),
    card("Shared memory by bank", overlays(result, pictures)),
    card(
      "The tile",
      h(
        "div.sides",
        side("Banks before", result.picture_before),
        side("Banks after", result.picture),
      ),
    ),
  );
}

export function swizzlePlayground(parameters) {
  const given = parameters.shape ? { ...DEFAULTS, writes: "", reads: "", ...parameters } : DEFAULTS;
  const line = (name, placeholder) =>
    h("input", { value: given[name], placeholder, spellcheck: "false" });
  const lines = (name) => h("textarea", { rows: 2, spellcheck: "false" }, given[name]);
  const inputs = {
    shape: line("shape"),
    dtype: line("dtype"),
    target: line("target"),
    family: choice(FAMILIES, given.family),
    writes: lines("writes"),
    reads: lines("reads"),
    before: line("before", "row-major, or a CuTe, Gluon or Pallas layout"),
  };
  const output = h("div");
  const run = slot(output);
  const values = () =>
    Object.fromEntries(Object.entries(inputs).map(([name, input]) => [name, input.value]));
  const search = () =>
    run("Searching…", async () => {
      const request = requestOf(values());
      return answer(await post("v1/swizzle", request), await post("v1/swizzle/picture", request));
    });
  const onsubmit = (event) => {
    event.preventDefault();
    search();
  };
  search();
  const form = h(
    "form.stack.tall",
    { onsubmit, oninput: () => remember(values()) },
    h("div.pair", field("Shape", inputs.shape), field("Element type", inputs.dtype)),
    h("div.pair", field("Target", inputs.target), field("Family", inputs.family)),
    field("Writes", inputs.writes),
    field("Reads", inputs.reads),
    h(
      "p.muted",
      "One access a line: ",
      h("code", "rows"),
      ", ",
      h("code", "columns"),
      ", ",
      h("code", "ldmatrix"),
      ", ",
      h("code", "wgmma"),
      ", ",
      h("code", "blocked([1,4], [4,8], [4,1], [1,0])"),
      ", or a CuTe (thread, value) layout.",
    ),
    field("Compare with", inputs.before),
    h("button.primary", "Find the swizzle"),
  );
  return h("div.page.playground", card("A shared tile", form), output);
}
