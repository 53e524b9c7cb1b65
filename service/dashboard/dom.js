// Builds elements. A string only ever becomes a text node or an attribute's value, never markup.

const SVG = "http://www.w3.org/2000/svg";
const isShown = (child) => child !== null && child !== undefined && child !== false;
const isAttributes = (item) => item?.constructor === Object;

/** Replaces the children. Lists are flattened, and null, undefined and false are left out. */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity).filter(isShown)) element.append(child);
  return element;
}

function build(create, selector, items) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  if (classes.length) element.setAttribute("class", classes.filter(Boolean).join(" "));
  for (const [name, value] of Object.entries(isAttributes(items[0]) ? items.shift() : {})) {
    if (!isShown(value)) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name !== "style") element.setAttribute(name, value === true ? "" : value);
    else for (const entry of Object.entries(value)) element.style.setProperty(...entry);
  }
  return fill(element, items);
}

/** `h("a.quiet", { href }, "text")`. The attributes may be left out. */
export const h = (selector, ...items) =>
  build((tag) => document.createElement(tag), selector, items);

export const svg = (selector, ...items) =>
  build((tag) => document.createElementNS(SVG, tag), selector, items);

/** Runs `draw` once in the next frame, however often the returned function is called. */
export function onceAFrame(draw) {
  let pending = false;
  return () => {
    if (pending) return;
    pending = true;
    requestAnimationFrame(() => {
      pending = false;
      draw();
    });
  };
}

/** Calls `actions[event.key]`, unless the key is part of one of the browser's shortcuts. */
export function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(actions, event.key) || event.ctrlKey || event.metaKey || event.altKey)
      return;
    event.preventDefault();
    actions[event.key]();
  });
}
