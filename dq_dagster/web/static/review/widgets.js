// Menus, dialogs, tabs and messages, each of which works by keyboard.

import { fill, h } from "../dom.js";
import { subscribe, update } from "./store.js";

export function button(label, onclick, attributes = {}) {
  const made = h("button", { type: "button", onclick, ...attributes }, label);
  // A label would hide the badges from a screen reader.
  const badges = [...made.querySelectorAll(".badge")].map((badge) => `${badge.textContent} ${badge.title}`.trim());
  if (badges.length) made.setAttribute("aria-description", badges.join(", "));
  return made;
}

/** A function that gives the last result again until something that it depends on is another value. */
export function memo(dependencies, compute) {
  let seen, result;
  return () => {
    const now = dependencies();
    if (now.length !== seen?.length || now.some((value, at) => value !== seen[at])) {
      seen = now;
      result = compute();
    }
    return result;
  };
}

/** An element that is filled again when its dependencies change. Focus stays on the control of the same name. */
export function region(element, dependencies, render) {
  const nameOf = (control) => control.getAttribute("aria-label") ?? control.textContent;
  const refresh = memo(dependencies, () => {
    const focused = element.contains(document.activeElement) && document.activeElement;
    const name = focused && nameOf(focused);
    fill(element, render());
    if (!focused || document.activeElement === focused) return;
    const twin = [...element.querySelectorAll(focused.localName)].find((control) => nameOf(control) === name);
    if (!twin) element.tabIndex = -1;
    (twin ?? element).focus({ preventScroll: true });
  });
  // A control that is replaced while it is held down is never clicked.
  subscribe(() => element.querySelector("button:active, label:active") || refresh());
  return element;
}

addEventListener("pointerup", () => setTimeout(update));

/** Arrow keys, Home and End move the focus among an element's buttons. */
export function rove(event, previous, next) {
  const controls = [...event.currentTarget.querySelectorAll("button")];
  const at = controls.indexOf(document.activeElement);
  const place = { [previous]: at - 1, [next]: at + 1, Home: 0, End: -1 }[event.key];
  if (place === undefined) return;
  event.preventDefault();
  controls.at(place % controls.length).focus();
}

/** `items` are [value, label, extra]. */
export function tabs(label, items, current, choose) {
  const tab = ([value, name, extra]) =>
    button([name, extra], () => choose(value), {
      role: "tab",
      "aria-label": name,
      "aria-selected": value === current,
      tabindex: value === current ? 0 : -1,
    });
  const onkeydown = (event) => rove(event, "ArrowLeft", "ArrowRight");
  return h("div.tabs", { role: "tablist", "aria-label": label, onkeydown }, items.filter(Boolean).map(tab));
}

/** One of a few. `items` are [value, label]. */
export const segments = (label, items, current, choose) =>
  h(
    "div.segments",
    { role: "group", "aria-label": label },
    items
      .filter(Boolean)
      .map(([value, name]) => button(name, () => choose(value), { "aria-pressed": value === current })),
  );

/** `items` are [label, action], or a heading. It opens at the pointer of a right click, or else under the control. */
export function openMenu(event, items) {
  event.preventDefault();
  const opener = event.currentTarget;
  const item = (entry) =>
    typeof entry === "string"
      ? h("div.heading", entry)
      : button(entry[0], () => (menu.hidePopover(), opener.focus(), entry[1]()), { role: "menuitem" });
  const onkeydown = (key) => {
    key.stopPropagation();
    if (key.key !== "Tab" && key.key !== "Escape") return rove(key, "ArrowUp", "ArrowDown");
    key.preventDefault();
    menu.hidePopover();
    opener.focus();
  };
  const ontoggle = (toggle) => toggle.newState === "closed" && menu.remove();
  const menu = h(
    "div.menu",
    { role: "menu", popover: "manual", onkeydown, ontoggle },
    items.filter(Boolean).map(item),
  );
  // An automatic popover would be dismissed by the end of the right click that opened it.
  addEventListener("pointerdown", (press) => menu.contains(press.target) || menu.remove(), {
    once: true,
    capture: true,
  });
  document.body.append(menu);
  menu.showPopover();
  const box = opener.getBoundingClientRect();
  const [left, top] = event.button === 2 ? [event.clientX, event.clientY] : [box.left, box.bottom + 4];
  menu.style.left = `${Math.min(left, innerWidth - menu.offsetWidth - 8)}px`;
  menu.style.top = `${Math.min(top, innerHeight - menu.offsetHeight - 8)}px`;
  menu.querySelector("button").focus();
}

export const menuButton = (label, items, attributes = {}) =>
  button(label, (event) => openMenu(event, items()), { "aria-haspopup": "menu", ...attributes });

/** `confirm` is [label, action], for a dialog that asks something. */
export function openDialog(title, body, confirm) {
  const dialog = h(
    "dialog",
    { "aria-label": title, onclose: () => dialog.remove(), onkeydown: (event) => event.stopPropagation() },
    h(
      "div.stack",
      h("h2", title),
      body,
      h(
        "div.row.end",
        button(confirm ? "Cancel" : "Close", () => dialog.close()),
        confirm && button(confirm[0], () => (dialog.close(), confirm[1]()), { class: "primary" }),
      ),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}

export const toasts = h("div.toasts", { role: "status" });

/** A failure stays until it is dismissed or another message comes. */
export function toast(text, { isFailure = false } = {}) {
  const close = button("✕", () => message.remove(), { class: "plain", "aria-label": "Dismiss" });
  const message = h("div.toast.row", { class: isFailure && "bad" }, h("span", text), isFailure && close);
  fill(toasts, message);
  if (!isFailure) setTimeout(() => (message.hidden = true), 5000);
  return message;
}

const failures = new Map();

/** Show why an action failed. Without an `error` it has worked this time, and its last failure goes. */
export function showFailure(action, error) {
  failures.get(action)?.remove();
  if (error) failures.set(action, toast(error, { isFailure: true }));
}

export const notice = (tone, ...text) => h("p.notice", { class: tone }, text);

export const spinner = () => h("span.spinner", { "aria-hidden": true });

/** A heading that starts with "#" is of numbers. A row is a list of cells, or a `tr`. */
export function table(headings, rows) {
  const kinds = headings.map((heading) => heading.startsWith("#") && "number");
  const cells = (row) => row.map((cell, at) => h("td", { class: kinds[at] }, cell));
  return h(
    "div.scrolls",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          headings.map((text, at) => h("th", { class: kinds[at] }, text.slice(kinds[at] ? 1 : 0))),
        ),
      ),
      h(
        "tbody",
        rows.map((row) => (Array.isArray(row) ? h("tr", cells(row)) : row)),
      ),
    ),
  );
}
