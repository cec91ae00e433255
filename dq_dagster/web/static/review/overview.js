// What is beside the graph while no node is open: the answers so far, or a diff of several nodes.

import { counted, h, number } from "../dom.js";
import { changeMark, findingBadges, monitorBadge, statusBadge } from "./marks.js";
import { openNode } from "./panel.js";
import { specCard, stateOf } from "./result.js";
import { act } from "./server.js";
import { board, byId, compared, isLive, isRunning, jobOf, update, view } from "./store.js";
import { button, notice, region, rove, spinner } from "./widgets.js";

const VERDICTS = ["error", "different", "not_compared", "same"];
const PAGE = 50;

/** It is there once every model has been compared. */
const summary = () => (!isLive || jobOf("overview")?.has_summary) && board.get("summary");

function models() {
  const order = summary()?.order;
  const found = (order || [...compared].map(({ id }) => id))
    .map((id) => board.get(`model/${id}`))
    .filter(Boolean);
  const worstFirst = (one, other) =>
    VERDICTS.indexOf(one.verdict) - VERDICTS.indexOf(other.verdict) ||
    other.differing_share - one.differing_share;
  return order ? found : found.sort(worstFirst);
}

function headline() {
  const job = jobOf("overview");
  const count = `${number(job?.done ?? 0)} of ${counted(compared.size, "model")}`;
  if (summary()) {
    const [lead, ...rest] = summary().headline.split("; ");
    return h(
      "div",
      h("h2", lead),
      rest.map((part) => h("p.small.muted", part)),
    );
  }
  if (!job || job.state === "running") return h("h2.row", spinner(), `Compared ${count}`);
  return [h("h2", `Stopped after ${count}`), job.error && notice("bad", job.error)];
}

function item(model) {
  const node = byId.get(model.id);
  const columns = Object.entries(model.values?.columns ?? {})
    .filter(([, match]) => match.mismatched)
    .map(([name]) => name);
  const schema = model.facts.find(([label]) => label === "schema")?.[1];
  const changed = columns.length && `${columns.join(", ")} changed`;
  const where = model.facts.find(([label]) => label === "where")?.[1];
  const detail = model.reason ?? [...model.warnings, schema, changed, where].filter(Boolean).join("; ");
  const parts = [
    h("span.row", changeMark(node.change), h("strong.grow.clip", node.name), statusBadge(model)),
    (model.verdict === "different" || model.monitors.length > 0) &&
      h("span.findings", findingBadges(node), monitorBadge(model)),
    detail && h("span.small.muted.detail", detail),
  ];
  return button(parts, () => openNode(node), { class: "item", "aria-label": `Open ${node.name}` });
}

export function overviewPanel() {
  let limit = PAGE;
  const showMore = () => ((limit += 4 * PAGE), update());
  const again = () =>
    isLive &&
    jobOf("overview") &&
    !isRunning("overview") &&
    button("Compare again", () => act("compare"), { class: "plain" });
  const list = () => {
    const found = models();
    if (!compared.size) return h("p.empty", "No model is added, removed or modified on this branch.");
    return [
      found.slice(0, limit).map(item),
      found.length > limit && button(`Show more of ${number(found.length)}`, showMore, { class: "item" }),
    ];
  };
  const onkeydown = (event) => rove(event, "ArrowUp", "ArrowDown");
  return h(
    "aside.side",
    { "aria-label": "Summary" },
    region(h("header.title.stack"), () => [jobOf("overview")], headline),
    region(h("div.body.items", { onkeydown }), () => [view.revision, limit], list),
    region(
      h("footer.row.small.muted"),
      () => [jobOf("overview")?.state],
      () => [h("span.grow", "Worst first"), again()],
    ),
  );
}

export function batchPanel() {
  const close = () => update({ batch: null });
  const tabOf = () => ({ kind: view.batch.spec.type.replace("_diff", "") });
  const open = (model) => openNode(byId.get(model.id), tabOf());
  return h(
    "aside.side.wide",
    { "aria-label": "Diff of several nodes" },
    h(
      "header",
      h(
        "div.row.title",
        h("h2.grow", "Diff of several nodes"),
        button("✕", close, { class: "plain", "aria-label": "Close the panel" }),
      ),
    ),
    region(
      h("div.body.stack"),
      () => [view.batch, ...(view.batch ? Object.values(stateOf(view.batch.spec)) : [])],
      () => view.batch && specCard(view.batch.name, view.batch.spec, { open }),
    ),
  );
}
