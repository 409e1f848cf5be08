// Creating and updating elements. All data from users is inserted as text, never as markup.

import { formatTime } from "./format.js";

const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/;
const NAME_BOUNDARY = /(?=[,;:] | [-→(])/g;

export const $ = (id) => document.getElementById(id);

// Without left-to-right marks, two adjacent Arabic or Hebrew names would be swapped, reversing a route.
const isolateBidiText = (text) => (RIGHT_TO_LEFT.test(text) ? text.replace(NAME_BOUNDARY, "\u200e") : text);

export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.map((child) => (typeof child === "string" ? isolateBidiText(child) : child)));
  return element;
}

// Returns a click handler that dispatches an "open" event, whose detail is `linkTarget`: a { kind, id }.
export function createOpenHandler(linkTarget) {
  return (event) => event.target.dispatchEvent(new CustomEvent("open", { bubbles: true, detail: linkTarget }));
}

// Makes `list` show `items`. Unchanged rows are reused, so a refresh disturbs no click, focus or scrolling.
export function updateList(list, items, renderItem = renderLine) {
  const itemsByKey = new Map(items.map((item) => [JSON.stringify(item), item]));
  for (const row of [...list.children]) {
    if (!itemsByKey.has(row.key)) row.remove();
  }
  const rowsByKey = new Map([...list.children].map((row) => [row.key, row]));
  [...itemsByKey].forEach(([key, item], index) => {
    const row = rowsByKey.get(key) ?? Object.assign(renderItem(item), { key });
    if (list.children[index] !== row) list.insertBefore(row, list.children[index] ?? null);
  });
}

// Renders a line: a bold title, a text, and labels for any `tag` and `warning`. With `linkTarget`, the line is a
// button that opens that target.
function renderLine({ title = "", text = "", tag, warning, timeMs, isAlert, isNested, linkTarget }) {
  const children = [createElement("b", {}, title), " ", createElement("span", { className: isAlert ? "alert" : "" }, text)];
  if (tag) children.push(" ", createElement("mark", {}, tag));
  if (warning) children.push(" ", createElement("mark", { className: "alert" }, warning));
  if (timeMs) children.unshift(createElement("time", {}, formatTime(timeMs)));
  if (!linkTarget) return createElement("li", {}, ...children);
  const button = createElement("button", { onclick: createOpenHandler(linkTarget) }, ...children);
  return createElement("li", { linkTarget, className: isNested ? "nested" : "" }, button);
}
