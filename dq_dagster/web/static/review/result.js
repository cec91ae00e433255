// A result in its card, with what can be done with it: rerun, copy, add to the checklist.

import { h, number } from "../dom.js";
import { histogram, topK } from "./charts.js";
import { copyButtons } from "./copy.js";
import { MOST_PICTURED, picture } from "./drawing.js";
import { layout } from "./layout.js";
import { changeMark, statusBadge } from "./marks.js";
import { act, addCheck, run } from "./server.js";
import { board, byId, entries, isLive, jobOf, keyOf, own, runIds, update } from "./store.js";
import { modelsTable, profileTable, rowCounts, schemaTable } from "./tables.js";
import { plainRows, valueDiff } from "./values.js";
import { button, notice, spinner, table } from "./widgets.js";

/** What a card shows of a spec. Its values are also what the card depends on. */
export function stateOf(spec) {
  const id = runIds.get(keyOf(spec));
  const entry = entries().find((saved) => saved.spec && keyOf(saved.spec) === keyOf(spec))?.id;
  return { id, result: board.get(`run/${id}`), job: jobOf(id), entry };
}

/** `outcome` is the result whose badge is shown. The card can be copied once it has some `markdown`. */
export function card({ title, outcome, actions, body, markdown, isBusy }) {
  const heading = h("div.row", h("h3.grow", title), outcome && statusBadge(outcome));
  const content = h("div.result.stack", { class: isBusy && "busy" }, heading, body);
  const copying =
    markdown &&
    copyButtons(
      title,
      () => content,
      () => markdown,
    );
  const bar = (copying || actions) && h("div.row.wrap.actions", actions, h("span.grow"), copying);
  return h("section.result-card", { "aria-label": title }, bar, content);
}

/**
 * The card of a spec. Until that has been run, `known` ({ model, part }) stands in, if the model's default diffs
 * hold the answer. `render` takes the one model, or nothing before there is a result.
 */
export function specCard(title, spec, { known, render, open, drill } = {}) {
  const { id, result, job, entry } = stateOf(spec);
  const isBusy = job?.state === "running";
  const model = result ? result.models.length === 1 && result.models[0] : known?.model;
  const hasResult = Boolean(result || model);
  const actions = isLive && [
    entry
      ? button("✓ In checklist", () => update({ page: "checklist", entry }))
      : button("Add to checklist", () => addCheck(title, spec), {
          class: "accented",
          disabled: result?.status === "error",
        }),
    !isBusy && button(hasResult ? "Rerun" : "Run", () => run(title, spec)),
  ];
  const found = render
    ? [model && remarks(model), render(model)]
    : model
      ? modelFindings(model, spec, drill)
      : result && findings(result, open);
  const absent =
    !hasResult &&
    !job &&
    !render &&
    h("p.empty", isLive ? "Not run yet." : "This file does not hold that diff. dq review runs any diff.");
  return card({
    title,
    outcome: result,
    actions,
    isBusy,
    body: [
      queries(spec),
      progress(id),
      result && !result.models.length && render && notice("bad", result.outcome),
      found,
      absent,
    ],
    markdown: result?.markdown ?? (model && (own(model.markdown, known.part) ?? model.markdown.diff)),
  });
}

/** The SQL of a spec that has some, so that a result never stands without its question. */
export function queries({ params: { sql_template: sql, base_sql_template: baseSql } }) {
  const labelled = (label, text) => [h("p.small.muted", label), h("pre.sql", text)];
  return baseSql ? [labelled("On the base", baseSql), labelled("On the branch", sql)] : sql && h("pre.sql", sql);
}

/** How a job is getting on, or why it gave nothing. */
export function progress(id) {
  const job = jobOf(id);
  if (job?.state === "cancelled") return notice("info", "Cancelled before it finished.");
  if (job?.state === "failed") return notice("bad", job.error);
  if (job?.state !== "running") return null;
  const count = job.total > 1 && ` ${number(job.done)} of ${number(job.total)}`;
  return h(
    "div.row.progress",
    spinner(),
    h("span.grow", "Running", count || "…"),
    button("Cancel", () => act("cancel", { job: id })),
  );
}

/** All that a run found. `open` takes a model of several, to go to it. */
export function findings(result, open) {
  const { spec, models, lineage, status, outcome } = result;
  if (lineage) return lineagePicture(lineage);
  if (!models.length) return status === "error" ? notice("bad", outcome) : notice("info", sentence(outcome));
  return models.length === 1 ? modelFindings(models[0], spec) : modelsTable(models, open);
}

function modelFindings(model, { type, params }, drill) {
  const each = (found, draw) => {
    const wanted = [params.column_name ?? []].flat().map((name) => name.toLowerCase());
    const chosen = Object.entries(found).filter(
      ([name]) => !wanted.length || wanted.includes(name.toLowerCase()),
    );
    return chosen.map(([name, one]) => [chosen.length > 1 && h("h4.mono", name), draw(name, one)]);
  };
  const rows = () => model.values && plainRows(model.values);
  const whole = () => [
    model.facts.map(([label, text]) => label === "trips" && notice("bad", text)),
    model.facts.map(([label, text]) => label === "monitors" && notice("info", `Monitors: ${text}`)),
    model.schema.length > 0 && schemaTable(model),
    model.values ? valueDiff(model) : rowCounts(model),
  ];
  const parts = {
    schema_diff: () => schemaTable(model),
    row_count_diff: () => rowCounts(model),
    value_diff: () => valueDiff(model, drill),
    value_diff_detail: () => valueDiff(model),
    profile_diff: () => profileTable(model),
    histogram_diff: () => each(model.histograms, histogram),
    top_k_diff: () => each(model.top_k, topK),
    query: rows,
    query_base: rows,
  };
  const isAboutRows = !/^(schema|row_count|profile|histogram|top_k)_diff$/.test(type);
  return [remarks(model, isAboutRows), (parts[type] ?? whole)()];
}

const sentence = (text) => text[0].toUpperCase() + text.slice(1);

/** Why something is missing from a result, and how to read the rest. */
function remarks({ verdict, reason, warnings, gaps, notes }, withNotes = false) {
  return [
    reason && notice(verdict === "error" ? "bad" : "info", verdict === "error" ? reason : sentence(reason)),
    warnings.map((text) => notice("warn", sentence(text))),
    [...(reason ? [] : gaps), ...(withNotes ? notes : [])].map((text) => notice("info", sentence(text))),
  ];
}

function lineagePicture(lineage) {
  const shown = lineage.nodes.map(({ id }) => byId.get(id));
  if (!shown.length) return h("p.muted", "It selects no model.");
  if (shown.length > MOST_PICTURED) {
    const changed = shown.filter(({ change }) => !["unchanged", "downstream"].includes(change));
    const row = (node) => [h("span.row", changeMark(node.change), node.name), node.change];
    return [
      h("p.muted", `${number(shown.length)} nodes, of which these changed:`),
      table(["Model", "Change"], changed.map(row)),
    ];
  }
  const plan = layout(shown);
  const drawn = picture(plan);
  drawn.style.zoom = Math.max(0.6, Math.min(1, 820 / plan.width));
  return h("div.scrolls", drawn);
}
