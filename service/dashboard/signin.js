// Asks for a token, when the server does.

import { setToken, token } from "./api.js";
import { h } from "./dom.js";
import { field } from "./widgets.js";

export function signInPage(retry) {
  document.title = "Token · tilesat";
  const refused = token() !== null;
  setToken(null);
  const input = h("input", {
    type: "password",
    required: true,
    autocomplete: "current-password",
    pattern: "\\s*[!-~]+\\s*",
    title: "One token, in printable ASCII with no spaces",
  });
  const keep = h("input", { type: "checkbox" });
  const onsubmit = (event) => {
    event.preventDefault();
    setToken(input.value.trim(), keep.checked);
    retry();
  };
  return h(
    "form.card.signin",
    { onsubmit },
    h("h1", "This server needs a token"),
    h(
      "p.muted",
      "Use the one in your ",
      h("code", "TILESAT_TOKEN"),
      ". You will see that token's solves.",
    ),
    refused && h("p.failure", { role: "alert" }, "✕ The server does not know that token."),
    field("Token", input),
    h("label.check", keep, "Remember it in this browser"),
    h("button.primary", "Continue"),
  );
}
