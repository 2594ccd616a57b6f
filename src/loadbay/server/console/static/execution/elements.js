// Elements that outlive a redraw, so that scroll, selection and focus stay where they are. Text is only ever set as text.

export function element(tag, className = "", text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

/** Returns `keep(key, make)`, which makes an element the first time that its key is asked for. */
export function keeper() {
  const kept = new Map();
  return (key, make) => kept.get(key) ?? kept.set(key, make()).get(key);
}

export function say(node, text) {
  if (node.textContent !== text) node.textContent = text;
  return node;
}

/** Makes these the children of `parent`, moving only those that are out of place. */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
  return parent;
}
