// The part of the address after "#", which holds all that a link must bring back.

import { query } from "./api.js";

export function current() {
  const [path, ...rest] = location.hash.slice(1).split("?");
  const parameters = Object.fromEntries(new URLSearchParams(rest.join("?")));
  return { path: path.split("/").filter(Boolean), parameters };
}

export const link = (path, parameters = {}) => `#/${path.join("/")}${query(parameters)}`;

/** Changes parameters in place: the page is not drawn again, and the history does not grow. */
export function remember(changes) {
  const { path, parameters } = current();
  history.replaceState(history.state, "", link(path, { ...parameters, ...changes }));
}

/** Notes how far down the reader is, for when Back returns here. */
export const keepPlace = () =>
  history.replaceState({ top: document.querySelector("main").scrollTop }, "");

export const returnToPlace = () => document.querySelector("main").scrollTo(0, history.state?.top);
