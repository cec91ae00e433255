// The checklist: saved diffs, each with a note and an approval that holds for one result only.

import { badge, counted, h, number } from "../dom.js";
import { draftField, save, unsavedDrafts } from "./drafts.js";
import { statusBadge, statusTone } from "./marks.js";
import { openNode } from "./panel.js";
import { card, findings, progress, queries } from "./result.js";
import { act } from "./server.js";
import { board, byId, entries, isLive, isRunning, jobOf, outdated, subscribe, update, view } from "./store.js";
import { button, notice, openDialog, region, rove, spinner } from "./widgets.js";

const resultOf = (entry) => entry && board.get(`run/${entry.run}`);
const statusOf = (entry) => (entry.problem ? "error" : resultOf(entry)?.status);
const current = () => entries().find((entry) => entry.id === view.entry) ?? entries()[0];
const typeOf = (entry) => entry.spec?.type.replace("simple", "note").replaceAll("_", " ") ?? "cannot be read";

/** "approved", "lapsed", "unconfirmed" or nothing. An approval holds only for a result that is known to be current. */
function approvalOf(entry) {
  const result = resultOf(entry);
  if (!isLive) return entry.approval;
  if (!entry.approved || !result || result.status === "error") return null;
  if (result.fingerprint !== entry.approved) return "lapsed";
  return outdated() ? "unconfirmed" : "approved";
}

/** [tone, badge, sentence] */
const APPROVALS = {
  approved: ["good", "✓ approved", "Approved."],
  lapsed: ["bad", "! approval lapsed", "Its approval has lapsed: the result has changed since it was approved."],
  unconfirmed: ["info", "? approval unconfirmed", "Its approval was for an earlier result, and may no longer hold."],
};

const approvalBadge = (entry) => approvalOf(entry) && badge(...APPROVALS[approvalOf(entry)].slice(0, 2));

const isWaiting = (entry) =>
  isRunning(entry.run) || isRunning("checklist") || (!statusOf(entry) && isRunning("overview"));

/** [tone, symbol, words, test] for each way in which a check may need a look. An approval settles the last two. */
const TROUBLES = [
  ["bad", "✕", "failed", (entry) => ["error", "failed"].includes(statusOf(entry))],
  ["bad", "!", "lapsed", (entry) => approvalOf(entry) === "lapsed"],
  ["warn", "≠", "different", (entry) => statusOf(entry) === "different" && !approvalOf(entry)],
  [
    "info",
    "?",
    "not compared",
    (entry) => (statusOf(entry) ?? "not_compared") === "not_compared" && !approvalOf(entry) && !isWaiting(entry),
  ],
];

const troubles = () =>
  TROUBLES.map(([tone, symbol, words, test]) => ({ tone, symbol, words, count: entries().filter(test).length })).filter(
    ({ count }) => count,
  );

/** For the page's tab. */
export const checklistBadges = () => [
  entries().length > 0 && badge("quiet", entries().length),
  ...troubles().map(({ tone, symbol, words, count }) =>
    h("span.badge", { class: tone, title: `${count} ${words}` }, `${symbol} ${count}`),
  ),
];

function item(entry) {
  const status = statusOf(entry);
  const parts = [
    h(
      "span.row",
      h("strong.grow.clip", entry.name),
      isWaiting(entry) ? spinner() : status ? statusBadge(resultOf(entry) ?? { status }) : badge("quiet", "not run"),
    ),
    h("span.row", h("span.small.muted.grow", typeOf(entry)), approvalBadge(entry)),
  ];
  return button(parts, () => update({ entry: entry.id }), {
    class: "item",
    "aria-label": entry.name,
    "aria-current": entry === current(),
  });
}

