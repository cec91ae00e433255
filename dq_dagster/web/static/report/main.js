// The frame of the monitoring report, its filters, and which view is on show.

import { badge, counted, day, fill, h } from "../dom.js";
import { address, amend, link } from "./address.js";
import { openIncidents, report } from "./data.js";
import { lacking, nothing, pairs } from "./parts.js";
import { STATUSES, iso, when } from "./status.js";
import { tablePage } from "./table.js";
import { NO_OWNER, VIEWS, byOwner } from "./views.js";

const TITLE = document.title;
const DAY_SECONDS = 86400;
const tabs = h("nav", { "aria-label": "Views" });
const main = h("main", { tabindex: -1 });
/** So that the way back from a table leads to the same place in the list. */
const scrolled = new Map();

function filtered(view) {
  const list = h("div.view");
  function draw() {
    const { q = "", status, owner } = address();
    const words = q.toLowerCase().split(/\s+/);
    const finds = (table, ...texts) => {
      const text = [table.name, ...table.owners, ...texts].join("\n").toLowerCase();
      return words.every((word) => text.includes(word));
    };
    const owns = ({ owners }) => !owner || (owners.length ? owners.includes(owner) : owner === NO_OWNER);
    const has = (own) => !view.statuses.includes(status) || own === status;
    fill(list, view.content(report.tables.filter(owns), finds, has));
  }
  const changes = (key) => (event) => {
    amend({ [key]: event.target.value });
    draw();
    drawTabs();
  };
  const choice = (key, label, all, options) =>
    h(
      "select",
      { "aria-label": label, onchange: changes(key) },
      [["", all], ...options].map(([value, text]) => h("option", { value, selected: value === address()[key] }, text)),
    );
  const statuses = view.statuses.map((status) => [status, `${STATUSES[status].symbol} ${STATUSES[status].word}`]);
  const owners = new Set([...byOwner(report.tables).map(([owner]) => owner), address().owner].filter(Boolean));
  draw();
  return [
    h(
      "div.row.wrap.filters",
      { role: "search" },
      h("input", { type: "search", placeholder: "Search  /", "aria-label": "Search", value: address().q, oninput: changes("q") }),
      statuses.length > 0 && choice("status", "Status", "Any status", statuses),
      choice("owner", "Owner", "Any owner", [...owners].map((owner) => [owner, owner === NO_OWNER ? "No owner" : owner])),
    ),
    list,
  ];
}

function drawTabs() {
  const { table, view = "", q, owner } = address();
  const open = pairs(report.tables, openIncidents);
  const tone = open.some(([, incident]) => incident.severity === "error") ? "bad" : "warn";
  fill(
    tabs,
    [...VIEWS].map(([name, { title }]) =>
      h(
        "a",
        { href: link(table ? { view: name } : { view: name, q, owner }), "aria-current": !table && name === view ? "page" : null },
        title,
        name === "incidents" && open.length > 0 && [" ", badge(tone, open.length)],
      ),
    ),
  );
}

async function show(event) {
  const { hash } = location;
  if (event) scrolled.set(new URL(event.oldURL).hash, scrollY);
  const wanted = address();
  const table = report.tables.find(({ id }) => id === wanted.table) ?? report.tables.find(({ name }) => name === wanted.table);
  const view = VIEWS.get(wanted.view) ?? VIEWS.get("");
  const missing = () => nothing(`The table ${wanted.table} is not in this report.`);
  const notice = wanted.view && !VIEWS.has(wanted.view) && lacking(`view ${wanted.view}`, "It shows the overview instead.");
  const content = table ? await tablePage(table) : wanted.table ? missing() : [notice, filtered(view)];
  // The reader may have moved on while the table was being decoded.
  if (hash !== location.hash) return;
  document.title = `${table?.name ?? view.title} · ${TITLE}`;
  drawTabs();
  fill(main, content).focus({ preventScroll: true });
  scrollTo(0, (!table && scrolled.get(hash)) || 0);
}

function ageNotice() {
  const days = Math.floor((Date.now() / 1000 - report.writtenAt) / DAY_SECONDS);
  const text = `This report is ${counted(days, "day")} old. It shows how things stood on ${when(report.writtenAt)}.`;
  return days > 0 && h("p.notice.warn.age", text);
}

addEventListener("hashchange", show);
addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, select")) {
    event.preventDefault();
    search.select();
  }
});

const range = `${day(iso(report.span[0]))} to ${day(iso(report.span[1] - 1))}`;
document.body.append(
  h(
    "header",
    h(
      "div.bar",
      h("div.row", h("h1", TITLE), badge("quiet", report.target), report.withRows && badge("info", "Holds rows")),
      tabs,
      h("p.muted.small.dates", range, h("br"), `Written ${when(report.writtenAt)}`),
    ),
    ageNotice(),
  ),
  main,
);
show();
