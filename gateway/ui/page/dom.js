// Making elements, and keeping them up to date. A string only ever becomes a text node.

import { spelledOut } from "./invisible.js";

/** Returns the nodes for nested lists of elements, strings and numbers. It skips false, null and undefined. */
function nodesOf(children) {
  return [children].flat(Infinity)
    .filter((child) => child !== false && child != null)
    .map((child) => (child instanceof Node ? child : new Text(spelledOut(String(child)))));
}

function setAttribute(element, name, value) {
  if (name === "style") element.style.cssText = value; // the content policy forbids the attribute
  else element.setAttribute(name, value);
}

/** Makes an element: h("a.muted", { href }, "text"). The attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (value !== false && value != null) setAttribute(element, name, value);
    }
  }
  element.append(...nodesOf(children));
  return element;
}

/** Gives an element new children. It changes only what differs, so that the focus and a selection outlast an update. */
export function update(parent, children) {
  const wanted = nodesOf(children);
  const present = [...parent.childNodes];
  present.slice(wanted.length).forEach((node) => node.remove());
  wanted.forEach((node, i) => {
    const old = present[i];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (node instanceof Text) old.data === node.data || (old.data = node.data);
    else updateElement(old, node);
  });
}

function updateElement(old, wanted) {
  for (const name of old.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) !== value) setAttribute(old, name, value);
  }
  update(old, [...wanted.childNodes]);
}
