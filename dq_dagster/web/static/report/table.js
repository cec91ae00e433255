// One table's page.

import { badge, fill, h } from "../dom.js";
import { address, amend, windowKey } from "./address.js";
import { calendar, legend } from "./calendar.js";
import { detailsOf, openIncidents, timelineOf } from "./data.js";
import { metricsSection } from "./metrics.js";
import { causeLines, changeList, incidentCards, lacking, nothing, ownersOf, pairs, rowGrid, section, testList } from "./parts.js";
import { STATUSES, ofSeverity, rank, statusBadge, symbol, when } from "./status.js";
import { checksTile } from "./views.js";

const HOURS_BESIDE_VERDICT = 24 * 60;
const MEANINGS = {
  pass: "No rule was broken, and nothing was unusual.",
  error: "The last run that tried to measure this window could not.",
  learning: "It was measured, but there was too little history with rows to judge it by.",
  skipped: "It was measured, but not fully judged: it had not ended, or its rules had no value to check.",
  unchecked: "It was due, but no run has judged it.",
  look_back: "It was measured only to serve as history, and was not judged.",
  not_due: "No run was expected to judge it.",
};

export async function tablePage(table) {
  const own = (items) => pairs([table], () => items);
  const [open, resolved] = [openIncidents(table), table.incidents.filter((incident) => incident.resolvedAt)];
  const timeline = timelineOf(table);
  const cut = timeline && `By ${/^\d/.test(timeline.grain) ? "explicit windows" : timeline.grain} in ${timeline.zone}`;
  return h(
    "div.view",
    h(
      "div.heading",
      h(
        "div.stack.grow",
        h("div.row.wrap", h("h2.title.words", table.name), statusBadge(table.status), table.muted && badge("quiet", "Muted")),
        h("p.words", table.reasons.join(" ")),
        table.description && h("p.muted.words.description", table.description),
        h("p.muted.small.words", ownersOf(table), ` · ${cut ?? "Not monitored"} · ${table.id}`),
      ),
      checksTile([table]),
    ),
    open.length > 0 && incidentCards(own(open)),
    timeline && (await windowsAndMetrics(table, timeline)),
    table.tests.length > 0 && section("dbt tests", testList(own(table.tests), {})),
    table.changes.length > 0 && section("Schema changes", changeList(own(table.changes), {})),
    resolved.length > 0 && section("Ended incidents", incidentCards(own(resolved))),
    table.sample?.rows && section(["Sample ", h("span.muted.small", when(table.sample.at))], rowGrid(table.sample.rows)),
  );
}

async function windowsAndMetrics(table, timeline) {
  const statuses = table.windows;
  const details = await detailsOf(table);
  const notes = details.notes.map((note) => h("p.notice.quiet.small", note));
  if (!statuses.length) return [nothing("The table has no window in this range."), notes];
  const days = calendar(timeline, statuses, choose);
  const metrics = details.series.length ? await metricsSection(table, details, choose) : null;
  const verdict = h("aside.stack.verdict", { "aria-live": "polite" });

  function choose(at) {
    amend({ window: windowKey(timeline.starts[at]) });
    notice?.remove();
    show(at);
  }

  function show(at) {
    days.mark(at);
    metrics?.show(at);
    const stories = (details.stories[at] ?? []).map((story) =>
      h(
        "li",
        symbol(ofSeverity(story.severity)),
        h("p.words", story.label && [badge("quiet", story.label), " "], story.text, " ", "series" in story && h("button.link", { onclick: () => metrics.reveal(story) }, "Chart"), causeLines(story.explanations)),
      ),
    );
    fill(
      verdict,
      h("div.row.wrap", h("h3", timeline.labels[at]), statusBadge(statuses[at])),
      statuses[at] === "error" && stories.length > 0 && h("p.muted", `${MEANINGS.error} An earlier run found:`),
      stories.length ? h("ul", stories) : h("p.muted", details.reasons[at] ?? MEANINGS[statuses[at]] ?? STATUSES[statuses[at]].word),
    );
  }

  // Without a link to one, the newest window with trouble, or else the newest of which something can be said.
  const wanted = address().window;
  const candidates = [
    timeline.starts.findIndex((start) => windowKey(start) === wanted),
    statuses.findLastIndex((status) => rank(status) <= rank("warn")),
    statuses.findLastIndex((status) => status !== "not_due"),
    0,
  ];
  const first = candidates.find((at) => at >= 0);
  const notice = wanted && candidates[0] < 0 ? lacking(`window ${wanted} of this table`, `It shows ${timeline.labels[first]} instead.`) : null;
  show(first);
  return [
    notice,
    h(
      "section.stack",
      h("div.row.wrap", h("h2", "Windows"), legend(statuses)),
      h("div.card.windows-card", { class: timeline.grain === "hour" && statuses.length > HOURS_BESIDE_VERDICT && "wide" }, days.element, verdict),
    ),
    metrics?.element ?? notes,
  ];
}
