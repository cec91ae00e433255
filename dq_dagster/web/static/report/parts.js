// The lists that both the overall views and a table's page show. Each takes [table, item] pairs.

import { badge, cell, counted, h, number } from "../dom.js";
import { link, tableLink } from "./address.js";
import { report } from "./data.js";
import { STATUSES, classOf, ofSeverity, rank, sharePassed, statusBadge, total, when } from "./status.js";

const PROBLEMS_SHOWN = 4;
const RUNS_WITH_SYMBOLS = 20;
/** Only an incident that was mended is green. */
const ENDINGS = { mended: ["good", "✓ Mended"], moved_on: ["warn", "Moved on, not mended"], expected: ["info", "Expected"], closed: ["quiet", "Closed"] };
const CHANGES = { added: ["info", "+"], removed: ["warn", "−"], retyped: ["warn", "~"], nullability: ["warn", "~"] };

export const section = (title, ...content) => h("section.stack", h("h2", title), content);

/** For a link that names something which the report lacks. */
export const lacking = (what, instead) => h("p.notice.warn", { role: "status" }, `This report has no ${what}. ${instead}`);

export const nothing = (text) => h("p.card.empty", text);

export const nameOf = (table) => h("a.name", { href: tableLink(table) }, table.name);

export const ownersOf = (table) =>
  table.owners.length
    ? table.owners.map((owner, at) => [at > 0 && ", ", h("a.quietly", { href: link({ owner }) }, owner)])
    : h("span.muted", "No owner");

export const pairs = (tables, items) => tables.flatMap((table) => items(table).map((item) => [table, item]));

/**
 * A column is its heading, or [heading, class]; one that is false is left out, as its cells must be.
 * On a phone each row becomes a block of its own, unless the columns must stay `aligned`.
 */
export const grid = (columns, rows, { aligned } = {}) =>
  h(
    "div.card.flush",
    h(
      "table",
      { class: !aligned && "stacking" },
      h("thead", h("tr", columns.filter(Boolean).map((c) => (Array.isArray(c) ? h("th", { class: c[1] }, c[0]) : h("th", c))))),
      h("tbody", rows),
    ),
  );

/** Content that is built when it is first opened. */
export function folded(summary, content, open = false) {
  const details = h("details", { open }, h("summary", summary));
  const build = () => details.open && details.childElementCount === 1 && details.append(content());
  details.addEventListener("toggle", build);
  build();
  return details;
}

export function incidentCards(incidents) {
  const urgency = ([, incident]) => (incident.resolvedAt ? 2 : Number(incident.severity !== "error"));
  const newest = ([, incident]) => Date.parse(incident.problems[0]?.window) || incident.openedAt * 1000;
  const ordered = incidents.toSorted((a, b) => urgency(a) - urgency(b) || newest(b) - newest(a));
  return h("div.incidents", ordered.map(([table, incident]) => incidentCard(table, incident)));
}

export const causeLines = (explanations) => explanations.map((line) => h("span.cause", line));

function incidentCard(table, incident) {
  const status = ofSeverity(incident.severity);
  const lines = (problems) =>
    h(
      "ul",
      problems.map(({ text, explanations, window, label }) =>
        h("li", label && [badge("quiet", label), " "], h("a.quietly", { href: tableLink(table, window) }, text), causeLines(explanations)),
      ),
    );
  const more = incident.problems.slice(PROBLEMS_SHOWN);
  const facts = [
    `Opened ${when(incident.openedAt)}`,
    incident.resolvedAt && `ended ${when(incident.resolvedAt)}`,
    incident.exposures.length && `feeds ${incident.exposures.join(", ")}`,
  ];
  return h(
    "article.card.incident",
    { class: incident.resolvedAt ? "quiet" : STATUSES[status].tone },
    h(
      "div.row.wrap",
      statusBadge(status),
      h("h3", nameOf(table)),
      h("span.muted", `Incident ${incident.id}`),
      incident.endedAs && badge(...ENDINGS[incident.endedAs]),
      !incident.resolvedAt && incident.acknowledgedBy && badge("info", `Acknowledged by ${incident.acknowledgedBy}`),
      incident.state === "muted" &&
        badge("quiet", incident.mutedUntil > report.writtenAt ? `Muted until ${when(incident.mutedUntil)}` : "Muted"),
      h("span.grow"),
      h("span.small", ownersOf(table)),
    ),
    lines(incident.problems.slice(0, PROBLEMS_SHOWN)),
    more.length > 0 && folded(`${number(more.length)} more`, () => lines(more)),
    incident.resolution && h("p.resolution", `${incident.resolution}.`),
    incident.command && h("p.small", "If this change is as it should be: ", h("code", incident.command)),
    h("p.muted.small", facts.filter(Boolean).join(" · ")),
  );
}

export function testList(tests, { withTables }) {
  const order = ([, test]) => (test.removed ? Infinity : rank(test.status));
  return grid(
    ["Last result", "Test", withTables && "Table", "Runs, oldest first", ["Passed", "number"], "Last run"],
    tests
      .toSorted((a, b) => order(a) - order(b))
      .map(([table, test]) => [
        h(
          "tr",
          h("td", test.removed ? badge("quiet", "Removed") : statusBadge(test.status)),
          h("td.words.lead", test.name, test.failure && h("div.muted.small", failureText(test.failure))),
          withTables && h("td", nameOf(table)),
          h("td.full", runs(test)),
          h("td.number", { "data-label": "Passed" }, sharePassed(test.counts), h("span.muted", ` of ${number(total(test.counts))}`)),
          h("td.muted.unbroken", when(test.ranAt)),
        ),
        test.failure?.rows &&
          h("tr", h("td"), h("td.inset.full", { colspan: 5 }, folded("Failing rows", () => rowGrid(test.failure.rows)))),
      ]),
  );
}

function runs(test) {
  const text = ([at, status, count]) => `${when(at)}: ${STATUSES[status].word}${count ? ` on ${counted(count, "row")}` : ""}`;
  return h(
    "div.runs",
    { class: test.runs.length > RUNS_WITH_SYMBOLS && "many" },
    test.runs.map((run) => h("span", { class: classOf(run[1]), role: "img", title: text(run) }, STATUSES[run[1]].symbol)),
  );
}

function failureText({ at, status, count, note }) {
  const what = { fail: "Last failed", warn: "Last warned", error: "Could not be run" }[status];
  return `${what} ${when(at)}${count ? `, on ${counted(count, "row")}` : ""}. ${note ?? ""}`;
}

export const rowGrid = ({ columns, rows }) =>
  grid(
    columns.map((name) => [name, ""]),
    rows.map((row) => h("tr", row.map((value) => h("td.mono.value", cell(value))))),
    { aligned: true },
  );

export const changeList = (changes, { withTables }) =>
  grid(
    ["Seen", withTables && "Table", "Kind", ["Change", "widest"]],
    changes
      .toSorted(([, a], [, b]) => b.at - a.at)
      .map(([table, { at, kind, text }]) =>
        h(
          "tr",
          h("td.muted.unbroken", when(at)),
          withTables && h("td.unbroken", nameOf(table)),
          h("td", badge(CHANGES[kind][0], `${CHANGES[kind][1]} ${kind}`)),
          h("td.words.full", text),
        ),
      ),
  );
