// The review page: its header, and the three pages under it.

import { badge, h, moment, number } from "../dom.js";
import { checklistBadges, checklistPage } from "./checklist.js";
import { lineagePage } from "./lineage.js";
import { queryPage } from "./query.js";
import { act, poll } from "./server.js";
import { board, data, isLive, outdated, runningJobs, subscribe, update, view } from "./store.js";
import { button, region, spinner, tabs, toasts } from "./widgets.js";

const AGES = [
  [86400, "day"],
  [3600, "hour"],
  [60, "minute"],
];

function age(iso) {
  const seconds = (Date.now() - Date.parse(iso)) / 1000;
  const [length, unit] = AGES.find(([size]) => seconds >= size) ?? [];
  return unit ? new Intl.RelativeTimeFormat("en").format(-Math.floor(seconds / length), unit) : "just now";
}

function build(label, { schema, generated_at: at }) {
  const title = at && `Manifest of ${moment(at)} UTC`;
  return h(
    "div.build",
    { title },
    h("span.muted", label, at && ` · ${isLive ? age(at) : `${moment(at)} UTC`}`),
    h("strong.clip", schema ?? "–"),
  );
}

function work() {
  const jobs = runningJobs();
  if (!jobs.length || view.trouble === "stopped") return null;
  const [name, { title, done, total }] = jobs[0];
  return [
    total > 1 ? h("progress", { value: done, max: total, "aria-label": title }) : spinner(),
    h(
      "span.clip.small",
      title,
      total > 1 && ` ${number(done)} of ${number(total)}`,
      jobs.length > 1 && `, and ${jobs.length - 1} more`,
    ),
    button("Cancel", () => act("cancel", { job: name.slice("job/".length) }), {
      "aria-label": `Cancel: ${title}`,
    }),
  ];
}

function trouble() {
  if (view.trouble === "stopped")
    return h(
      "div.banner.row.bad",
      "dq review has stopped. What is on this page can still be read and copied.",
    );
  if (!outdated()) return null;
  const isStale = view.trouble === "stale";
  return h(
    "div.banner.row.wrap.warn",
    outdated(),
    isStale && " Reload when it has finished.",
    isStale ? button("Reload", () => location.reload()) : button("Start afresh", () => act("compare")),
  );
}

// It comes before the pages' own listeners, because the graph measures itself.
subscribe(() => Object.entries(pages).forEach(([name, page]) => (page.hidden = name !== view.page)));
const pages = { lineage: lineagePage(), query: queryPage(), checklist: checklistPage() };
const pageTabs = () => {
  const items = [
    ["lineage", "Lineage"],
    (isLive || board.has("run/query")) && ["query", "Query"],
    ["checklist", "Checklist", checklistBadges()],
  ];
  return tabs("Pages", items, view.page, (page) => update({ page }));
};
const minute = () => Math.floor(Date.now() / 60_000);
const builds = () => [
  build("Base", data.builds.base),
  h("span.muted", "→"),
  build("Branch", data.builds.current),
];
const header = h(
  "header.top.row",
  h("span.logo", { "aria-hidden": true }, "dq"),
  h("h1.clip", data.project),
  region(h("nav"), () => [view.page, ...checklistBadges().map((made) => made.textContent)], pageTabs),
  region(h("div.row.grow.end.work"), () => [view.revision, view.trouble], work),
  !isLive &&
    h(
      "span",
      { title: "Run dq review for selectors, more diffs, queries and approvals." },
      badge("quiet", "Saved results · dq review runs more"),
    ),
  region(h("div.row.builds"), () => [minute()], builds),
);

document.body.append(
  header,
  region(h("div", { role: "alert" }), () => [view.trouble, outdated()], trouble),
  data.limit && h("div.banner.info", data.limit),
  h("main", Object.values(pages)),
  toasts,
);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  update({ page: "lineage" });
  document.getElementById("search").select();
});
update();
if (isLive) poll();