function tally() {
  const approved = { words: "approved", count: entries().filter((entry) => approvalOf(entry) === "approved").length };
  const words = [...troubles(), approved].filter(({ count }) => count).map(({ count, words }) => `${number(count)} ${words}`);
  return [
    h("div.grow", h("h2", counted(entries().length, "check")), h("p.small.muted", words.join(" · "))),
    isLive && entries().length > 0 && button("Rerun all", () => act("run_saved")),
  ];
}

function controls(entry) {
  const result = resultOf(entry);
  const onchange = async ({ target }) => {
    if ((await save(entry, {}, { approved: target.checked ? result.fingerprint : null })).error)
      target.checked = !target.checked;
  };
  const checked = approvalOf(entry) === "approved";
  const disabled = !result || result.status === "error" || isRunning(entry.run) || Boolean(outdated());
  const remove = () => {
    const confirm = ["Remove", () => save(entry, { name: entry.name, description: entry.description }, null)];
    openDialog(
      "Remove this check?",
      h("p", `“${entry.name}” and its note will be removed from the checklist's file.`),
      confirm,
    );
  };
  return [
    h(
      "label.row.approve",
      h("input", { type: "checkbox", "aria-label": "Approved", checked, disabled, onchange }),
      "Approved",
    ),
    button(result ? "Rerun" : "Run", () => act("run_saved", { entry: entry.id })),
    button("Remove", remove, { class: "plain" }),
  ];
}

function details(entry) {
  if (!entry) {
    const hint = isLive
      ? "Open any result and choose “Add to checklist”. dq diff reruns every check that is saved."
      : "";
    return h("div.empty", h("h2", "No checks yet"), h("p", hint));
  }
  if (entry.problem) return notice("bad", entry.problem);
  const result = resultOf(entry);
  const [tone, , approval] = APPROVALS[approvalOf(entry)] ?? [];
  const { sql_template, base_sql_template, ...params } = entry.spec.params;
  const about = Object.entries(params).map(([name, value]) => `${name}: ${[value].flat().join(", ")}`);
  const body = [
    !isLive && entry.description && h("p.note", entry.description),
    approval && notice(tone, approval),
    progress(entry.run),
    h("p.small.muted", [typeOf(entry), ...about].join(" · ")),
    queries(entry.spec),
    result?.expectation && notice(statusTone(result.status), result.outcome),
    result
      ? findings(result, (model) => openNode(byId.get(model.id)))
      : !jobOf(entry.run) && h("p.empty", "Not run yet."),
  ];
  return card({
    title: entry.name,
    outcome: result,
    actions: isLive ? controls(entry) : approvalBadge(entry),
    isBusy: isRunning(entry.run),
    body,
    markdown: result && `${entry.markdown}\n\n${result.markdown}${approval ? `\n${approval}\n` : ""}`,
  });
}

export function checklistPage() {
  const editing = h(
    "div.editing",
    h("label.field", "Name", draftField(h("input"), "name", current)),
    h(
      "label.field",
      "Note",
      draftField(h("textarea", { rows: 1, placeholder: "What this shows, and why it is right" }), "description", current),
    ),
  );
  subscribe(() => (editing.hidden = !isLive || !current()?.spec));
  const onkeydown = (event) => rove(event, "ArrowUp", "ArrowDown");
  const file = () => board.get("checklist")?.file;
  return h(
    "div.split",
    h(
      "aside.side.first",
      { "aria-label": "Checks" },
      region(h("header.title.row"), () => [view.revision, outdated()], tally),
      region(
        h("div.body.items", { onkeydown }),
        () => [view.revision, current(), outdated()],
        () => entries().map(item),
      ),
      region(
        h("footer.row.small.muted"),
        () => [file()],
        () => (isLive ? ["Saved in ", h("code", file())] : "Use dq review to edit or approve."),
      ),
    ),
    h(
      "div.main.stack",
      editing,
      isLive && unsavedDrafts(),
      region(
        h("div"),
        () => [current(), resultOf(current()), jobOf(current()?.run), outdated()],
        () => details(current()),
      ),
    ),
  );
}
