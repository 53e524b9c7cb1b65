// The REST API. Paths are relative, so that the dashboard also works behind a proxy's prefix.

const TOKEN = "tilesat.token";

/** Tells of "unauthorized" when the server asks for a token. */
export const events = new EventTarget();

export class Refusal extends Error {
  name = "Refusal";

  constructor({ code, detail, location }) {
    super(detail);
    Object.assign(this, { code, location });
  }
}

export const token = () => sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN);

export function setToken(value, remember) {
  for (const storage of [sessionStorage, localStorage]) storage.removeItem(TOKEN);
  if (value) (remember ? localStorage : sessionStorage).setItem(TOKEN, value);
}

const otherTabs = new BroadcastChannel(TOKEN);

/** Loading the page again leaves nothing that was fetched with the token. */
export function forgetToken() {
  setToken(null);
  otherTabs.postMessage("forget");
  location.reload();
}

otherTabs.addEventListener("message", () => {
  sessionStorage.removeItem(TOKEN);
  location.reload();
});
addEventListener("storage", ({ key }) => (key ?? TOKEN) === TOKEN && location.reload());
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

export function query(fields) {
  const text = new URLSearchParams(
    Object.entries(fields).filter(([, v]) => v || v === 0),
  ).toString();
  return text && `?${text}`;
}

/** `body` is a Blob, which goes as it is, or else anything that JSON can hold. */
export async function send(method, path, body) {
  const headers = token() ? { authorization: `Bearer ${token()}` } : {};
  if (body !== undefined) {
    const raw = body instanceof Blob;
    headers["content-type"] = raw ? "application/octet-stream" : "application/json";
    body = raw ? body : JSON.stringify(body);
  }
  const response = await fetch(path, { method, headers, body }).catch(() => {
    throw new Refusal({ code: "unreachable", detail: "The server does not answer." });
  });
  if (response.ok) return response;
  if (response.status === 401) events.dispatchEvent(new Event("unauthorized"));
  const otherwise = { code: "http", detail: `The server answered with status ${response.status}.` };
  throw new Refusal(await response.json().catch(() => otherwise));
}

const exactly = (_, value, { source } = {}) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && /^-?\d+$/.test(source)
    ? BigInt(source)
    : value;

/** For an answer whose integers may be over 2^53. */
export const postExactly = async (path, body) =>
  JSON.parse(await (await send("POST", path, body)).text(), exactly);
export const get = async (path) => (await send("GET", path)).json();
export const post = async (path, body) => (await send("POST", path, body)).json();
export const solvePath = (id) => `v1/solves/${encodeURIComponent(id)}`;
