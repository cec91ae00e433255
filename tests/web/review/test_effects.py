"""The page says where the changed rows lie, and which monitors would trip."""

from playwright.sync_api import expect

from tests.web.review.pages import card, copied_text, press, tab, wait_until_idle

ROWS = "select range as id, range % 4 as kind, {} as price from range(200)"


def test_they_are_in_the_list_the_panel_the_copy_and_the_checklist(duck_branch, visit, page):
    rules = [{"metric": "avg", "column": "price", "max": 20}]
    changed = ROWS.format("if(range % 4 = 1, 1000, 10)")
    duck_branch.build("t", ROWS.format(10), changed, monitored=True, diff_key="id", rules=rules)
    duck_branch.checklist({"expect": "no_monitor_trips"})
    visit(**duck_branch.options())
    wait_until_idle(page)

    expect(page.get_by_label("Open t")).to_contain_text("trips 1 monitor")
    press(page, "Open t")
    expect(page.locator(".facts")).to_contain_text("all of the changed rows have kind = 1")
    expect(page.locator(".facts")).to_contain_text("the rule is at most 20")
    assert "**Trips:** price averages" in copied_text(page, card(page, "Schema of t"))
    tab(page, "Checklist")
    expect(page.locator(".notice", has_text="the rule is at most 20")).to_be_visible()
