// Builds the page from elements and text. Nothing here, or anywhere in the console, parses markup.

/** @typedef {Node | string | number | null | undefined | false} Child */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

/** A table shows no more rows than this, and says so. */
const ROWS_MAX = 1000;

/** @param {Child[]} children */
function nodes(children) {
  const present = children.filter((child) => child !== null && child !== undefined && child !== false);
  return present.map((child) => (child instanceof Node ? child : document.createTextNode(String(child))));
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(children));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Changes only what differs, so that a selection, a click and a scroll position outlast each refresh.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function update(parent, ...children) {
  const [old, wanted] = [[...parent.childNodes], nodes(children)];
  old.slice(wanted.length).forEach((node) => node.remove());
  wanted.forEach((node, index) => {
    const own = old[index];
    if (own instanceof HTMLDetailsElement && node instanceof HTMLDetailsElement) node.open = own.open && own.dataset.at === node.dataset.at;
    if (!own) parent.append(node);
    else if (own instanceof Element && node instanceof Element && own.cloneNode().isEqualNode(node.cloneNode())) {
      update(own, ...node.childNodes);
    } else if (!own.isEqualNode(node)) own.replaceWith(node);
  });
}

/**
 * A column is its heading, its cell and its class.
 * @template R
 * @param {[Child, (row: R) => Child, string?][]} columns
 * @param {R[]} rows
 * @param {string} empty
 */
export function table(columns, rows, empty = "None.") {
  if (rows.length === 0) return h("p", { class: "empty" }, empty);
  const heading = columns.map(([name, , kind]) => h("th", { class: kind === "number" && kind }, name instanceof Node ? name.cloneNode(true) : name));
  const line = (/** @type {R} */ row) => h("tr", {}, ...columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row))));
  return h(
    "div",
    { class: "scroll" },
    h("table", {}, h("thead", {}, h("tr", {}, ...heading)), h("tbody", {}, ...rows.slice(0, ROWS_MAX).map(line))),
    rows.length > ROWS_MAX && h("p", { class: "empty" }, `${rows.length - ROWS_MAX} more are not shown.`),
  );
}

/**
 * @param {string | null} title
 * @param {Child[]} children
 */
export function card(title, ...children) {
  return h("section", { class: "card" }, title && h("h2", {}, title), ...children);
}

/** @param {[string, Child, (string | false)?][]} all A label, a value and its tone. */
export function tiles(all) {
  const tile = (/** @type {(typeof all)[0]} */ [label, value, tone]) =>
    h("div", { class: "card tile" }, h("span", {}, label), h("b", { class: tone }, value));
  return h("div", { class: "tiles" }, ...all.map(tile));
}

/**
 * @param {string} text
 * @param {"good" | "warn" | "bad" | "dim"} tone
 */
export function badge(text, tone) {
  return h("span", { class: `badge ${tone}` }, text);
}

/**
 * @param {"topics" | "groups" | "jobs" | "sql"} section
 * @param {string} name
 */
export function link(section, name, text = name) {
  return h("a", { href: `#/${section}/${encodeURIComponent(name)}` }, text);
}

/**
 * @param {"Topics" | "Groups" | "Jobs"} section
 * @param {string} name
 */
export function title(section, name) {
  return h("h1", {}, h("a", { href: `#/${section.toLowerCase()}` }, `${section} / `), h("bdi", {}, name));
}

/**
 * @param {string} label
 * @param {() => void} act
 */
export function button(label, act, kind = "") {
  return Object.assign(h("button", { type: "button", class: kind }, label), { onclick: act });
}

/** A box for a part of a name. `onChange` follows each key. */
export function filter(/** @type {() => void} */ onChange) {
  const box = Object.assign(h("input", { type: "search", placeholder: "Filter by name", "aria-label": "Filter by name" }), { oninput: onChange });
  return { box, takes: (/** @type {string} */ name) => name.toLowerCase().includes(box.value.trim().toLowerCase()) };
}
