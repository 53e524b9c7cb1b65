// The first page: the stored solves, and ways to make one.

import { h } from "../dom.js";
import { examples } from "./examples.js";
import { solveList } from "./list.js";
import { moduleForm } from "./submit.js";

export function solvesPage({ parameters }, signal) {
  document.title = "Solves · tilesat";
  return h(
    "div.page.solves",
    solveList(parameters, signal),
    h("aside", moduleForm(signal), examples(signal)),
  );
}
