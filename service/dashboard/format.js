// Numbers, names and places, as people read them.

export const DIALECTS = { mosaic_gpu: "Mosaic GPU", triton: "Triton", mosaic_tpu: "Mosaic TPU" };

export const STATUSES = {
  optimal: ["✓", "No cheaper layouts exist in the search space, under the cost model"],
  feasible: [
    "≈",
    "Legal, but not proved the cheapest, or chosen over cheaper ones for their speed",
  ],
  unsat: ["✕", "No legal layouts exist in the search space"],
  unknown: ["?", "The search stopped without an answer"],
  valid: ["✓", "The module's own layouts are legal"],
  invalid: ["✕", "The module's own layouts break a rule"],
  error: ["✕", "The request ended in an error"],
};

/** What became of a kernel of a run. */
export const RUN_OUTCOMES = {
  changed: ["✓", "Compiled with tilesat's layouts"],
  kept: ["=", "Compiled with stock's layouts, since none were better"],
  fallen_back: ["↩", "Compiled with stock's layouts, since tilesat had no answer"],
  passed_by: ["→", "Never shown to the solver"],
  failed: ["✕", "Ended in an error or a conflict"],
  pending: ["…", "Not solved yet"],
};

const NUMBERS = new Intl.NumberFormat("en-US");

export const number = (value) =>
  value === null || value === undefined ? "–" : NUMBERS.format(value);
export const times = (ratio) => (ratio ? `${ratio.toFixed(2)}×` : "–");
export const signed = (value) => (value ? (value > 0 ? "+" : "−") : "") + number(Math.abs(value));
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const sum = (items, amount) => items.reduce((total, item) => total + amount(item), 0);

export function duration(seconds) {
  if (seconds >= 1) return `${seconds.toFixed(seconds < 10 ? 2 : 1)} s`;
  return `${(1000 * seconds).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
}

export function ago(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 48 * 60
    ? `${Math.floor(minutes / 60)} h ago`
    : `${Math.floor(minutes / 1440)} d ago`;
}

export function againstStock(cost, stock) {
  if (cost === stock) return "same as stock";
  const percent = stock ? Math.abs(100 * (cost / stock - 1)) : 100;
  return `${percent < 1 ? "<1" : Math.round(percent)}% ${cost < stock ? "below" : "above"} stock`;
}

export const basename = (path) => path.split(/[/\\]/).at(-1);
export const place = (at) => (at ? `${basename(at.file)}:${at.line}` : "no location");
export const shortName = (op) => op.slice(op.lastIndexOf(".") + 1);

/** `vector<64x128xf32>` is `64x128 f32`. */
export function shortType(type) {
  const found = /^[!\w.]+<((?:[\d?]+x)*)(!tt\.ptr|[^,<>]+)/.exec(type);
  return found ? `${found[1].slice(0, -1)} ${found[2].replace("!tt.", "")}`.trim() : type;
}

/** The coordinates of an element, given its row-major index. */
export function coordinates(index, shape) {
  const position = shape.map((_, axis) => {
    const stride = shape.slice(axis + 1).reduce((product, size) => product * size, 1);
    return Math.floor(index / stride) % shape[axis];
  });
  return `[${position.join(", ")}]`;
}

/** Sorted numbers with their runs joined: `0–3, 8`. */
export function runs(numbers) {
  const found = [];
  for (const n of numbers) {
    if (found.at(-1)?.[1] === n - 1) found.at(-1)[1] = n;
    else found.push([n, n]);
  }
  return found.map(([low, high]) => (low === high ? low : `${low}–${high}`)).join(", ");
}
