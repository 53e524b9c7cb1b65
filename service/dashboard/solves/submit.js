// Solves or checks a module that is pasted, chosen or dropped.

import { link } from "../address.js";
import { post, query } from "../api.js";
import { h } from "../dom.js";
import { card, field, slot } from "../widgets.js";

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
  const [repair, reswizzle] = [0, 1].map(() => h("input", { type: "checkbox" }));
  const outcome = h("div");
  const run = slot(outcome);

  const submit = (verb, module, name) =>
    run(verb === "check" ? "Checking…" : "Solving…", async () => {
      const options = verb === "solve" && { repair: repair.checked, reswizzle: reswizzle.checked };
      const fields = query({ name, target: target.value.trim(), ...options });
      const { id } = await post(`v1/${verb}${fields}`, module);
      if (!signal.aborted) location.hash = link(["solves", id]);
    });
  const submitFile = ([file]) => file && submit("solve", file, file.name);
  const onsubmit = (event) => {
    event.preventDefault();
    submit(event.submitter.value, new Blob([text.value]));
  };
  const picker = h("input", {
    type: "file",
    hidden: true,
    onchange: () => {
      submitFile(picker.files);
      picker.value = "";
    },
  });

  const dragging = (over) => (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    text.classList.toggle("dropping", over);
    if (event.type === "drop") submitFile(event.dataTransfer.files);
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
        h("label.check", { title: "Allow conversions through shared memory" }, repair, "repair"),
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
