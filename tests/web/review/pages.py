"""Finding things on the review page as its reader does."""

import re

from playwright.sync_api import expect


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def tab(page, name):
    page.get_by_role("tab", name=name, exact=True).click()


def choose(page, name):
    page.get_by_role("menuitem", name=name, exact=True).click()


def node(page, name):
    return page.get_by_role("application").get_by_role("button", name=re.compile(f"^{re.escape(name)}, "))


def expect_nodes(page, *names):
    expect(page.locator(".graph .node")).to_have_count(len(names))
    for name in names:
        expect(node(page, name)).to_be_visible()


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def row(scope, first_cell):
    return scope.get_by_role("row").filter(has=scope.page.get_by_text(first_cell, exact=True))


def wait_until_idle(page):
    expect(page.locator(".work > *")).to_have_count(0)


def enter(page, label, text):
    page.get_by_role("textbox", name=label, exact=True).fill(text)
    page.keyboard.press("Tab")


def copied_text(page, scope):
    # The message of an earlier copy must not pass for this one's.
    page.locator(".toasts").evaluate("toasts => toasts.replaceChildren()")
    press(scope, "Copy markdown")
    expect(page.locator(".toasts")).to_have_text("Copied as markdown")
    return page.evaluate("navigator.clipboard.readText()")
