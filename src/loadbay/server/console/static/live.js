// Keeps the parts of a page that have `data-live` current. Nodes are changed in place, so focus and selections stay.

import { html } from "./http.js";

const two = (number) => String(number).padStart(2, "0");

export function localTime(moment) {
  const at = new Date(moment);
  const day = `${at.getFullYear()}-${two(at.getMonth() + 1)}-${two(at.getDate())}`;
  return `${day} ${two(at.getHours())}:${two(at.getMinutes())}:${two(at.getSeconds())}`;
}

export function localize(root) {
  for (const time of root.querySelectorAll("time[data-local]")) time.textContent = localTime(time.dateTime);
  return root;
}

let newest = 0;

export async function refresh() {
  const turn = ++newest;
  const page = localize(await html(location.href));
  if (turn !== newest) return;
  const focused = document.activeElement;
  for (const part of document.querySelectorAll("[data-live]")) update(part, page.getElementById(part.id));
  // A row that has moved has lost the focus.
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
}

const keyOf = (node) => node.id || node.nodeName;

function update(old, fresh) {
  if (!fresh || old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  const spare = Map.groupBy(old.childNodes, keyOf);
  [...fresh.childNodes].forEach((child, place) => {
    const kept = spare.get(keyOf(child))?.shift();
    if (kept) update(kept, child);
    if (old.childNodes[place] !== (kept ?? child)) old.insertBefore(kept ?? child, old.childNodes[place] ?? null);
  });
  for (const nodes of spare.values()) for (const node of nodes) node.remove();
}
