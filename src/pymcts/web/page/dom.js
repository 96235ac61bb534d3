// Builds elements. A string always becomes text, and never markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function shape(tag, attributes = {}, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// Replaces the children. If one had the focus, it passes to the one that takes its place.
export function refill(parent, children) {
  const focused = [...parent.children].indexOf(document.activeElement);
  parent.replaceChildren(...children);
  if (focused >= 0) (children[focused] ?? children.at(-1))?.focus();
}

export const count = new Intl.NumberFormat("en", { notation: "compact" }).format;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const figure = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;
