"""What a reviewer relies on: one generation of results, typing that is kept, and copies that stand alone."""

import pytest
import yaml
from playwright.sync_api import expect

from tests.web.review.pages import card, copied_text, enter, node, press, row, tab, wait_until_idle
from tests.web.review.test_server import one_model

ALL_OF_T = "select * from {{ ref('t') }}"


def saved_checks(branch):
    return yaml.safe_load((branch.site.folder / "dq_checklist.yml").read_text())["checks"]


def type_query(page, sql, label="Query"):
    page.get_by_role("textbox", name=label, exact=True).fill(sql)


def choose_key(page, **ticks):
    press(page, "Choose key…")
    for name, is_ticked in ticks.items():
        page.get_by_role("checkbox", name=name).set_checked(is_ticked)
    press(page.get_by_role("dialog"), "Compare")


def test_a_trial_leaves_the_models_own_result_and_results_have_one_generation(local_branch, visit, page):
    visit(**one_model(local_branch))
    badge, values = node(page, "t").locator(".badge").last, card(page, "Values of t")
    node(page, "t").click()
    tab(page, "Values")
    choose_key(page, id=False, amount=True)
    expect(values.locator(".tile", has_text="Removed")).to_have_text("Removed1")
    expect(badge).to_have_text("values 50%")
    choose_key(page, id=True, amount=False)
    expect(page.get_by_text("from diff_key")).to_be_visible()
    page.reload()
    expect(values.locator(".tile").first).to_have_text("Changed1")
    expect(badge).to_have_text("values 50%")

    tab(page, "Profile")
    expect(row(card(page, "Profile of t"), "amount")).to_contain_text("7")
    wait_until_idle(page)
    local_branch.site.sql("update main.t set amount = 99")
    tab(page, "Values")
    press(values, "Rerun")
    expect(page.get_by_role("alert")).to_contain_text("The data of t has changed")
    assert "may be out of date" in copied_text(page, values)
    press(page, "Start afresh")
    expect(badge).to_have_text("values 100%")
    expect(page.get_by_role("alert")).to_be_empty()
    tab(page, "Profile")
    expect(row(card(page, "Profile of t"), "amount")).to_contain_text("99")

    wait_until_idle(page)
    local_branch.site.sql("update main.t set amount = 42")
    press(page, "Close the panel")
    press(page, "Compare again")
    node(page, "t").click()
    tab(page, "Profile")
    expect(row(card(page, "Profile of t"), "amount")).to_contain_text("42")


def test_a_note_outlives_a_reload_a_rebuild_and_another_editor(duck_branch, visit, page):
    check = {"type": "value_diff", "params": {"model": "t"}}
    duck_branch.checklist(check)
    client = visit(**one_model(duck_branch))
    tab(page, "Checklist")
    note, unsaved = page.get_by_role("textbox", name="Note"), page.locator(".drafts")
    note.fill("still typing")
    page.reload()
    expect(note).to_have_value("still typing")
    client.until(lambda board: board["checklist"]["entries"][0]["description"] == "still typing")

    note.fill("mine")
    duck_branch.checklist({**check, "description": "theirs"})
    page.keyboard.press("Tab")
    expect(unsaved).to_contain_text("The file now has: theirs")
    page.reload()
    press(unsaved, "Save mine")
    expect(unsaved).to_be_hidden()
    assert saved_checks(duck_branch)[0]["description"] == "mine"

    page.get_by_label("Approved").click()
    expect(page.get_by_role("button", name="check 0")).to_contain_text("✓ approved")
    duck_branch.options()
    client.http.get(client.url)
    expect(page.get_by_role("button", name="check 0")).to_contain_text("approval unconfirmed")
    enter(page, "Note", "from the old tab")
    client.until(lambda board: board["checklist"]["entries"][0]["description"] == "from the old tab")
    expect(note).to_have_value("from the old tab")
    copied = copied_text(page, card(page, "check 0"))
    assert ("Approved." in copied, "dbt has run since" in copied) == (False, True)


def test_a_double_click_adds_one_check_and_back_retraces_the_steps(duck_branch, visit, page):
    visit(**one_model(duck_branch))
    enter(page, "Select", "nothing_of_that_name")
    expect(page.locator(".toasts")).to_contain_text("nothing_of_that_name")
    enter(page, "Select", "t")
    expect(page.locator(".toasts")).to_be_empty()

    node(page, "t").click()
    tab(page, "Row count")
    page.get_by_role("button", name="Add to checklist").evaluate("button => (button.click(), button.click())")
    press(page, "✓ In checklist")
    page.go_back()
    expect(card(page, "Row count of t")).to_be_visible()
    page.go_back()
    expect(card(page, "Schema of t")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("complementary", name="Summary")).to_be_visible()
    page.go_forward()
    expect(card(page, "Schema of t")).to_be_visible()
    assert len(saved_checks(duck_branch)) == 1


