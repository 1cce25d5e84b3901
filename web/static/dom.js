// Every text reaches the page through these, as a text node: never as markup, and never as a link.

export const $ = (id) => document.getElementById(id);

export function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

export const count = (value) => Math.round(value).toLocaleString("en");
export const figure = (value) => (Number.isFinite(value) ? value.toFixed(3) : "–");
export const row = (tag, ...cells) => el("tr", "", ...cells.map((cell) => el(tag, "", cell)));
