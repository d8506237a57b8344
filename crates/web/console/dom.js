// Builds elements and asks the server. A string only ever becomes a text node, so no name, query or
// error can become markup.

const SVG = "http://www.w3.org/2000/svg";

/** `spec` is a tag with classes, such as "div.card". Properties that begin with "on" are listeners. */
export function h(spec, ...children) {
  return build(spec, (tag) => document.createElement(tag), children);
}

export function svg(spec, ...children) {
  return build(spec, (tag) => document.createElementNS(SVG, tag), children);
}

function build(spec, create, children) {
  const [tag, ...classes] = spec.split(".");
  const element = create(tag);
  element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (name === "style") Object.assign(element.style, value);
      else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
      else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
    }
  }
  return fill(element, children);
}

/** Replaces the children. Those that are null or false are left out. */
export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child != null && child !== false) fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}

export function get(name, parameters = {}) {
  return answer(fetch(`api/${name}?${new URLSearchParams(parameters)}`));
}

export function post(name, body) {
  const headers = { "Content-Type": "application/json" };
  // A kill must outlive the page that sends it as it closes.
  const keepalive = name === "kill";
  return answer(fetch(`api/${name}`, { method: "POST", headers, body: JSON.stringify(body), keepalive }));
}

async function answer(request) {
  const response = await request.catch(() => Promise.reject(new Error("The server does not answer.")));
  if (response.ok) return response.json();
  const body = await response.json().catch(() => ({}));
  throw Object.assign(new Error(body.error ?? `Error ${response.status}`), { status: response.status });
}

export function card(title, ...content) {
  return h("section.card", title && h("h2", title), content);
}

export function tiles(...items) {
  const tile = ([label, value, note]) => h("div.tile", h("span", label), h("b", value), h("small", note ?? "\u00a0"));
  return h("div.tiles", items.filter(Boolean).map(tile));
}

/** A column is a title, a function from an item to its cell, and perhaps a class. */
export function table(columns, items, nothing = "Nothing to show.") {
  if (!items.length) return empty(nothing);
  columns = columns.filter(Boolean);
  const head = h("tr", columns.map(([title, , kind = ""]) => h(`th.${kind}`, title)));
  const row = (item) => h("tr", columns.map(([, cell, kind = ""]) => h(`td.${kind}`, [cell(item)])));
  return h("div.scroll", h("table", h("thead", head), h("tbody", items.map(row))));
}

export function empty(text) {
  return h("p.empty", text);
}

/** `part` is from 0 to 1. */
export function bar(part, kind = "") {
  const width = `${Math.min(Math.max(part || 0, 0), 1) * 100}%`;
  return h(`span.bar.${kind}`, h("i", { style: { width } }));
}

export function badge(state) {
  const words = state.toLowerCase().replaceAll("_", " ");
  return h(`span.badge.${words.split(" ")[0]}`, words);
}

export function searchBox(placeholder, oninput) {
  return h("input", { type: "search", placeholder, "aria-label": placeholder, oninput });
}
