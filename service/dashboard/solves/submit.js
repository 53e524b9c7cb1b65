// Solves or checks a module that is pasted, chosen or dropped.

import { link } from "../address.js";
import { post, query } from "../api.js";
import { h } from "../dom.js";
import { badge, card, choice, failure, field, slot } from "../widgets.js";

export function moduleForm(signal) {
  const text = h("textarea", {
    rows: 4,
    required: true,
    spellcheck: "false",
    "aria-label": "Module",
    placeholder:
      "Paste a Mosaic GPU, Triton, Gluon or Mosaic TPU module, or drop its file on this page",
  });
  const target = h("input", { placeholder: "from the module", spellcheck: "false", size: 12 });
  const repair = choice(
    [
      ["", "if needed"],
      ["true", "always"],
      ["false", "never"],
    ],
    "",
  );
  repair.title = "Conversions through shared memory. If needed: unless an annotation conflicts";
  const reswizzle = h("input", { type: "checkbox" });
  const outcome = h("div");
  const run = slot(outcome);

  const send = (verb, module, name) => {
    const options = verb === "solve" && { repair: repair.value, reswizzle: reswizzle.checked };
    return post(`v1/${verb}${query({ name, target: target.value.trim(), ...options })}`, module);
  };
  const submit = (verb, module, name) =>
    run(verb === "check" ? "Checking…" : "Solving…", async () => {
      const { id } = await send(verb, module, name);
      if (!signal.aborted) location.hash = link(["solves", id]);
    });
  const submitEach = (files) =>
    run(`Solving ${files.length} files…`, async () => {
      const outcomes = [];
      for (const file of files) {
        const solved = ({ id, status }) =>
          h("p", h("a", { href: link(["solves", id]) }, file.name), " ", badge(status));
        const refused = (error) => [h("p", file.name), failure(error)];
        outcomes.push(await send("solve", file, file.name).then(solved, refused));
      }
      return h("div.stack", outcomes);
    });
  const submitFiles = ([...files]) =>
    files.length > 1 ? submitEach(files) : files[0] && submit("solve", files[0], files[0].name);
  const onsubmit = (event) => {
    event.preventDefault();
    submit(event.submitter.value, new Blob([text.value]));
  };
  const picker = h("input", {
    type: "file",
    multiple: true,
    hidden: true,
    onchange: () => {
      submitFiles(picker.files);
      picker.value = "";
    },
  });

  const dragging = (over) => (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    text.classList.toggle("dropping", over);
    if (event.type === "drop") submitFiles(event.dataTransfer.files);
  };
  addEventListener("dragover", dragging(true), { signal });
  for (const type of ["dragleave", "drop"]) addEventListener(type, dragging(false), { signal });

  return card(
    "Your own module",
    h(
      "form.stack",
      { onsubmit },
      text,
      h(
        "div.controls",
        field("Target", target),
        field("Repair", repair),
        h(
          "label.check",
          { title: "Allow changing a Gluon kernel's shared layouts" },
          reswizzle,
          "reswizzle",
        ),
      ),
      h(
        "div.controls",
        h("button.primary", { value: "solve" }, "Solve"),
        h("button", { value: "check", title: "Verify and price the layouts that it has" }, "Check"),
        h("button", { type: "button", onclick: () => picker.click() }, "Solve a file…"),
        picker,
      ),
      outcome,
    ),
  );
}
