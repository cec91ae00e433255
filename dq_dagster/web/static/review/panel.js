// The panel of one node, with a tab for each kind of diff.

import { badge, h } from "../dom.js";
import { atAGlance, columnList, columnsOf, pathList } from "./columns.js";
import { CHANGES, changeLabel, changeMark } from "./marks.js";
import { openQuery } from "./query.js";
import { card, progress, specCard, stateOf } from "./result.js";
import { act, run } from "./server.js";
import {
  board,
  hasTable,
  isLive,
  jobOf,
  resultOn,
  own,
  refOf,
  specOf,
  subscribe,
  TABS,
  update,
  view,
} from "./store.js";
import { codeDiff } from "./tables.js";
import { sampleRows } from "./values.js";
import { button, memo, openDialog, region, segments, tabs } from "./widgets.js";

/** The keys that the reader chose, by node. */
const keys = new Map();

export const openNode = (node, tab = { kind: "schema" }) => update({ page: "lineage", node, tab, traced: null });

const isOfColumn = ({ kind }) => kind === "histogram" || kind === "top_k";

/** The columns are shown without a diff, unless `evenSchema` asks for one. */
function openTab(tab, evenSchema = false) {
  update({ traced: null, tab });
  if (evenSchema && tab.kind === "schema") runUnlessKnown(view.node, tab);
}

function runUnlessKnown(node, tab) {
  const { title, spec, known } = planOf(node, tab);
  if (isLive && spec && !known && !stateOf(spec).result) run(title, spec);
}

/** Ask for what the open tab shows, however the reader came to it: by a click, an address or Back. */
function fetchShown() {
  const { node, tab } = view;
  if (!isLive || !view.generation || !node || !hasTable(node)) return;
  if (!board.has(`table/${node.id}`)) act("describe", { node: node.id });
  if (tab.kind !== "schema") runUnlessKnown(node, tab);
}

function suitableColumns(node, kind) {
  const held = board.get(`model/${node.id}`)?.[kind === "histogram" ? "histograms" : "top_k"];
  const suits = (column) =>
    isLive
      ? !column.is_private && column[kind === "histogram" ? "is_measure" : "is_ranked"]
      : own(held, column.name);
  return columnsOf(node).filter(suits);
}

/** One that is known to differ; for top-k, failing that, one that is neither the key nor a measure. */
function likeliestColumn(node, kind) {
  const columns = suitableColumns(node, kind);
  const found = columns.find(({ name }) => planOf(node, { kind, column: name }).known);
  const key = resultOn("value", node)?.values?.key ?? [];
  const others = columns.filter(({ name }) => !key.includes(name));
  return (found ?? others.find((column) => !column.is_measure) ?? others[0] ?? columns[0])?.name;
}

/** The check that a tab stands for, and the result of the default diffs if that answers it. */
function planOf(node, { kind, column, k }) {
  const [model, name, key] = [board.get(`model/${node.id}`), refOf(node), keys.get(node)];
  const plan = (title, type, params, found, part = kind) => ({
    title,
    spec: specOf(type, { model: name, ...params }),
    known: found && { model: found, part },
  });
  const ofColumn = (title, held) =>
    column
      ? plan(
          title,
          `${kind}_diff`,
          { column_name: column, k },
          !k && own(held, column) && model,
          `${kind}:${column}`,
        )
      : {};
  const plans = {
    schema: () => plan(`Schema of ${node.name}`, "schema_diff", {}, resultOn("schema", node)),
    row_count: () => plan(`Row count of ${node.name}`, "row_count_diff", {}, resultOn("row_count", node)),
    value: () =>
      column
        ? plan(
            `Mismatched ${column} in ${node.name}`,
            "value_diff_detail",
            { columns: [column], primary_key: key },
            !isLive && model,
          )
        : plan(
            `Values of ${node.name}`,
            "value_diff",
            { primary_key: key },
            !key && resultOn("value", node),
          ),
    profile: () =>
      plan(`Profile of ${node.name}`, "profile_diff", {}, !isLive && model?.markdown.profile && model),
    histogram: () => ofColumn(`Histogram of ${node.name}.${column}`, model?.histograms),
    top_k: () => ofColumn(`Top ${k ?? 10} of ${node.name}.${column}`, model?.top_k),
    code: () => ({}),
  };
  return plans[kind]();
}

function tabBody(node, tab) {
  const { title, spec, known } = planOf(node, tab);
  if (tab.kind === "code") return code(node);
  if (tab.kind === "schema") {
    const columns = specCard(title, spec, { known, render: () => columnList(node, openTab) });
    return [view.traced ? pathList(node, view.traced) : atAGlance(node, openTab), columns];
  }
  if (tab.kind === "value") return values(node, tab.column, { title, spec, known });
  if (isOfColumn(tab)) {
    if (isLive && !board.has(`table/${node.id}`)) return progress(`table/${node.id}`);
    const none = isLive
      ? columnsOf(node).length
        ? "No column suits this diff."
        : "Neither side has a table for it."
      : "This file holds none. dq review runs it on any column.";
    return spec ? [columnChooser(node, tab), specCard(title, spec, { known })] : h("p.empty", none);
  }
  return specCard(title, spec, { known });
}

