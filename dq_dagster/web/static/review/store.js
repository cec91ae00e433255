// What the page knows (the graph and the board of results) and what the reader is looking at.

import { pageData } from "../dom.js";

export const data = pageData();
/** Whether a server is there to run diffs. */
export const isLive = Boolean(data.session);

export const nodes = data.nodes.map((node) => ({ ...node, parents: [], children: [] }));
export const byId = new Map(nodes.map((node) => [node.id, node]));
nodes.forEach((node, at) => {
  node.parents = data.parents[at].map((parent) => nodes[parent]);
  node.parents.forEach((parent) => parent.children.push(node));
});
export const compared = new Set(data.compared.map((at) => nodes[at]));

/** The part of the view that the address holds. What this page does not have gives way to the first choice. */
function addressed() {
  const address = new URLSearchParams(location.hash.slice(1));
  const oneOf = (key, choices) => choices.find((choice) => choice === address.get(key)) ?? choices.find(Boolean);
  return {
    page: oneOf("page", [data.board["run/query"] && "query", "lineage", "checklist", isLive && "query"]),
    mode: oneOf("mode", [data.is_narrowed && "compared", "changed", "all"]),
    node: byId.get(address.get("node")) ?? null,
    /** The node panel's tab and its options: { kind, column, k }. */
    tab: { kind: oneOf("tab", Object.keys(TABS)), column: address.get("column") ?? undefined },
    entry: address.get("entry"),
  };
}

export const TABS = {
  schema: "Columns",
  row_count: "Row count",
  value: "Values",
  profile: "Profile",
  histogram: "Histogram",
  top_k: "Top-K",
  code: "Code",
};

export const view = {
  ...addressed(),
  package: "",
  /** { select, exclude, ids }, once the server has answered them. */
  selector: null,
  /** The column of `node` whose path is shown. */
  traced: null,
  /** A set of nodes, while several are being selected. */
  picked: null,
  /** { name, spec } of a diff on several nodes. */
  batch: null,
  /** "stale" once dbt has run again, or "stopped". */
  trouble: null,
  /** It grows whenever the board changes. */
  revision: 0,
  /** Results of one generation were found together. It is 0 until the server answers, and Compare again adds one. */
  generation: 0,
};

const listeners = [];
export const subscribe = (listener) => listeners.push(listener);

let shownPlace;

export function update(changes = {}) {
  Object.assign(view, changes);
  listeners.forEach((listener) => listener());
  const { page, mode, node, tab, entry } = view;
  const kept = Object.entries({ page, mode, node: node?.id, tab: node && tab.kind, column: node && tab.column, entry });
  const hash = `#${new URLSearchParams(kept.filter(([, value]) => value))}`;
  // A column that the page chooses by itself is no step of the reader's, and Back should not stop at it.
  const place = [page, mode, node?.id, node && tab.kind, node && tab.kind === "value" && tab.column, entry].join();
  if (hash !== location.hash) history[shownPlace && place !== shownPlace ? "pushState" : "replaceState"](null, "", hash);
  shownPlace = place;
}

addEventListener("popstate", () => {
  shownPlace = null;
  update({ ...addressed(), traced: null });
});

export const board = new Map();
/** The id of the run of each spec. */
export const runIds = new Map();
/** By kind and node, what runs with the model's own settings found. */
const further = new Map();

export function absorb(entries, generation = view.generation) {
  if (generation !== view.generation) {
    [board, runIds, further].forEach((known) => known.clear());
    Object.assign(view, { generation, revision: view.revision + 1 });
  }
  for (const [name, value] of Object.entries(entries)) {
    board.set(name, value);
    view.revision += 1;
    if (!name.startsWith("run/")) continue;
    if (!value.expectation) runIds.set(keyOf(value.spec), name.slice("run/".length));
    if (value.is_trial) continue;
    value.models.forEach((model) => model.diffs.forEach((kind) => further.set(`${kind}/${model.id}`, model)));
  }
}

const ANSWERS = { schema: "rows", row_count: "rows", value: "values" };

/** A node's result of a kind (schema, row_count or value). A later run fills a gap in it, and never replaces it. */
export function resultOn(kind, node) {
  const model = board.get(`model/${node.id}`);
  const first = model?.diffs.includes(kind) ? model : undefined;
  return first?.[ANSWERS[kind]] ? first : (further.get(`${kind}/${node.id}`) ?? first);
}

/** Why the results on the page may no longer hold, if there is a reason. */
export function outdated() {
  if (view.trouble === "stale") return "dbt has run since these results were found, so they may be out of date.";
  const name = board.get("drift")?.model;
  return name && `The data of ${name} has changed since it was first compared, so these results may be out of date.`;
}

export const jobOf = (id) => board.get(`job/${id}`);
export const isRunning = (id) => jobOf(id)?.state === "running";
export const runningJobs = () =>
  [...board].filter(([name, job]) => name.startsWith("job/") && job.state === "running");
export const entries = () => board.get("checklist")?.entries ?? [];

/** A check's type and parameters, without those that are not set. */
export function specOf(type, params) {
  const given = Object.entries(params).filter(([, value]) => value && value.length !== 0);
  return { type, params: Object.fromEntries(given) };
}

/** The same for two specs that run the same diff. */
export const keyOf = ({ type, params }) =>
  JSON.stringify([
    type,
    Object.keys(params)
      .sort()
      .map((name) => [name, [params[name]].flat()]),
  ]);

/** How a check names a node: as people do, unless that could be another. */
export const refOf = (node) =>
  nodes.some((other) => other !== node && other.name === node.name) ? node.id : node.name;

/** A column may be called "constructor". */
export const own = (object, name) => (object && Object.hasOwn(object, name) ? object[name] : undefined);

export const hasTable = (node) => node.type !== "exposure";

/** The node, and all that is reached through its "parents" or its "children". */
export function reach(node, direction) {
  const found = new Set([node]);
  for (const known of found) known[direction].forEach((next) => found.add(next));
  return found;
}

absorb(data.board);
