// A table's charts: those with findings and the table's own first, then each column's, drawn when it is opened.

import { badge, counted, fill, h } from "../dom.js";
import { address, amend } from "./address.js";
import { numbersOf, timelineOf } from "./data.js";
import { metricChart } from "./metric.js";
import { folded, lacking, nothing } from "./parts.js";
import { statusBadge } from "./status.js";

const FLAGGED_FIRST = 4;
const FOUND_AT_ONCE = 24;

const labelOf = ([column, metric, , title]) => title ?? (column ? `${metric} of ${column}` : metric);
const keyOf = ({ series, part }) => `${series} ${part}`;
const distinct = (charts) => [...new Map(charts.map((chart) => [keyOf(chart), chart])).values()];

/** `choose` is told of a window that is picked in a chart; `show` puts every chart's cursor on one. */
export async function metricsSection(table, details, choose) {
  const list = h("div.stack");
  let [charts, shownWindow, turn] = [[], table.windows.length - 1, 0];

  const marks = new Map();
  for (const [key, own] of Map.groupBy(details.marks, keyOf)) marks.set(key, Map.groupBy(own, (mark) => mark.window));
  const flaggedParts = new Set(details.marks.map((mark) => mark.part));
  const parts = h(
    "select",
    { "aria-label": "Dimension value", onchange: () => narrow({ dimension: details.parts[parts.value] }) },
    details.parts.map((label, value) => h("option", { value }, label || "The whole table", flaggedParts.has(value) && " ▲")),
  );
  const search = h("input", {
    type: "search",
    placeholder: "Find a metric or column  /",
    "aria-label": "Find a metric or column",
    oninput: () => narrow({ metric: search.value }),
  });

  function narrow(keys) {
    amend(keys);
    return draw();
  }

  async function draw() {
    const { dimension = "", metric = "" } = address();
    const [part, ownTurn] = [Math.max(details.parts.indexOf(dimension), 0), ++turn];
    parts.value = part;
    if (search.value !== metric) search.value = metric;
    const leads = metric.trim() ? [] : leadsOf(details, part);
    const needed = [...new Set([part, ...leads.map((lead) => lead.part)])];
    const numbers = new Map(await Promise.all(needed.map(async (each) => [each, await numbersOf(table, each)])));
    if (ownTurn !== turn) return;

    charts = [];
    function chart({ series, part }) {
      const made = metricChart({
        title: [labelOf(details.series[series]), details.parts[part]].filter(Boolean).join(", "),
        unit: details.series[series][2],
        numbers: numbers.get(part)(series),
        marks: marks.get(keyOf({ series, part })) ?? new Map(),
        timeline: timelineOf(table),
        choose,
      });
      made.show(shownWindow);
      charts.push(made);
      return made.element;
    }
    function drawn(own, first = []) {
      const wanted = [...first, ...own.map((series) => ({ series, part }))];
      return h("div.metrics", distinct(wanted).map(chart));
    }
    const isFlagged = (series) => marks.has(keyOf({ series, part }));
    const isLacking = dimension && !details.parts.includes(dimension);
    const notice = isLacking && lacking(`charts for ${dimension}`, "It shows the whole table instead.");
    fill(list, notice, metric.trim() ? found(details, metric, drawn) : grouped(details, leads, isFlagged, drawn));
  }

  /** Go to the chart of one finding. */
  async function reveal({ series, part }) {
    await narrow({ dimension: details.parts[part], metric: labelOf(details.series[series]) });
    list.querySelector("svg").focus({ preventScroll: true });
    element.scrollIntoView();
  }

  function show(at) {
    shownWindow = at;
    charts.forEach((chart) => chart.show(at));
  }

  const isRestated = details.marks.some((mark) => mark.before != null);
  const key = h("div.tally.key", h("span", h("i.line"), " value"), h("span", h("i.band"), " expected"), h("span", h("i.flag"), " flagged"), isRestated && h("span", h("i.before"), " before it was restated"));
  const element = h(
    "section.stack",
    h("div.row.wrap", h("h2", "Metrics"), key, h("span.grow"), details.parts.length > 1 && parts, search),
    details.notes.map((note) => h("p.notice.quiet.small", note)),
    list,
  );
  await draw();
  return { element, show, reveal };
}

function found(details, query, drawn) {
  const words = query.toLowerCase().split(/\s+/);
  const labels = details.series.map(labelOf);
  const matches = labels.includes(query)
    ? [labels.indexOf(query)]
    : [...labels.keys()].filter((series) => words.every((word) => labels[series].toLowerCase().includes(word)));
  if (!matches.length) return nothing("No metric matches.");
  const more = matches.slice(FOUND_AT_ONCE);
  return [drawn(matches.slice(0, FOUND_AT_ONCE)), more.length > 0 && folded(counted(more.length, "more metric"), () => drawn(more))];
}

/** The newest metrics that lead a story, and so say most plainly what happened. The total has those of its parts. */
function leadsOf(details, part) {
  const stories = Object.values(details.stories).reverse().flat();
  return distinct(stories.filter((story) => "series" in story && (part === 0 || story.part === part))).slice(0, FLAGGED_FIRST);
}

function grouped(details, leads, isFlagged, drawn) {
  const byColumn = Map.groupBy(details.series.keys(), (series) => details.series[series][0]);
  const ofTable = byColumn.get(null) ?? [];
  byColumn.delete(null);

  const known = new Map(details.columns.map(([name, ...rest]) => [name, rest]));
  const columns = [...byColumn].map(([column, own]) => {
    const [type, isPrivate] = known.get(column) ?? ["removed"];
    const flagged = own.filter(isFlagged).length;
    const summary = [
      h("strong.words", column),
      h("span.muted.mono", type),
      isPrivate && badge("quiet", "private"),
      h("span.grow"),
      flagged > 0 && statusBadge("warn", `${counted(flagged, "metric")} flagged`),
      h("span.muted.small", counted(own.length, "metric")),
    ];
    return folded(summary, () => drawn(own));
  });
  return [drawn(ofTable, leads), columns.length > 0 && h("div.card.flush.columns", columns)];
}
