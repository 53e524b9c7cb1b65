// Asks for a linked solve while the rest of the page loads: the server may have to solve it again.

import { current } from "./address.js";
import { open } from "./solve/session.js";

const { path, parameters } = current();
const [section, id, tab] = path;
if (section === "solves" && id) {
  // The page asks again, and it is the page that reports a failure.
  open(id, parameters.try)
    .then((solve) => solve.needsView(tab) && solve.view())
    .catch(() => {});
}
