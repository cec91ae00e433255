// A value diff: its totals, its columns from the worst down, and the rows behind them.

import { badge, cell, counted, fill, h, number, percent } from "../dom.js";
import { data, own } from "./store.js";
import { bar, oldAndNew, tile } from "./tables.js";
import { button, segments, table } from "./widgets.js";

const MOST_COLUMNS = 60;
const [LONGEST_CELL, LEAD_IN] = [40, 10];
const LEFT_OUT = { added: "only on the branch", removed: "only in the base" };

/** `drill` takes a column, to show the rows in which it differs. */
export function valueDiff(model, drill) {
  const { values } = model;
  if (!values) return null;
  const count = (label, tone) =>
    tile(label, number(values[label.toLowerCase()]), values[label.toLowerCase()] > 0 && tone);
  return [
    h(
      "div.tiles",
      values.key.length > 0 && count("Changed", "warn"),
      count("Added", "good"),
      count("Removed", "bad"),
      count("Unchanged"),
    ),
    columnMatches(model, drill),
    sampleRows(values),
  ];
}

function columnMatches({ values, schema }, drill) {
  const renamed = (name) => schema.find((change) => change.kind === "renamed" && change.column === name);
  const label = (name, ...more) => h("span.breaks", h("span.mono", name), " ", more);
  const matches = Object.entries(values.columns).sort(
    ([, one], [, other]) => other.mismatched - one.mismatched,
  );
  const row = ([name, { matched, mismatched }]) => {
    const share = matched / (matched + mismatched);
    const link = { class: "link", "aria-label": `Show mismatched values of ${name}` };
    return [
      label(name, renamed(name) && h("span.small.muted", `was ${renamed(name).base_column}`)),
      mismatched && drill ? button(`${number(mismatched)} ›`, () => drill(name), link) : number(mismatched),
      number(matched),
      matched + mismatched ? h("span.share", bar(share, mismatched ? "warn" : "good"), percent(share)) : "–",
    ];
  };
  const aside = (name, text) => h("tr", h("td", label(name)), h("td.number", { colspan: 3 }, text));
  const rows = [
    ...matches.map(row),
    ...values.key.map((name) => aside(name, badge("info", "key"))),
    ...Object.entries(values.left_out)
      .filter(([, why]) => why !== "excluded" || drill)
      .map(([name, why]) => aside(name, h("span.muted", own(LEFT_OUT, why) ?? why))),
  ];
  return values.key.length > 0 && table(["Column", "#Mismatched", "#Matched", "#Matched %"], rows);
}

/** One kind of row at a time. With `column`, only the rows in which it differs. */
export function sampleRows(values, column) {
  const of = (kind) =>
    values.samples.filter((row) => row.kind === kind && (!column || own(row.base, column) !== undefined));
  const kinds = (column ? ["changed"] : ["changed", "added", "removed"]).filter((kind) => of(kind).length);
  if (!kinds.length) {
    const differing = column ? own(values.columns, column)?.mismatched : values.changed + values.added + values.removed;
    if (!differing) return column && h("p.muted", "No row differs in it.");
    if (!data.shows_values) return withheld();
    return column && h("p.muted", `It differs in ${counted(differing, "row")}, of which this file holds none.`);
  }
  const section = h("div.stack");
  const show = (kind) => {
    const total = column ? values.columns[column].mismatched : values[kind];
    const shown = of(kind).reduce((sum, row) => sum + row.copies, 0);
    const choose = (other) => show(other).querySelector("[aria-pressed=true]").focus();
    const title = `${shown < total ? `First ${number(shown)} of ` : ""}${number(total)} ${kind} ${total === 1 ? "row" : "rows"}`;
    const choice =
      kinds.length > 1 &&
      segments(
        "Kind of row",
        kinds.map((name) => [name, name]),
        kind,
        choose,
      );
    return fill(section, h("div.row", h("h4.grow", title), choice), rowsTable(of(kind), values.key, column));
  };
  return show(kinds[0]);
}

/** The answer of a query that ran on one side. */
export function plainRows({ samples, added, removed }) {
  const rows = samples.map((row) => ({ ...row, kind: "plain" }));
  const shown = rows.reduce((sum, row) => sum + row.copies, 0);
  const isPartial = shown < added + removed;
  if (!rows.length) return isPartial && withheld();
  return [isPartial && h("p.small.muted", `The first ${number(shown)} rows.`), rowsTable(rows, [])];
}

const withheld = () => h("p.small.muted", "This file holds no rows. It was written without --samples.");

/** Long texts are shown from just before their first difference, and unless they are to be `whole`, cut short. */
function change(before, after, whole) {
  // A private value is withheld, and a very long one arrives without its end.
  if (before === after)
    return before === "(private)" ? badge("warn", "≠ private") : h("i.muted", "differs beyond what is shown");
  const texts = [before, after].map((value) => [...String(value ?? "")]);
  if (texts.every((text) => text.length <= LONGEST_CELL)) return oldAndNew(cell(before), cell(after));
  const differs = texts[0].findIndex((character, at) => character !== texts[1][at]);
  const shared = differs < 0 ? texts[0].length : differs;
  const from = shared > LONGEST_CELL - LEAD_IN ? shared - LEAD_IN : 0;
  const to = whole ? Infinity : from + LONGEST_CELL;
  const part = (value, at) =>
    h(
      "span",
      { title: value },
      from > 0 && "…",
      cell(value === null ? null : texts[at].slice(from, to).join("")),
      texts[at].length > to && "…",
    );
  return oldAndNew(...[before, after].map(part));
}

function rowsTable(rows, key, column) {
  const all = column ? [column] : [...new Set(rows.flatMap((row) => Object.keys(row.base ?? row.current)))];
  const names = all.slice(0, MOST_COLUMNS);
  const value = ({ kind, base, current }, name) => {
    if (kind !== "changed") return h("span", { title: own(base ?? current, name) }, cell(own(base ?? current, name)));
    return own(base, name) === undefined
      ? h("span.muted", "=")
      : change(base[name], current[name], Boolean(column));
  };
  const sign = ({ kind, copies }) =>
    h(
      "span.toned",
      { class: { added: "good", removed: "bad", changed: "warn" }[kind] },
      { added: "+", removed: "−", changed: "Δ" }[kind],
      copies > 1 && ` ×${number(copies)}`,
    );
  const cells = (row) => [
    sign(row),
    ...key.map((name) => h("strong", cell(row.key[name]))),
    ...names.map((name) => value(row, name)),
  ];
  // The space keeps a column whose name starts with "#" from being taken for one of numbers.
  const headings = ["", ...key, ...names].map((name) => ` ${name}`);
  return [
    h("div.samples", { class: column && "whole" }, table(headings, rows.map(cells))),
    all.length > names.length &&
      h("p.small.muted", `${number(all.length - names.length)} more columns are not shown.`),
  ];
}
