// The bundled examples. Picking one solves it, as any client would.

import { link } from "../address.js";
import { get, post, send, solvePath } from "../api.js";
import { h } from "../dom.js";
import { card, slot } from "../widgets.js";

const FOLDER = "dashboard/examples";

function example({ name, compiler, title, shows }, signal) {
  const outcome = h("div");
  const run = slot(outcome);
  const solve = async () => {
    const { request, sources } = await get(`${FOLDER}/${name}.json`);
    const { id } = await post("v1/solve", request);
    await send("PUT", `${solvePath(id)}/sources`, sources);
    if (!signal.aborted) location.hash = link(["solves", id]);
  };
  const parts = [h("strong", title), h("small.muted", compiler), h("span.muted", shows)];
  return h("li", h("button.example", { onclick: () => run("Solving…", solve) }, parts), outcome);
}

export function examples(signal) {
  const list = h("ul.examples");
  slot(list)("Loading…", async () =>
    (await get(`${FOLDER}/index.json`)).map((e) => example(e, signal)),
  );
  return card("Examples", list);
}
