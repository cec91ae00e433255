// A query that each side answers from its own tables.

import { h } from "../dom.js";
import { card, findings, queries, specCard, stateOf } from "./result.js";
import { run } from "./server.js";
import { board, isLive, specOf, update } from "./store.js";
import { button, region } from "./widgets.js";

const editor = (label, placeholder) =>
  h("textarea.mono.editor", { "aria-label": label, placeholder, spellcheck: "false" });
const sql = editor("Query", "select status, count(*) as orders\nfrom {{ ref('orders') }}\ngroup by status");
const baseSql = editor("Query for the base", "The same query, unless you write another here");
const key = h("input.mono", {
  "aria-label": "Key columns",
  placeholder: "none: whole rows are compared",
  spellcheck: "false",
});
const fields = [sql, baseSql, key];
const forBase = h("details", h("summary.muted", "Another query for the base"), baseSql);
let asked = null;

/** The form outlives a reload. So does what it held before a model's Query button filled it. */
const kept = { now: ["", "", ""], usesBase: false, earlier: null, isTyped: false };

function keep(changes) {
  Object.assign(kept, { now: fields.map((field) => field.value), usesBase: forBase.open }, changes);
  sessionStorage.setItem("query", JSON.stringify(kept));
}

function show(texts, usesBase = Boolean(texts[1])) {
  fields.forEach((field, at) => (field.value = texts[at]));
  forBase.open = usesBase;
}

function replaceForm(texts, isTyped) {
  const earlier = kept.isTyped ? kept.now : isTyped ? null : kept.earlier;
  show(texts);
  keep({ earlier, isTyped });
  update({ page: "query" });
  sql.focus();
}

export function openQuery(node) {
  const [, , source, name] = node.id.split(".");
  const relation = node.type === "source" ? `source('${source}', '${name}')` : `ref('${node.name}')`;
  const declared = board.get(`model/${node.id}`)?.values?.key.join(", ") ?? "";
  replaceForm([`select *\nfrom {{ ${relation} }}`, "", declared], false);
}

function submit(type) {
  if (!sql.value.trim()) return sql.focus();
  const both = type === "query_diff" && {
    base_sql_template: forBase.open && baseSql.value.trim(),
    primary_keys: key.value
      .split(",")
      .map((name) => name.trim())
      .filter(Boolean),
  };
  asked = {
    title: both ? "Query diff" : "Query on the branch",
    spec: specOf(type, { sql_template: sql.value.trim(), ...both }),
  };
  run(asked.title, asked.spec);
}

export function queryPage() {
  if (!isLive) {
    const result = board.get("run/query");
    const body = result && [queries(result.spec), findings(result)];
    return h(
      "div.split",
      h(
        "div.main.stack",
        result && card({ title: "Query diff", outcome: result, body, markdown: result.markdown }),
      ),
    );
  }
  Object.assign(kept, JSON.parse(sessionStorage.getItem("query")));
  show(kept.now, kept.usesBase);
  forBase.addEventListener("toggle", () => keep());
  const bringBack = () =>
    kept.earlier && button("Bring back the query that I typed", () => replaceForm(kept.earlier, true), { class: "link" });
  const onkeydown = (event) =>
    event.key === "Enter" && (event.ctrlKey || event.metaKey) && submit("query_diff");
  const form = h(
    "div.form.stack",
    { onkeydown, oninput: () => keep({ isTyped: true }) },
    h("h2", "Query diff"),
    h(
      "p.muted",
      "Each side resolves ",
      h("code", "ref"),
      " and ",
      h("code", "source"),
      " to its own tables. Queries can only read.",
    ),
    sql,
    region(h("div"), () => [kept.earlier], bringBack),
    h("label.field", "Key columns, separated by commas", key),
    forBase,
    h(
      "div.row.wrap",
      button("Compare", () => submit("query_diff"), { class: "primary" }),
      button("Run on the branch", () => submit("query")),
      h("span.small.muted", h("kbd", "Ctrl"), " ", h("kbd", "Enter")),
    ),
  );
  const result = region(
    h("div.main.stack"),
    () => [asked, ...(asked ? Object.values(stateOf(asked.spec)) : [])],
    () =>
      asked ? specCard(asked.title, asked.spec) : h("p.empty", "The rows that differ will be shown here."),
  );
  return h("div.split", form, result);
}