def test_only_the_queries_that_are_shown_are_run_and_copied(local_branch, visit, page):
    visit(**one_model(local_branch))
    result = card(page, "Query diff")
    tab(page, "Query")
    type_query(page, ALL_OF_T)
    page.get_by_text("Another query for the base").click()
    type_query(page, f"{ALL_OF_T} where id = 1", "Query for the base")
    press(page, "Compare")
    expect(result.locator(".tile", has_text="Removed")).to_have_text("Removed0")
    assert f"{ALL_OF_T} where id = 1" in copied_text(page, result)
    page.get_by_text("Another query for the base").click()
    press(page, "Compare")
    expect(result.locator(".tile", has_text="Removed")).to_have_text("Removed1")

    type_query(page, f"{ALL_OF_T} order by amount desc")
    press(page, "Run on the branch")
    expect(card(page, "Query on the branch").locator("tbody tr")).to_have_text(["27", "15"])
    copied = copied_text(page, card(page, "Query on the branch"))
    assert "order by amount desc" in copied
    assert "| 2 | 7 |\n| 1 | 5 |" in copied
    assert "→" not in copied

    tab(page, "Lineage")
    node(page, "t").click()
    press(page, "Query")
    expect(page.get_by_role("textbox", name="Query for the base")).to_be_hidden()
    press(page, "Bring back the query that I typed")
    expect(page.get_by_role("textbox", name="Query", exact=True)).to_have_value(
        f"{ALL_OF_T} order by amount desc"
    )


@pytest.mark.parametrize(
    ("sql", "parts"),
    [
        ("select * from {{ ref('fresh') }}", ("on the base", "only the branch has fresh", "branch alone")),
        ("select id, extra from {{ ref('t') }}", ("on the base", "extra", "another query for the base")),
        (
            "select id, cast(word as int) as size, 1 as z from {{ ref('t') }}",
            ("on the branch", "column size", "int"),
        ),
    ],
)
def test_a_query_that_fails_says_on_which_side_and_what_to_do(local_branch, serve, sql, parts):
    local_branch.tables("id int, word text", [(1, "5")], [(1, "five", 0)], now="id int, word text, extra int")
    local_branch.site.sql("create table main.fresh as select 1 as id")
    local_branch.declare("fresh", base_sql=None)
    outcome = serve(**local_branch.options()).run("query_diff", sql_template=sql)["outcome"].lower()
    assert [part for part in parts if part not in outcome] == [], outcome
    assert "five" not in outcome


def test_a_copy_counts_all_the_rows_that_it_leaves_out(local_branch, serve):
    rows = "select n as id, {} as amount from generate_series(1, 10910) as numbers(n)"
    local_branch.build("t", rows.format(1), rows.format(2), diff_key="id")
    found = serve(**local_branch.options()).run("value_diff_detail", model="t", columns=["amount"])
    shown = found["markdown"].count("1 → 2")
    assert f"{10_910 - shown:,} more" in found["markdown"]


def test_a_model_that_was_not_built_is_nowhere_shown_as_equal(duck_branch, visit, page):
    duck_branch.tables("id int, amount int", [(1, 5)], [(1, 5)], name="equal", diff_key="id")
    duck_branch.checklist({"type": "row_count_diff", "params": {"node_names": ["equal", "t"]}})
    duck_branch.statuses = {"model.shop.equal": None, "model.shop.t": None}
    client = visit(**one_model(duck_branch))
    expect(node(page, "equal").locator(".badge")).to_have_text(["rows ?", "cols ?", "values ?"])
    expect(node(page, "t").locator(".badge")).to_have_text(["rows ?", "cols ?", "values 50%"])
    expect(page.get_by_role("button", name="Open equal")).to_contain_text("dbt build")
    expect(page.get_by_role("button", name="Open t")).to_contain_text("different, possibly stale")

    node(page, "t").click()
    for name, title in (("Row count", "Row count"), ("Values", "Values"), ("Profile", "Profile")):
        tab(page, name)
        expect(card(page, f"{title} of t")).to_contain_text("dbt build")
        assert "dbt build" in copied_text(page, card(page, f"{title} of t"))
    tab(page, "Checklist")
    expect(card(page, "check 0").locator(".badge")).to_have_text(["? not compared"] * 3)

    answer = client.run("query_diff", sql_template="select * from {{ ref('equal') }}")
    assert (answer["status"], "dbt build" in answer["markdown"]) == ("not_compared", True)


def test_a_renamed_model_and_a_cut_off_are_named(duck_branch, visit, page):
    duck_branch.build("old", "select 1 as id, date '2026-01-01' as day", time_filter="day")
    moved = duck_branch.current.pop("model.shop.old")
    duck_branch.current["model.shop.new"] = {**moved, "unique_id": "model.shop.new", "name": "new"}
    visit(**duck_branch.options(), until="auto")
    node(page, "new").click()
    expect(page.get_by_role("complementary", name="Node details")).to_contain_text("renamed from old")
    expect(page.locator(".banner")).to_contain_text("up to the base's newest")
    tab(page, "Values")
    copied = copied_text(page, card(page, "Values of new"))
    assert ("new (was old)" in copied.replace("\\", ""), "base's newest" in copied) == (True, True), copied


def test_no_page_scrolls_sideways_on_a_phone(duck_branch, visit, page):
    duck_branch.checklist({"type": "value_diff", "params": {"model": "t"}})
    page.set_viewport_size({"width": 360, "height": 740})
    visit(**one_model(duck_branch))
    for step in (None, "Values", "Profile", "Histogram", "Code", "Query", "Checklist"):
        if step == "Values":
            press(page, "Open t")
        if step:
            tab(page, step)
        wait_until_idle(page)
        assert (
            page.evaluate("Math.max(document.body.scrollWidth, document.documentElement.scrollWidth)") <= 360
        ), step
