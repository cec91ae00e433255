// The views across tables. Each takes the tables that pass the filters, and a test of the search's words.

import { counted, h, number } from "../dom.js";
import { address, link } from "./address.js";
import { added, checksOf, openIncidents, report } from "./data.js";
import { changeList, grid, incidentCards, nameOf, nothing, ownersOf, pairs, section, testList } from "./parts.js";
import { countedBy, ofSeverity, shareBar, sharePassed, statusBadge, tally, total } from "./status.js";
import { strip, stripAxis } from "./strip.js";

export const NO_OWNER = "(none)";
const INCIDENTS_ON_OVERVIEW = 3;
const PAGE = 200;

const tile = (title, figure, aside, ...rest) =>
  h("div.card.tile", h("h2.muted", title), h("p", h("strong", figure), " ", h("span.muted", aside)), rest);

export function checksTile(tables) {
  const checks = checksOf(tables);
  const [windows, runs] = [added(tables), added(tables.flatMap((table) => table.tests))].map(total);
  const of = [windows && counted(windows, "window"), runs && counted(runs, "test run")].filter(Boolean);
  const aside = of.length ? `of ${of.join(" and ")}` : "No check lies in this range";
  return tile("Checks passed", sharePassed(checks), aside, shareBar(checks), tally(checks));
}

/** A long list grows on request, so that the view is there at once. */
function paged(items, list) {
  if (items.length <= PAGE) return list(items);
  const all = () => shown.replaceChildren(list(items));
  const shown = h("div.stack", list(items.slice(0, PAGE)), h("button", { onclick: all }, `Show all ${number(items.length)}`));
  return shown;
}

function overview(all, finds, has) {
  const tables = all.filter((table) => has(table.status) && finds(table));
  if (!tables.length) return nothing("No table matches.");
  const open = pairs(tables, openIncidents);
  const statuses = countedBy(tables, (table) => table.status);
  const severities = countedBy(open, ([, incident]) => ofSeverity(incident.severity));
  const incidentsLink = (status) => link({ ...address(), view: "incidents", status });
  return [
    h(
      "div.tiles",
      tile(
        "Tables passing now",
        number(statuses.pass ?? 0),
        `of ${number(tables.length)}`,
        shareBar(statuses),
        tally(statuses, (status) => link({ ...address(), status })),
      ),
      checksTile(tables),
      tile("Open incidents", number(open.length), "", shareBar(severities), tally(severities, incidentsLink)),
    ),
    open.length > 0 &&
      section(
        "Open incidents",
        incidentCards(open.slice(0, INCIDENTS_ON_OVERVIEW)),
        open.length > INCIDENTS_ON_OVERVIEW && h("a", { href: incidentsLink() }, `All ${number(open.length)} open incidents`),
      ),
    section(
      "Tables",
      grid(["Status now", "Table", "Owners", [stripAxis(), "windows"], ["Passed", "number"]], tables.map(tableRow)),
    ),
  ];
}

const tableRow = (table) =>
  h(
    "tr",
    h("td", statusBadge(table.status)),
    h("td.words.lead", nameOf(table), h("div.muted.small", table.reasons.slice(0, 3).join(" "))),
    h("td.words", ownersOf(table)),
    h("td.track", strip(table)),
    h("td.number", { "data-label": "Passed" }, sharePassed(checksOf([table]))),
  );

function incidents(tables, finds, has) {
  const found = pairs(tables, (table) => table.incidents).filter(
    ([table, { severity, problems }]) => has(ofSeverity(severity)) && finds(table, ...problems.map(({ text }) => text)),
  );
  const [open, resolved] = [false, true].map((isOver) => found.filter(([, each]) => Boolean(each.resolvedAt) === isOver));
  return [
    section("Open", open.length ? incidentCards(open) : nothing("No open incident is to be shown.")),
    resolved.length > 0 && section("Ended", paged(resolved, incidentCards)),
  ];
}

function tests(tables, finds, has) {
  const all = pairs(tables, (table) => table.tests);
  if (!report.tables.some((table) => table.tests.length))
    return nothing("No dbt test ran in this range, or none was kept. The var dq:save_test_history keeps their results.");
  const found = all
    .filter(([table, test]) => has(test.status) && finds(table, test.name))
    .sort(([, a], [, b]) => (a.status === "pass") - (b.status === "pass"));
  return found.length ? paged(found, (some) => testList(some, { withTables: true })) : nothing("No test matches.");
}

function changes(tables, finds) {
  const found = pairs(tables, (table) => table.changes)
    .filter(([table, change]) => finds(table, change.text))
    .sort(([, a], [, b]) => b.at - a.at);
  if (!found.length) return nothing("No schema change is to be shown in this range.");
  return paged(found, (some) => changeList(some, { withTables: true }));
}

export function byOwner(tables) {
  const named = pairs(tables, ({ owners }) => (owners.length ? owners : [NO_OWNER]));
  return [...Map.groupBy(named, ([, owner]) => owner)]
    .map(([owner, own]) => [owner, own.map(([table]) => table)])
    .sort(([a], [b]) => a.localeCompare(b));
}

function owners(tables, finds, has) {
  const rows = byOwner(tables.filter((table) => has(table.status) && finds(table))).map(([owner, own]) =>
    h(
      "tr",
      h("td.words", h("a.name", { href: link({ owner }) }, owner === NO_OWNER ? "No owner" : owner)),
      h("td", tally(countedBy(own, (table) => table.status), (status) => link({ owner, status }))),
      h("td.number", { "data-label": "Open incidents" }, h("a", { href: link({ view: "incidents", owner }) }, number(pairs(own, openIncidents).length))),
      h("td.track", shareBar(checksOf(own))),
      h("td.number", { "data-label": "Passed" }, sharePassed(checksOf(own))),
    ),
  );
  const columns = ["Owner", "Tables now", ["Open incidents", "number"], ["Checks", "windows"], ["Passed", "number"]];
  return rows.length ? grid(columns, rows) : nothing("No table matches.");
}

const OF_TABLES = ["error", "fail", "warn", "overdue", "never", "learning", "skipped", "pass"];

/** By their names in the address. `statuses` are those that the view can be narrowed to. */
export const VIEWS = new Map([
  ["", { title: "Overview", content: overview, statuses: OF_TABLES }],
  ["incidents", { title: "Incidents", content: incidents, statuses: ["fail", "warn"] }],
  ["tests", { title: "dbt tests", content: tests, statuses: ["error", "fail", "warn", "skipped", "pass"] }],
  ["schema", { title: "Schema changes", content: changes, statuses: [] }],
  ["owners", { title: "Owners", content: owners, statuses: OF_TABLES }],
]);
