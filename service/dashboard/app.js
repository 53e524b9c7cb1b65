// Shows the page that the address names.

import { current, keepPlace } from "./address.js";
import { events, forgetToken, token } from "./api.js";
import { fill, h } from "./dom.js";
import { playgroundPage } from "./playground/page.js";
import { runPage, runsPage } from "./runs/page.js";
import { signInPage } from "./signin.js";
import { solvePage } from "./solve/page.js";
import { solvesPage } from "./solves/page.js";
import { setUpTheme } from "./theme.js";

const main = document.querySelector("main");
const forget = document.getElementById("forget");
let leaving = new AbortController();

/** A page is a function of the address, and of a signal that tells it when it has been left. */
function show(page) {
  leaving.abort();
  leaving = new AbortController();
  const hadFocus = main.contains(document.activeElement);
  forget.hidden = !token();
  fill(main, page(current(), leaving.signal));
  const first = main.querySelector(".signin input");
  if (first || hadFocus) (first ?? main.querySelector("[aria-current=page]") ?? main).focus();
}

function route() {
  const [section = "solves", id] = current().path;
  for (const name of ["solves", "runs", "playground"]) {
    document.getElementById(`nav-${name}`).ariaCurrent = name === section ? "page" : null;
  }
  if (section === "playground") show(playgroundPage);
  else if (section === "runs") show(id ? runPage : runsPage);
  else if (section === "solves") show(id ? solvePage : solvesPage);
  else show(() => h("p.page", "There is no such page. ", h("a", { href: "#/" }, "See all solves")));
}

forget.addEventListener("click", forgetToken);
addEventListener("click", ({ target }) => target.closest("a") && keepPlace());
events.addEventListener("unauthorized", () => {
  if (!main.querySelector(".signin")) show(() => signInPage(route));
});
addEventListener("hashchange", route);
setUpTheme(document.getElementById("theme"));
route();
