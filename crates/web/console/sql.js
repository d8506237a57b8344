// An editor, a schema browser and results. The page is built once, so it keeps them while others are shown.

import { card, empty, fill, get, h, post, searchBox, table } from "./dom.js";
import { count, duration, hitRate, plural } from "./format.js";
import { highlight } from "./highlight.js";
import { queryAddress } from "./queries.js";

const NUMERIC = /^(tinyint|smallint|int|bigint|float|double|decimal)(\(|$)/;
const EXAMPLE = "SELECT * FROM sys.queries LIMIT 10";

let [page, draft] = [];

/** Opens the page with a text, and does not run it. */
export function edit(text, database) {
  draft = { text, database };
  location.hash = "#/sql";
}

export function sql({ report }) {
  page ??= build(report);
  if (draft) page.take(draft);
  draft = null;
  page.browse();
  return { element: page.element };
}

function build(report) {
  const [shadow, results, tree] = [h("pre", { "aria-hidden": true }), h("div.stack", { id: "results" }), h("div.tree")];
  const paint = () => fill(shadow, highlight(input.value), "\n");
  const onkeydown = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    run();
  };
  const input = h("textarea", { oninput: paint, onkeydown, spellcheck: "false", placeholder: EXAMPLE, "aria-label": "SQL" });
  const chooser = h("select", { onchange: () => browse(chooser.value), "aria-label": "Database" });
  const search = searchBox("Table or column", () => drawTree());
  const runButton = h("button.primary", { onclick: run }, "Run");
  const cancelButton = h("button.danger", { onclick: cancel, hidden: true }, "Cancel");
  const [opened, clock] = [new Set(), h("span.muted")];
  let [database, tables, tag] = ["default", [], null];

  async function browse(wanted = database) {
    database = wanted;
    try {
      const [names, found] = await Promise.all([get("databases"), get("tables", { database })]);
      if (wanted !== database) return;
      if (!names.includes(database) && database !== "default") return browse("default");
      // A first visit opens a database that has something to show.
      const other = names.find((name) => !["default", "information_schema", "sys"].includes(name));
      const isFirst = !chooser.options.length;
      fill(chooser, names.map((name) => h("option", { selected: name === database }, name)));
      if (isFirst && database === "default" && !found.length && other && !input.value) return browse(other);
      tables = found;
      drawTree();
    } catch (error) {
      report(error);
    }
  }

  function drawTree() {
    const words = search.value.toLowerCase();
    const branch = (it) => {
      const columns = it.name.includes(words) ? it.columns : it.columns.filter((column) => column.name.includes(words));
      const key = `${database}.${it.name}`;
      const leaf = ({ name, type, comment, is_partition }) =>
        h("button", { onclick: () => insert(name), title: comment ?? type }, h("span", name), h("small", type, is_partition && " · partition"));
      const leaves = h("div.leaves");
      const ontoggle = ({ target }) => {
        if (!words) target.open ? opened.add(key) : opened.delete(key);
        fill(leaves, target.open && [h("button.name", { onclick: () => insert(it.name) }, "Insert its name"), columns.map(leaf)]);
      };
      const open = opened.has(key) || !it.name.includes(words);
      return columns.length > 0 && h("details", { open, ontoggle }, h("summary", it.name, it.is_view && h("small", "view")), leaves);
    };
    const branches = tables.map(branch).filter(Boolean);
    fill(tree, branches.length ? branches : empty("No tables."));
  }

  function insert(name) {
    input.setRangeText(`\`${name.replaceAll("`", "``")}\``, input.selectionStart, input.selectionEnd, "end");
    input.focus();
    paint();
  }

  function cancel() {
    if (tag) post("kill", { id: tag }).catch(report);
  }

  async function run() {
    if (tag) return;
    const text = input.value.slice(input.selectionStart, input.selectionEnd).trim() || input.value.trim() || EXAMPLE;
    const began = performance.now();
    const ticker = setInterval(() => fill(clock, duration((performance.now() - began) * 1000)), 200);
    const setTag = (next) => ([tag, runButton.disabled, cancelButton.hidden] = [next, Boolean(next), !next]);
    setTag(`console-${crypto.getRandomValues(new Uint32Array(1))[0].toString(36)}`);
    try {
      const answer = await post("sql", { sql: text, database, tag });
      fill(results, answer.results.map(result));
      const mayHaveChanged = answer.results.some((it) => !it.columns && !it.error);
      if (mayHaveChanged) browse(answer.database);
    } catch (error) {
      fill(results, h("pre.error", error.message));
    }
    clearInterval(ticker);
    fill(clock);
    setTag(null);
  }

  addEventListener("pagehide", cancel);
  const hint = h("span.muted.hint", "Ctrl+Enter runs the selection, or everything");
  const editor = card(null, h("div.editor", shadow, input), h("div.actions", runButton, cancelButton, clock, hint));
  return {
    element: h("div.workbench", card("Schema", h("div.pickers", chooser, search), tree), h("div.stack", editor, results)),
    browse: () => browse(),
    take(draft) {
      [input.value, database] = [draft.text, draft.database];
      paint();
    },
  };
}

function result({ columns, rows, is_cut, log, error, summary }) {
  const lines = log.length > 0 && h("pre.log", log.join("\n"));
  if (error) return [h("pre.error", error), lines];
  const outcome = columns ? plural(rows.length, "row") : summary.modified_rows == null ? "Done" : `${plural(summary.modified_rows, "row")} changed`;
  const cached = summary.scan.cache_hits + summary.scan.cache_misses > 0 && ` · ${hitRate(summary.scan)} from the cache`;
  const title = [
    is_cut ? `The first ${count(rows.length)} rows` : outcome,
    h("span.muted", duration(summary.elapsed_us), summary.is_reused ? " · from the results cache" : cached),
    h("span.tools", h("a", { href: queryAddress(summary) }, "Plan and stages")),
  ];
  const column = ({ name, type }, index) => [
    [name, h("small", type)],
    (row) => row[index] ?? h("i.muted", "NULL"),
    NUMERIC.test(type) ? "cell.number" : "cell",
  ];
  return card(title, lines, columns && h("div.rows", table(columns.map(column), rows, "No rows.")));
}
