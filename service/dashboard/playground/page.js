// A playground for the layout algebra, with no kernel needed.

import { link } from "../address.js";
import { h } from "../dom.js";
import { layoutPlayground } from "./layouts.js";
import { swizzlePlayground } from "./swizzles.js";

export function playgroundPage({ path, parameters }) {
  document.title = "Playground · tilesat";
  const swizzles = path[1] === "swizzle";
  const tab = (text, to, here) => h("a", { href: link(to), "aria-current": here && "page" }, text);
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
