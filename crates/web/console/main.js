// Picks the page that the address names, and keeps it fresh while it is seen.
//
// A page is a function that returns `{ element, load, show }`. `load` asks the server, and `show` draws
// the answer. The page is given `refresh`, which does both at once.

import { cache } from "./cache.js";
import { daemons } from "./daemons.js";
import { fill, get, h } from "./dom.js";
import { pools } from "./pools.js";
import { queries } from "./queries.js";
import { query } from "./query.js";
import { settings } from "./settings.js";
import { sql } from "./sql.js";

const REFRESH_MILLISECONDS = 1500;
const PAGES = { Queries: queries, SQL: sql, Cache: cache, Daemons: daemons, Pools: pools, Settings: settings };
const DAEMON_PAGES = ["Daemons", "Cache", "Settings"];

const trouble = document.getElementById("trouble");
let [session, current, timer] = [];
let isPressed = false;
let lastTicket = 0;

function report(error) {
  trouble.hidden = !error;
  trouble.textContent = error?.message ?? "";
}

async function refresh() {
  clearTimeout(timer);
  const [page, ticket] = [current, ++lastTicket];
  if (!page.load) return;
  try {
    const answer = document.hidden && page.shown ? null : await page.load();
    if (ticket !== lastTicket) return;
    const text = JSON.stringify(answer);
    // Drawing would take a click's target away, or the text that is being copied.
    const isInUse = page.shown && (isPressed || getSelection().containsNode(page.element, true) && !getSelection().isCollapsed);
    if (answer !== null && text !== page.shown && !isInUse) {
      page.shown = text;
      page.show(answer);
    }
    report(null);
  } catch (error) {
    if (ticket !== lastTicket) return;
    report(error);
  }
  timer = setTimeout(refresh, REFRESH_MILLISECONDS);
}

function route() {
  const [, name, id] = location.hash.split("/");
  const titles = session.role === "daemon" ? DAEMON_PAGES : Object.keys(PAGES);
  const title = titles.find((title) => title.toLowerCase() === name) ?? titles[0];
  const link = (other) => h("a", { href: `#/${other.toLowerCase()}`, "aria-current": other === title && "page" }, other);
  fill(document.getElementById("pages"), titles.map(link));
  document.title = `${title} · llap`;
  current = (title === "Queries" && id ? query : PAGES[title])({ session, id, refresh, report });
  fill(document.getElementById("page"), current.element);
  report(null);
  scrollTo(0, 0);
  refresh();
}

addEventListener("pointerdown", () => (isPressed = true));
for (const event of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(event, () => (isPressed = false));

try {
  session = await get("session");
  fill(document.getElementById("who"), h("b", session.user), ` · ${session.host} · ${session.role} · ${session.version}`);
  addEventListener("hashchange", route);
  route();
} catch (error) {
  report(error);
}
