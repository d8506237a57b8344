// The front page: charts, the statements that run, and those that have ended.

import { charts } from "./charts.js";
import { badge, bar, card, fill, get, h, post, searchBox, table } from "./dom.js";
import { count, duration, hitRate, moment, percent } from "./format.js";
import { highlight } from "./highlight.js";

const PAGE_ROWS = 50;

export function killButton(record, { refresh, report }) {
  const onclick = ({ target }) => {
    target.disabled = true;
    post("kill", { id: record.id }).then(refresh, report);
  };
  return h("button.danger", { onclick }, "Kill");
}

export function queryAddress(record) {
  return `#/queries/${encodeURIComponent(record.id)}`;
}

export function queries(page) {
  const [top, running, ended] = [h("div"), h("div", { id: "running" }), h("div", { id: "ended" })];
  const wanted = { search: "", state: "", limit: PAGE_ROWS };
  const narrow = (name) => (event) => {
    Object.assign(wanted, { [name]: event.target.value, limit: PAGE_ROWS });
    page.refresh();
  };
  const states = ["Finished", "Failed", "Cancelled"].map((name) => h("option", { value: name.toUpperCase() }, name));
  const filters = h(
    "span.tools",
    searchBox("Text, user, table or id", narrow("search")),
    h("select", { onchange: narrow("state"), "aria-label": "State" }, h("option", { value: "" }, "Any state"), states),
  );
  const text = (record) => h("a.sql", { href: queryAddress(record) }, highlight(record.text.replace(/\s*--.*|\s+/g, " ")));
  const common = [
    ["State", (it) => badge(it.state), "narrow"],
    ["Started", (it) => moment(it.started_ms), "narrow.muted"],
    ["User", (it) => it.user, "narrow"],
    ["Statement", text, "wide"],
  ];
  const time = ["Time", (it) => duration(it.elapsed_us), "number"];
  const runningColumns = [
    ...common,
    ["Pool", (it) => it.pool ?? "–", "narrow.muted"],
    ["Progress", (it) => h("span.meter", bar(it.part_done), percent(it.part_done)), "number"],
    time,
    ["", (it) => killButton(it, page), "number"],
  ];
  const endedColumns = [
    ...common,
    ["Rows", (it) => count(it.modified_rows ?? it.rows), "number"],
    ["Cache hits", (it) => (it.is_reused ? "result" : hitRate(it.scan)), "number"],
    time,
  ];
  const showMore = () => {
    wanted.limit += PAGE_ROWS * 4;
    page.refresh();
  };
  return {
    element: h("div.stack", top, card("Running", running), card(["History", filters], ended)),
    load: () => Promise.all([get("samples"), get("queries", wanted)]),
    show([samples, list]) {
      const more = list.count - list.ended.length;
      fill(top, charts(samples));
      fill(running, table(runningColumns, list.running, "Nothing is running."));
      fill(
        ended,
        table(endedColumns, list.ended, wanted.search || wanted.state ? "No statement matches." : "No statement has ended yet."),
        more > 0 && h("p.empty", h("button", { onclick: showMore }, `Show more of ${count(more)} older`)),
      );
    },
  };
}
