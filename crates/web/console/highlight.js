// Colours HiveQL. Every character of the text is kept, so the result can lie under a text area.

import { h } from "./dom.js";

const KEYWORDS = new Set(
  `add all alter analyze and as asc between by cache case cast create cross cube database delete desc describe
  distinct drop else end except exists explain external false from full grant group having if in inner insert
  intersect interval into is join lateral left like limit load location matched materialized merge not null on
  or order outer over overwrite partition partitioned revoke right rollup select semi set show stored table
  then to true truncate union update use using values view when where window with`.split(/\s+/),
);
const TOKEN = /(--.*|\/\*[^]*?(?:\*\/|$))|('(?:[^'\\]|\\[^])*'?|"(?:[^"\\]|\\[^])*"?)|`[^`]*`?|(\d[\w.]*)|\w+/g;
/** A longer text stays plain. */
const MOST_CHARACTERS = 100_000;

export function highlight(sql) {
  if (sql.length > MOST_CHARACTERS) return [sql];
  const parts = [];
  let end = 0;
  for (const { 0: text, 1: comment, 2: string, 3: number, index } of sql.matchAll(TOKEN)) {
    const kind = comment ? "comment" : string ? "string" : number ? "number" : KEYWORDS.has(text.toLowerCase()) && "keyword";
    if (!kind) continue;
    parts.push(sql.slice(end, index), h(`span.sql-${kind}`, text));
    end = index + text.length;
  }
  return [...parts, sql.slice(end)];
}
