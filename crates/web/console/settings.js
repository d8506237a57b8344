// The daemon's settings, and where each value came from.

import { card, fill, get, h, searchBox, table } from "./dom.js";

export function settings() {
  const list = h("div");
  let all = [];
  const search = searchBox("Name, value or description", () => draw());
  const isChanged = (setting) => setting.origin !== "default";
  const columns = [
    ["Setting", (it) => [h("code", it.name), h("p.muted", describe(it))], "prose"],
    ["Value", (it) => [h("code", it.value || "–"), isChanged(it) && it.default && h("p.muted", `default ${it.default}`)], "value"],
    ["Origin", (it) => h(isChanged(it) ? "span.chip.changed" : "span.muted", it.origin), "value"],
    ["Scope", (it) => it.scope ?? "–", "narrow.muted"],
  ];
  function draw() {
    const words = search.value.toLowerCase();
    const found = all.filter((it) => [it.name, it.value, it.description].join(" ").toLowerCase().includes(words));
    fill(list, table(columns, found.sort((left, right) => isChanged(right) - isChanged(left)), "No setting matches."));
  }
  return {
    element: card(["Settings", h("span.tools", search)], list),
    load: () => get("settings"),
    show(latest) {
      all = latest;
      draw();
    },
  };
}

/** Descriptions are Markdown with links and code. */
function describe({ description }) {
  const parts = (description ?? "").replace(/\[(.*?)\]\(.*?\)/g, "$1").split("`");
  return parts.map((part, index) => (index % 2 ? h("code", part) : part));
}