function values(node, column, { title, spec, known }) {
  if (column) {
    const render = (model) => model?.values && sampleRows(model.values, column);
    return [
      h(
        "div",
        button("‹ All columns", () => openTab({ kind: "value" }), { class: "link" }),
      ),
      specCard(title, spec, { known, render }),
    ];
  }
  const model = stateOf(spec).result?.models[0] ?? known?.model;
  const { key = keys.get(node) ?? [], key_source: source } = model?.values ?? {};
  const origin = keys.has(node) ? "as you chose" : source && `from ${source}`;
  const about = key.length
    ? ["Rows are matched by ", h("strong.mono", key.join(" + ")), origin && `, ${origin}.`]
    : model?.values && "No key is declared.";
  const drill = (name) => openTab({ kind: "value", column: name });
  return [
    h(
      "div.row",
      h("span.grow.muted", about),
      isLive && button("Choose key…", () => chooseKey(node, key), { disabled: !columnsOf(node).length }),
    ),
    specCard(title, spec, { known, drill }),
  ];
}

function chooseKey(node, key) {
  const boxes = columnsOf(node).map(({ name }) =>
    h("input", { type: "checkbox", value: name, checked: key.includes(name) }),
  );
  const compare = () => {
    const chosen = boxes.filter((box) => box.checked).map((box) => box.value);
    const declared = resultOn("value", node)?.values?.key ?? [];
    const isDeclared = chosen.length === declared.length && chosen.every((name) => declared.includes(name));
    chosen.length && !isDeclared ? keys.set(node, chosen) : keys.delete(node);
    openTab({ kind: "value" });
  };
  const hint = h(
    "p.muted",
    "The columns that together identify a row. With none ticked, the declared key is used.",
  );
  openDialog(
    `Key of ${node.name}`,
    [
      hint,
      h(
        "div.choices",
        boxes.map((box) => h("label.row.mono", box, box.value)),
      ),
    ],
    ["Compare", compare],
  );
}

function columnChooser(node, tab) {
  const options = suitableColumns(node, tab.kind).map(({ name }) =>
    h("option", { value: name, selected: name === tab.column }, name),
  );
  const onchange = (event) => openTab({ ...tab, column: event.target.value });
  const sizes = [
    [undefined, "Top 10"],
    [50, "Top 50"],
  ];
  return h(
    "div.row",
    h("span.muted", "Column"),
    h("select.grow", { "aria-label": "Column", onchange }, options),
    isLive && tab.kind === "top_k" && segments("How many", sizes, tab.k, (k) => openTab({ ...tab, k })),
  );
}

function code(node) {
  const found = board.get(`table/${node.id}`);
  if (found?.code)
    return card({ title: `Code of ${node.name}`, body: codeDiff(found.code), markdown: found.markdown });
  if (["downstream", "unchanged"].includes(node.change)) return h("p.empty", "Its code did not change.");
  return (
    (!found && progress(`table/${node.id}`)) ||
    h("p.empty", `It is ${changeLabel(node)}. There is no code to show for that.`)
  );
}

function heading(node, close) {
  const kind = [node.type, node.type === "model" && node.materialized, node.package]
    .filter(Boolean)
    .join(" · ");
  const hasCode = !["downstream", "unchanged"].includes(node.change);
  const items = Object.entries(TABS).map(([value, label]) => [
    value,
    label,
    value === "code" && hasCode && h("span.dot", { title: "changed" }),
  ]);
  return [
    h(
      "div.row.title",
      changeMark(node.change),
      h("div.grow", h("h2", node.name), h("p.small.muted", kind)),
      badge(CHANGES[node.change].tone, changeLabel(node)),
      isLive && hasTable(node) && button("Query", () => openQuery(node)),
      button("✕", close, { class: "plain", "aria-label": "Close the panel" }),
    ),
    hasTable(node) && tabs("Diffs", items, view.tab.kind, (value) => openTab({ kind: value })),
  ];
}

function exposure(node) {
  const parent = (other) =>
    h(
      "div.row",
      changeMark(other.change),
      button(other.name, () => openNode(other), { class: "link" }),
    );
  return [h("p.muted", "An exposure has no table of its own. It reads:"), node.parents.map(parent)];
}

export function nodePanel(close) {
  // A tab may be opened before the columns are known.
  subscribe(() => {
    const { node, tab } = view;
    if (node && isOfColumn(tab) && !tab.column && likeliestColumn(node, tab.kind))
      view.tab = { ...tab, column: likeliestColumn(node, tab.kind) };
  });
  subscribe(memo(() => [view.node, view.tab, view.generation], fetchShown));
  const dependencies = () => {
    const { node, tab, traced } = view;
    if (!node || !hasTable(node)) return [node];
    const { spec } = planOf(node, tab);
    const held = ["model", "table", "job/table"].map((name) => board.get(`${name}/${node.id}`));
    const found = ["schema", "row_count", "value"].map((kind) => resultOn(kind, node));
    const state = spec ? Object.values(stateOf(spec)) : [];
    return [
      node,
      tab,
      traced,
      traced && jobOf(`trace/${node.id}`),
      jobOf("overview")?.state,
      ...held,
      ...found,
      ...state,
    ];
  };
  const body = () => view.node && (hasTable(view.node) ? tabBody(view.node, view.tab) : exposure(view.node));
  const content = region(h("div.body.stack"), dependencies, body);
  subscribe(
    memo(
      () => [view.node, view.tab, view.traced],
      () => (content.scrollTop = 0),
    ),
  );
  return h(
    "aside.side.wide",
    { "aria-label": "Node details", tabindex: -1 },
    region(
      h("header"),
      () => [view.node, view.tab.kind],
      () => view.node && heading(view.node, close),
    ),
    content,
  );
}
