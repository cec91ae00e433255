// Saving changes to a check. What is typed stays in the browser until the checklist's file is known to hold it.

import { h } from "../dom.js";
import { act, ask } from "./server.js";
import { absorb, board, entries, isLive, subscribe, update, view } from "./store.js";
import { button, region } from "./widgets.js";

const LABELS = { name: "name", description: "note" };

/** By check and field: { id, check, field, was, text, error }. `was` is what the file held when typing began. */
const drafts = new Map(isLive ? JSON.parse(sessionStorage.getItem("drafts")) : []);
const keyOf = (id, field) => `${field}/${id}`;
const change = ({ id, field, was, text }) => ({ entry: id, was: { [field]: was }, now: { [field]: text.trim() } });

function keep(key, draft) {
  draft ? drafts.set(key, draft) : drafts.delete(key);
  sessionStorage.setItem("drafts", JSON.stringify([...drafts]));
}

let saving = Promise.resolve();

/** Changes reach the file in the order in which the reader made them. */
function inTurn(request) {
  saving = saving.then(async () => {
    const answer = await request();
    // A tab from before a rebuild is sent no changes, so it learns of its own from the answer.
    if (answer.value && view.trouble) absorb({ checklist: answer.value });
    update();
    return answer;
  });
  return saving;
}

export const save = (entry, was, now) => inTurn(() => act("change_check", { entry: entry.id, was, now }));

const saveDraft = (key) =>
  inTurn(async () => {
    const sent = drafts.get(key);
    if (!sent) return {};
    const answer = await act("change_check", change(sent));
    const draft = drafts.get(key);
    if (answer.error) keep(key, draft && { ...draft, error: answer.error });
    else keep(key, draft && draft.text !== sent.text && { ...draft, was: sent.text.trim(), error: null });
    return answer;
  });

/** An input that shows a field of the check that `current` gives, or the draft of that field. */
export function draftField(element, field, current) {
  let entry;
  element.addEventListener("input", () => {
    const key = keyOf(entry.id, field);
    keep(key, { id: entry.id, check: entry.name, field, was: entry[field], ...drafts.get(key), text: element.value });
  });
  element.addEventListener("blur", () => entry && saveDraft(keyOf(entry.id, field)));
  element.addEventListener("change", () => entry && saveDraft(keyOf(entry.id, field)));
  subscribe(() => {
    entry = current() ?? entry;
    const text = drafts.get(keyOf(entry?.id, field))?.text ?? entry?.[field] ?? "";
    if (element.value !== text) element.value = text;
  });
  return element;
}

const entryOf = (draft) => entries().find(({ id }) => id === draft.id);

/** The drafts that could not be saved, each beside what the file holds, until the reader decides. */
export function unsavedDrafts() {
  const unsaved = () => [...drafts].filter(([, draft]) => draft.error || (board.has("checklist") && !entryOf(draft)));
  const show = ([key, draft]) => {
    const held = entryOf(draft)?.[draft.field];
    const overwrite = () => (keep(key, { ...drafts.get(key), was: held }), saveDraft(key));
    const discard = () => (keep(key, null), update());
    return h(
      "div.notice.stack.warn",
      h("strong", `Your ${LABELS[draft.field]} for “${draft.check}” is not saved.`),
      h("p.note", draft.text),
      held === undefined
        ? h("p.muted", "That check is no longer in the file.")
        : held !== draft.was && h("p.note.muted", `The file now has: ${held || "nothing"}`),
      h("div.row", held !== undefined && button("Save mine", overwrite), button("Discard mine", discard)),
    );
  };
  return region(h("div.stack.drafts"), () => [view.revision, JSON.stringify(unsaved())], () => unsaved().map(show));
}

const pending = () => [...drafts].filter(([, draft]) => !draft.error);
addEventListener("pagehide", () => pending().forEach(([, draft]) => ask("change_check", change(draft), { keepalive: true })));
// The request of a page that was closing may not have arrived.
pending().forEach(([key]) => saveDraft(key));
