// Results as tables: schema, row counts, profiles and code.

import { badge, cell, h, number, percent } from "../dom.js";
import { changeMark, isConclusive, statusBadge, step } from "./marks.js";
import { table } from "./widgets.js";

export const oldAndNew = (before, after) =>
  h(
    "span.old-new",
    h("del.bad", before),
    h("span.muted", { "aria-label": "becomes" }, "→"),
    h("ins.good", after),
  );

export const bar = (share, tone) =>
  h("span.bar", { class: tone }, h("span", { style: { width: share ? `max(2px, ${100 * share}%)` : "0" } }));

export const tile = (label, value, tone) =>
  h(
    "div.tile",
    { class: tone },
    h("span.small.muted", label),
    h("strong", { class: tone && "toned" }, value),
  );

const SCHEMA_MARKS = {
  added: ["good", "+ added"],
  removed: ["bad", "− removed"],
  renamed: ["warn", "Δ renamed"],
  retyped: ["warn", "Δ retyped"],
};

export const schemaBadge = (change) => badge(...SCHEMA_MARKS[change.kind]);

export const columnName = (name, changes) => {
  const renamed = changes.find((change) => change.kind === "renamed");
  return renamed ? oldAndNew(renamed.base_column, name) : name;
};

export const columnType = (type, changes) => {
  const retyped = changes.find((change) => change.kind === "retyped");
  return retyped ? oldAndNew(retyped.base_type, retyped.type) : h("span.muted", type);
};

export function schemaTable({ schema, verdict }) {
  if (!schema.length)
    return verdict === "same" && h("p.muted", "No column was added, removed, renamed or retyped.");
  const row = (change) => [
    h("span.mono", columnName(change.column, [change])),
    h("span.mono", columnType(change.type ?? change.base_type, [change])),
    schemaBadge(change),
  ];
  return table(["Column", "Type", "Change"], schema.map(row));
}

export function rowCounts({ rows }) {
  if (!rows) return null;
  const { base, current } = rows;
  const most = Math.max(base, current, 1);
  const change =
    base === current ? "none" : `${current > base ? "+" : "−"}${number(Math.abs(current - base))}`;
  const share = base && base !== current ? ` (${percent(Math.abs(current - base) / base)})` : "";
  return [
    h(
      "div.tiles",
      tile("Base", number(base)),
      tile("Branch", number(current)),
      tile("Change", change + share, base !== current && "warn"),
    ),
    h(
      "div.bars",
      h("span", "Base"),
      bar(base / most, "base"),
      h("span", "Branch"),
      bar(current / most, "current"),
    ),
  ];
}

/** A row for each of several models. `open` takes a model, if its name is to be a link. */
export function modelsTable(models, open) {
  const has = (kind) => models[0].diffs.includes(kind);
  const name = (model) => (open ? h("button.link", { onclick: () => open(model) }, model.name) : model.name);
  const moved = ({ base, current }, model) =>
    base !== current ? badge("warn", step(base, current)) : isConclusive(model) ? "=" : "?";
  const why = ({ reason, caveat }) => (reason || caveat) && h("div.small.muted", reason || caveat);
  const changes = ({ schema }) =>
    schema.map((change) =>
      h("div", schemaBadge(change), " ", h("span.mono", columnName(change.column, [change]))),
    );
  const columns = [
    ["Model", (model) => h("span.row", changeMark(model.change), name(model))],
    has("row_count") && ["#Base", ({ rows }) => number(rows?.base)],
    has("row_count") && ["#Branch", ({ rows }) => number(rows?.current)],
    has("row_count") && ["#Change", (model) => model.rows && moved(model.rows, model)],
    has("schema") && ["Columns", changes],
    has("value") && ["#Differing", ({ values, differing_share: share }) => values && percent(share)],
    has("value") && ["#Matched", ({ values, differing_share: share }) => values && percent(1 - share)],
    ["Result", (model) => [statusBadge(model), why(model)]],
  ].filter(Boolean);
  return table(
    columns.map(([heading]) => heading),
    models.map((model) => columns.map(([, show]) => show(model))),
  );
}

const STATISTICS = {
  nulls: "Nulls",
  distinct: "Distinct",
  non_finite: "Not finite",
  min: "Min",
  max: "Max",
  avg: "Mean",
  median: "Median",
};

/** The columns that differ come first. */
export function profileTable({ profiles }) {
  const found = Object.entries(profiles).sort(
    ([, one], [, other]) => other.changed.length - one.changed.length,
  );
  const isKnown = (name) =>
    found.some(([, { base, current }]) =>
      [base, current].some((side) => (name === "non_finite" ? side?.[name] : side?.[name] != null)),
    );
  const names = Object.keys(STATISTICS).filter(isKnown);
  const figure = (value) =>
    typeof value === "string" ? h("span.figure", { title: value }, cell(value)) : number(value);
  const statistic = ({ base, current, changed }, name) => {
    if (!changed.includes(name)) return figure((current ?? base)[name]);
    const both = [base[name], current[name]];
    const looksAlike =
      both.every((value) => typeof value === "number") && number(both[0]) === number(both[1]);
    return h("span.stacked", oldAndNew(...both.map(looksAlike ? String : figure)));
  };
  const row = ([column, profile]) => [
    h(
      "span.breaks",
      h("span.mono", column),
      " ",
      !(profile.base && profile.current) && schemaBadge({ kind: profile.base ? "removed" : "added" }),
    ),
    ...names.map((name) => [
      (profile.current ?? profile.base).approximate.includes(name) && h("span.small.muted", "approx. "),
      statistic(profile, name),
    ]),
  ];
  const [base, current] = ["base", "current"].map(
    (side) => found.find(([, profile]) => profile[side])?.[1][side].rows,
  );
  const rows =
    (base ?? current) === (current ?? base)
      ? number(current ?? base)
      : oldAndNew(number(base), number(current));
  return (
    found.length > 0 && [
      h("p.muted", rows, (current ?? base) === 1 ? " row" : " rows"),
      h("div.dense", table(["Column", ...names.map((name) => `#${STATISTICS[name]}`)], found.map(row))),
    ]
  );
}

/** A unified diff, with each side's line numbers. */
export function codeDiff(text) {
  let [before, after, left] = [0, 0, 0];
  const row = (line) => {
    const hunk = !left && /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/.exec(line);
    if (hunk) {
      [before, after, left] = [Number(hunk[1]), Number(hunk[3]), Number(hunk[2] ?? 1) + Number(hunk[4] ?? 1)];
      return before > 1 && h("tr.gap", h("td", { colspan: 4 }, "⋯"));
    }
    // Inside a hunk, a line that starts with "---" is a comment that was removed.
    if (!left)
      return (
        line.startsWith("+++") &&
        h("tr.file", h("td", { colspan: 4 }, line.slice(4).replace(/ \(current\)$/, "")))
      );
    const sign = line[0];
    left -= sign === " " ? 2 : 1;
    return h(
      "tr",
      { class: { "+": "good", "-": "bad" }[sign] },
      h("td.line", sign !== "+" && before++),
      h("td.line", sign !== "-" && after++),
      h("td.sign", sign),
      h("td", line.slice(1)),
    );
  };
  return h("table.code.mono", h("tbody", text.split("\n").map(row)));
}
