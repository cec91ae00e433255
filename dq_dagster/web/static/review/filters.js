// The bar above the graph: which nodes it shows, and what can be run on them or on those that are selected.

import { counted, h } from "../dom.js";
import { addCheck, ask, run } from "./server.js";
import { compared, data, hasTable, isLive, nodes, refOf, specOf, update, view } from "./store.js";
import { button, memo, menuButton, region, segments, showFailure } from "./widgets.js";

const MODES = { changed: new Set(data.changed.map((at) => nodes[at])), compared };
const DIFFS = { row_count_diff: "Row count", schema_diff: "Schema", value_diff: "Value" };

/** The tables that pass the filters, and the exposures that read them. */
export const shownNodes = memo(
  () => [view.mode, view.package, view.selector],
  () => {
    const passes = (node) =>
      hasTable(node) &&
      (MODES[view.mode]?.has(node) ?? true) &&
      (!view.package || node.package === view.package) &&
      (view.selector?.ids.has(node.id) ?? true);
    return nodes.filter((node) => passes(node) || (!hasTable(node) && node.parents.some(passes)));
  },
);

/** [words, params] for the nodes that the filters give. */
function bySelector() {
  if (view.mode === "compared") return byNodes(shownNodes());
  const { select, exclude } = view.selector ?? {};
  const words = [
    select ?? `${view.mode} models`,
    exclude && `without ${exclude}`,
    view.package && `in ${view.package}`,
  ];
  const params = {
    select,
    exclude,
    packages: view.package,
    view_mode: view.mode === "all" ? "all" : "changed_models",
  };
  return [words.filter(Boolean).join(" "), params];
}

function byNodes(chosen) {
  const names = [...chosen].filter(hasTable).map(refOf).sort();
  return [names.length > 3 ? counted(names.length, "model") : names.join(", "), { node_names: names }];
}

function runOn([words, params], type) {
  const batch = { name: `${DIFFS[type]} diff of ${words}`, spec: specOf(type, params) };
  update({ batch, node: null });
  run(batch.name, batch.spec);
}

const saving = (chosen) => [
  "Add to the checklist",
  ...[
    ["Lineage", "lineage_diff"],
    ["Schema", "schema_diff"],
  ].map(([label, type]) => [
    `${label} check`,
    () => addCheck(`${label} of ${chosen[0]}`, specOf(type, chosen[1])),
  ]),
];

function selectorFields() {
  const field = (label, example) =>
    h("input.selector", {
      "aria-label": label,
      placeholder: label,
      title: `As in dbt, such as ${example}`,
      spellcheck: "false",
      onchange: apply,
    });
  const fields = [field("Select", "orders+ or tag:finance"), field("Exclude", "staging")];
  let asked = 0;
  async function apply() {
    const [select, exclude] = fields.map((input) => input.value.trim());
    const turn = ++asked;
    const { value, error } = select || exclude ? await ask("select", { select, exclude }) : {};
    if (turn !== asked) return;
    fields.forEach((input) => input.setAttribute("aria-invalid", Boolean(error && input.value)));
    showFailure("select", error);
    if (error) return;
    // What is selected by name is wanted whether it changed or not.
    const mode = select && select !== view.selector?.select ? "all" : view.mode;
    update({ mode, selector: value ? { select: select || undefined, exclude, ids: new Set(value) } : null });
  }
  return fields;
}

/** Enter goes to each match in turn, and widens the filters if they hide it. */
function searchField(goTo) {
  let found = -1;
  const count = h("span.small.muted.matches", { "aria-live": "polite" });
  const matches = () => {
    const text = input.value.trim().toLowerCase();
    const shown = new Set(shownNodes());
    const rank = (node) => 2 * (node.name.toLowerCase() !== text) + !shown.has(node);
    return text
      ? nodes
          .filter((node) => node.name.toLowerCase().includes(text))
          .sort((one, other) => rank(one) - rank(other))
      : [];
  };
  let list = [];
  const oninput = () => {
    [list, found] = [matches(), -1];
    count.textContent = input.value ? `${list.length} found` : "";
  };
  const onkeydown = ({ key }) => {
    if (key !== "Enter" || !list.length) return;
    found = (found + 1) % list.length;
    count.textContent = `${found + 1} of ${list.length}`;
    goTo(list[found]);
  };
  const input = h("input", {
    id: "search",
    "aria-label": "Find a model",
    placeholder: "Find a model  /",
    autocomplete: "off",
    oninput,
    onkeydown,
  });
  return h("span.search", input, count);
}

export function filterBar(open) {
  const modes = [data.is_narrowed && ["compared", "Compared"], ["changed", "Changed"], ["all", "All"]];
  const names = [...new Set(nodes.map((node) => node.package))].sort();
  const onchange = (event) => update({ package: event.target.value });
  const packages = h(
    "select",
    { "aria-label": "Package", onchange },
    h("option", { value: "" }, "All packages"),
    names.map((name) => h("option", name)),
  );
  const selectors = isLive ? selectorFields() : [];
  const goTo = (node) => {
    if (!shownNodes().includes(node)) {
      [packages, ...selectors].forEach((control) => (control.value = ""));
      update({ mode: "all", package: "", selector: null });
    }
    open(node);
  };
  const items = () => [
    "Run on the nodes shown",
    ...Object.entries(DIFFS).map(([type, label]) => [
      `${label} diff by selector`,
      () => runOn(bySelector(), type),
    ]),
    ...saving(bySelector()),
  ];
  const toggle = () => update({ picked: view.picked ? null : new Set(), node: null });
  const actions = () => [
    button("Select nodes", toggle, { "aria-pressed": Boolean(view.picked) }),
    menuButton("⋯", items, { "aria-label": "More actions", disabled: !shownNodes().length }),
  ];
  return h(
    "div.toolbar.row.wrap",
    region(
      h("div"),
      () => [view.mode],
      () => segments("Mode", modes, view.mode, (mode) => update({ mode })),
    ),
    packages,
    selectors,
    searchField(goTo),
    h("span.grow"),
    isLive && region(h("div.row"), () => [Boolean(view.picked), shownNodes()], actions),
  );
}

export function selectionBar() {
  const render = () => {
    if (!view.picked) return null;
    const disabled = !view.picked.size;
    return [
      h("strong", disabled ? "Click nodes to select them" : `${counted(view.picked.size, "node")} selected`),
      Object.entries(DIFFS).map(([type, label]) =>
        button(`${label} diff`, () => runOn(byNodes(view.picked), type), { disabled }),
      ),
      menuButton("Add check ▾", () => saving(byNodes(view.picked)), { disabled }),
      button("Done", () => update({ picked: null }), { class: "plain" }),
    ];
  };
  return region(
    h("div.selection.row.wrap", { role: "toolbar", "aria-label": "Selected nodes" }),
    () => [view.picked],
    render,
  );
}
