// The symbol, tone and words for each change and result. None is told by colour alone.

import { badge, compact, counted, h, number, percent } from "../dom.js";
import { compared, isRunning, resultOn } from "./store.js";

export const CHANGES = {
  added: { symbol: "+", tone: "good" },
  removed: { symbol: "−", tone: "bad" },
  modified: { symbol: "Δ", tone: "warn" },
  renamed: { symbol: "→", tone: "warn" },
  downstream: { symbol: "↳", tone: "info" },
  unchanged: { symbol: "·", tone: "quiet" },
};

const STATUSES = {
  error: ["bad", "✕ error"],
  failed: ["bad", "✕ failed"],
  different: ["warn", "≠ different"],
  not_compared: ["info", "? not compared"],
  passed: ["good", "✓ passed"],
  same: ["good", "= same"],
  skipped: ["quiet", "– skipped"],
};

/** The badge of a model's result, which has a verdict, or of a check's, which has a status. */
export function statusBadge({ verdict, status = verdict, caveat }) {
  const [tone, text] = STATUSES[status];
  return badge(caveat && tone === "good" ? "info" : tone, text, caveat && ", possibly stale");
}

export const statusTone = (status) => STATUSES[status][0];

const WAYS = { sql: "SQL", compiled_sql: "compiled SQL", data: "seed file" };

/** What changed in a node's code, in words. It is empty if that cannot be told. */
const ways = ({ modified }) =>
  modified
    .filter((way) => way !== "unknown")
    .map((way) => WAYS[way] ?? way)
    .join(", ");

export function changeLabel(node) {
  const change = node.base_name ? `renamed from ${node.base_name}` : node.change;
  return ways(node) ? `${change}: ${ways(node)}` : change === "modified" ? "possibly modified" : change;
}

/** Equal figures show that a model is unchanged only if its tables are known to hold what their code gives. */
export const isConclusive = ({ verdict, caveat }) => verdict === "same" || (verdict === "different" && !caveat);

export const changeMark = (change) =>
  h("span.mark", { class: CHANGES[change].tone, title: change, "aria-hidden": true }, CHANGES[change].symbol);

/** "+12%", or "+3" where a share would be too small to read. */
export function step(base, current) {
  const size = Math.abs(current - base);
  return (current > base ? "+" : "−") + (base && size >= base / 1000 ? percent(size / base) : compact(size));
}

const FINDINGS = {
  row_count: ({ rows }) =>
    rows &&
    (rows.base === rows.current
      ? { text: number(rows.current) }
      : { short: step(rows.base, rows.current), text: `${number(rows.base)} → ${number(rows.current)}` }),
  schema: ({ schema, verdict, rows }) => {
    const kinds = [...new Set(schema.map((change) => change.kind))];
    const sign = (kinds.length === 1 && { added: "+", removed: "−" }[kinds[0]]) || "Δ";
    const text = kinds.length === 1 ? `${schema.length} ${kinds[0]}` : counted(schema.length, "change");
    if (schema.length) return { short: sign + schema.length, text };
    return (rows || verdict === "same") && { text: "no change" };
  },
  value: ({ values, differing_share: share, gaps }) =>
    values &&
    (share
      ? { short: percent(share), text: `${percent(share)} differ` }
      : !gaps.length && { text: "all match" }),
};
export const KINDS = { row_count: "rows", schema: "cols", value: "values" };

/** { tone, short, text } for one of KINDS; nothing if it was never asked for. */
export function finding(kind, node) {
  const model = resultOn(kind, node);
  if (!model)
    return compared.has(node) && isRunning("overview") && { tone: "waiting", short: "…", text: "waiting" };
  const found = FINDINGS[kind](model);
  if (found?.short) return { tone: "warn", ...found, text: found.text + (model.caveat ? ", possibly stale" : "") };
  if (found && isConclusive(model)) return { tone: "quiet", short: "=", ...found };
  return model.verdict === "error"
    ? { tone: "bad", short: "✕", text: "error" }
    : { tone: "info", short: "?", text: "not compared" };
}

/** The badge of production's monitors, for a model that has any. */
export function monitorBadge({ monitor_check: check, tripped_monitors: count }) {
  const badges = {
    tripped: ["bad", `trips ${counted(count, "monitor")}`],
    not_checked: ["info", "monitors ?"],
    passed: ["quiet", "monitors ✓"],
  };
  return check && h("span.badge", { class: badges[check.status][0], title: check.reason }, badges[check.status][1]);
}

export const findingBadges = (node) =>
  Object.entries(KINDS)
    .map(([kind, word]) => [word, finding(kind, node)])
    .filter(([, found]) => found)
    .map(([word, { tone, short, text }]) =>
      h("span.badge", { class: tone, title: text }, `${word} ${short}`),
    );
