// A stored solve, perhaps with other options laid over it (a trial), and questions about it.

import { current, link } from "../address.js";
import { Refusal, get, post, solvePath, token } from "../api.js";
import { Model } from "./model.js";

const LISTS = ["force", "set_aside"];
const FLAGS = ["repair", "reswizzle", "presolve"];

let latest = null;

/** A link can come from anyone, so it may only change the options that fixes and what-ifs do. */
function readTrial(text) {
  if (!text) return null;
  const allowed = ([name, value]) =>
    LISTS.includes(name)
      ? Array.isArray(value)
      : FLAGS.includes(name) && typeof value === "boolean";
  try {
    const entries = Object.entries(JSON.parse(text));
    if (entries.every(allowed)) return Object.fromEntries(entries);
  } catch {
    // What is not JSON is refused in the same words.
  }
  throw new Refusal({ detail: "This link is damaged: it has options that cannot be tried." });
}

class Solve {
  /** Null until `view` has been awaited. */
  model = null;
  #viewed = null;

  constructor(id, stored, tried) {
    Object.assign(this, { id, stored, tried, trial: readTrial(tried), result: stored.result });
    this.options = { ...stored.request?.options, ...this.trial };
  }

  ask(verb, options) {
    const asked = { ...this.options, smt2: false, edits: false, ...options };
    return post(`v1/${verb}`, { ...this.stored.request, options: asked });
  }

  /** A solve that ran out of time would do so again, so it is repeated only for a named tab. */
  needsView(tab) {
    if (!this.result) return false;
    return tab
      ? tab !== "solver"
      : this.result.status !== "unknown" || this.result.conflict !== null;
  }

  /** The server keeps no view: this solves again, or takes that from the cache. */
  async view() {
    this.#viewed ??= this.ask(this.stored.summary.verb, { view: true });
    const result = await this.#viewed.catch((error) => {
      this.#viewed = null;
      throw error;
    });
    if (result.view) this.model ??= new Model(result.view, this.stored);
    // After a time-out, or under newer rules, the second answer can differ from the stored one.
    const { cost, status } = this.stored.result;
    this.differs = !this.trial && (result.cost !== cost || result.status !== status);
    if (this.trial || this.differs) this.result = result;
  }

  picture = (asked) =>
    post(`${solvePath(this.id)}/picture`, { ...asked, options: this.trial ?? {} });

  link(tab, parameters = {}) {
    const { value, op } = current().parameters;
    const kept = "value" in parameters ? {} : { value, op };
    return link(["solves", this.id, tab], { ...kept, ...parameters, try: this.tried });
  }

  tryLink(options, ...tab) {
    return link(["solves", this.id, ...tab], {
      value: current().parameters.value,
      try: JSON.stringify({ ...this.trial, ...options }),
    });
  }
}

/** Going from tab to tab asks the server nothing again. */
export async function open(id, tried) {
  if (latest?.id !== id || latest.token !== token())
    latest = { id, token: token(), stored: get(solvePath(id)), solve: null };
  const entry = latest;
  const stored = await entry.stored.catch((error) => {
    if (latest === entry) forget();
    throw error;
  });
  if (!entry.solve || entry.solve.tried !== tried) entry.solve = new Solve(id, stored, tried);
  const { solve } = entry;
  if (solve.trial && stored.result) await solve.view();
  return solve;
}

export function forget() {
  latest = null;
}
