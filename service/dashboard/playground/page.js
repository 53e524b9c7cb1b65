// A playground for the layout algebra, with no kernel needed.

import { current, link } from "../address.js";
import { h } from "../dom.js";
import { layoutPlayground } from "./layouts.js";
import { swizzlePlayground } from "./swizzles.js";

export function playgroundPage({ path, parameters }) {
  document.title = "Playground · tilesat";
  const swizzles = path[1] === "swizzle";
  // Each tab's link takes along what is in the address, which is the input of both.
  const tab = (text, to, here) => {
    const point = ({ target }) => (target.href = link(to, current().parameters));
    const attributes = { onclick: point, onpointerenter: point, "aria-current": here && "page" };
    return h("a", { href: link(to, parameters), ...attributes }, text);
  };
  return h(
    "div.solve",
    h(
      "div.heading",
      h("h1", "Playground"),
      h(
        "nav.tabs",
        { "aria-label": "Views" },
        tab("Layouts", ["playground"], !swizzles),
        tab("Swizzles", ["playground", "swizzle"], swizzles),
      ),
    ),
    h("div.body", (swizzles ? swizzlePlayground : layoutPlayground)(parameters)),
  );
}
