// The first tab of a node's panel: what happened to it, and its columns with their changes.

import { badge, h, percent } from "../dom.js";
import { KINDS, changeMark, finding } from "./marks.js";
import { columnPath } from "./paths.js";
import { progress } from "./result.js";
import { act } from "./server.js";
import { board, isLive, isRunning, resultOn, own, update, view } from "./store.js";
import { columnName, columnType, schemaBadge } from "./tables.js";
import { button, menuButton, notice, table } from "./widgets.js";

const TILES = { row_count: "Rows", schema: "Schema", value: "Values" };
const EXPLAINING = {
  where: "Where",
  trips: "Trips",
  monitors: "Monitors",
  why: "Why",
  reaches: "Reaches",
  note: "Note",
};

/** `openTab` takes { kind, column }. */
export function atAGlance(node, openTab) {
  const tile = (kind) => {
    const found = finding(kind, node);
    const text = found ? found.text : isLive ? "Compare ›" : "not compared";
    const tone = found && found.tone !== "quiet" && found.tone;
    const parts = [h("span.small.muted", TILES[kind]), h("strong", { class: tone && "toned" }, text)];
    return button(parts, () => openTab({ kind }, true), { class: `tile ${tone || ""}` });
  };
  const facts = (board.get(`model/${node.id}`)?.facts ?? []).filter(([label]) => label in EXPLAINING);
  return [
    h("div.tiles", Object.keys(KINDS).map(tile)),
    facts.length > 0 &&
      h(
        "dl.facts",
        facts.map(([label, text]) => [
          h("dt", EXPLAINING[label]),
          h("dd", { class: label === "trips" && "bad toned" }, text),
        ]),
      ),
  ];
}

/** The branch's columns in their order, and then those that only the base has. */
export function columnsOf(node) {
  const { base = [], current = [] } = board.get(`table/${node.id}`) ?? {};
  const schema = resultOn("schema", node)?.schema ?? [];
  const taken = new Set([
    ...current.map(({ name }) => name),
    ...schema.map((change) => change.kind === "renamed" && change.base_column),
  ]);
  return [...current, ...base.filter(({ name }) => !taken.has(name))];
}

export function columnList(node, openTab) {
  if (!board.has(`table/${node.id}`)) {
    return isLive
      ? progress(`table/${node.id}`)
      : h("p.muted", "The branch does not affect it, so this file does not hold its columns.");
  }
  const schema = resultOn("schema", node)?.schema ?? [];
  const matches = resultOn("value", node)?.values?.columns;
  const model = board.get(`model/${node.id}`);
  const row = ({ name, type, is_private: isPrivate, is_measure: isMeasure, is_ranked: isRanked }) => {
    const changes = schema.filter((change) => change.column === name);
    const { matched, mismatched } = own(matches, name) ?? {};
    const offers = (suits, found) => !isPrivate && (isLive ? suits : own(found, name));
    const items = () => [
      ["Path through the graph", () => trace(node, name)],
      mismatched > 0 && ["Mismatched values", () => openTab({ kind: "value", column: name })],
      offers(isMeasure, model?.histograms) && [
        "Histogram diff",
        () => openTab({ kind: "histogram", column: name }),
      ],
      offers(isRanked, model?.top_k) && ["Top-K diff", () => openTab({ kind: "top_k", column: name })],
    ];
    const tracing = {
      class: "link mono quietly",
      title: "Show its path through the graph",
      "aria-pressed": view.traced === name,
    };
    return [
      button(columnName(name, changes), () => trace(node, view.traced === name ? null : name), tracing),
      h("span.mono", columnType(type, changes)),
      h(
        "span.row.wrap",
        changes.map(schemaBadge),
        mismatched > 0 && badge("warn", `≠ ${percent(mismatched / (matched + mismatched))} differ`),
        isPrivate && badge("quiet", "private"),
      ),
      menuButton("⋮", items, { class: "plain more controls", "aria-label": `Options of ${name}` }),
    ];
  };
  const columns = columnsOf(node);
  return columns.length
    ? table(["Column", "Type", "Change", "#"], columns.map(row))
    : h("p.muted", "Neither side has a table for it.");
}

function trace(node, column) {
  update({ traced: column });
  if (column && isLive) act("trace", { node: node.id });
}

/** The traced column's path in words, which also names the models that the filters hide. */
export function pathList(node, column) {
  const { above, below, unread } = columnPath(node, column);
  const place = ([other, name]) =>
    h(
      "div.row",
      changeMark(other.change),
      h("span", other.name, h("span.muted", " · "), h("span.mono", name)),
    );
  const isWaiting = isRunning(`trace/${node.id}`);
  const list = (steps, none) => (steps.length ? steps.map(place) : h("span.muted", isWaiting ? "…" : none));
  const names = [...unread]
    .map(({ name }) => name)
    .slice(0, 8)
    .join(", ");
  const why = isLive
    ? "Their SQL cannot be followed."
    : "Their SQL cannot be followed, or is not in this file.";
  return h(
    "section.path.stack",
    { "aria-label": `Path of ${column}` },
    h(
      "div.row",
      h("h3.grow", "Path of ", h("span.mono", column)),
      button("Hide", () => trace(node, null), { class: "plain" }),
    ),
    progress(`trace/${node.id}`),
    h(
      "dl.facts",
      h("dt", "From"),
      h("dd", list(above, "no column of another model")),
      h("dt", "Into"),
      h("dd", list(below, "no column of another model")),
    ),
    !isWaiting && unread.size > 0 && notice("info", `The path may go on through ${names}. ${why}`),
  );
}
