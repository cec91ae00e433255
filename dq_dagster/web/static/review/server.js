// Talking to `dq review`.

import { absorb, data, keyOf, runIds, runningJobs, update, view } from "./store.js";
import { showFailure, toast } from "./widgets.js";

const BUSY_MS = 200;
const IDLE_MS = 1500;
const token = new URLSearchParams(location.search).get("token");
let version = 0;
let timer;
let turn = Promise.resolve();

/** Gives { value } or { error }. With `keepalive` the request goes on while the page closes. */
export async function ask(action, body = {}, { keepalive = false } = {}) {
  const headers = { "X-Token": token, "X-Session": data.session, "Content-Type": "application/json" };
  const request = { method: "POST", headers, body: JSON.stringify(body), keepalive };
  const response = await fetch(action, request).catch(() => null);
  if (!response || response.status === 403) {
    update({ trouble: "stopped" });
    return { error: "dq review is no longer running." };
  }
  if (!response.ok) return { error: "An unexpected failure. The terminal of dq review has the details." };
  const answer = await response.json();
  if (answer.is_stale) update({ trouble: "stale" });
  return answer;
}

/** Ask for something, and show what came of it. */
export async function act(action, body) {
  const answer = await ask(action, body);
  showFailure(action, answer.error);
  await poll();
  return answer;
}

/** One at a time, so that an older answer never overwrites a newer. */
export function poll() {
  turn = turn.then(async () => {
    clearTimeout(timer);
    const { value } = await ask("changes", { since: version });
    if (value) {
      version = value.version;
      absorb(value.entries, value.generation);
    }
    if (value || !view.trouble) timer = setTimeout(poll, runningJobs().length ? BUSY_MS : IDLE_MS);
    if (value) update({ trouble: value.is_stale ? "stale" : null });
  });
  return turn;
}

export async function run(title, spec) {
  const { value } = await act("run", { title, spec });
  if (value) runIds.set(keyOf(spec), value);
  update();
}

export async function addCheck(name, spec) {
  if (!(await act("add_check", { name, spec })).error) toast(`Added “${name}” to the checklist`);
}
