"""The page on awkward projects, and while things happen around it."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.web.review.pages import card, copied_text, node, press, row, tab
from tests.web.review.test_server import ENDLESS, one_model

HOSTILE = "</script><img src=x onerror=alert(1)>]]>\x01"


@pytest.mark.parametrize("is_served", [True, False])
def test_names_sql_and_values_stay_text(duck_branch, visit, page, tmp_path, is_served):
    columns = f'id bigint, "{HOSTILE}" text, "constructor" int, "__proto__" int'
    key = 2**62 + 1
    duck_branch.tables(columns, [(key, "", 1, 1)], [(key, HOSTILE, 2, 1)])
    duck_branch.declare("t", f"-- {HOSTILE}\nselect 1", diff_key="id")
    duck_branch.current["model.shop.t"]["name"] = HOSTILE
    duck_branch.checklist({"name": HOSTILE, "description": HOSTILE}, {"type": HOSTILE})
    if is_served:
        visit(**duck_branch.options())
    else:
        (tmp_path / "page.html").write_text(
            duck_branch.diff(with_page=True, samples=5).page, encoding="utf-8"
        )
        page.goto((tmp_path / "page.html").as_uri())

    page.locator(".graph .node").click()
    panel = page.get_by_role("complementary", name="Node details")
    for name in ("Columns", "Profile", "Top-K", "Code", "Values"):
        tab(page, name)
        expect(panel.locator("td", has_text="<img src=x onerror=alert(1)>").first).to_be_visible()
    expect(row(panel, str(key)).locator("ins")).to_have_count(2)
    press(panel, "Copy image")
    expect(page.locator(".toasts")).to_have_text("Copied as an image")
    assert not re.search(r"(?<!\\)<img", copied_text(page, panel))
    tab(page, "Checklist")
    expect(page.get_by_role("button", name="check 1")).to_contain_text("✕ error")
    assert page.locator("img").count() == 0


def test_the_file_holds_no_row_and_no_rare_value_without_samples(local_branch):
    common = [(at, "common", "secret") for at in range(6)]
    local_branch.tables(
        "id int, nut text, email text",
        [*common, (7, "almond", "secret")],
        [*common, (7, "pecan", "secret2")],
        diff_key="id",
        private_columns=["email"],
    )
    local_branch.checklist({"type": "query", "params": {"sql_template": "select * from {{ ref('t') }}"}})

    def words(**options):
        text = local_branch.diff(with_page=True, **options).page
        board = json.dumps(json.loads(re.search(r'id="data">(.*?)</script>', text)[1]))
        return {word for word in ("common", "almond", "pecan", "secret") if word in board}

    assert words() == words(diffs="value,profile,top_k") == {"common"}
    assert words(samples=3) == {"common", "almond", "pecan"}


def test_a_query_is_written_as_a_page_too(local_branch, page, tmp_path):
    one_model(local_branch)
    finished = local_branch.dq(
        "--query",
        "select * from {{ ref('t') }}",
        "--key",
        "id",
        "--samples",
        1,
        "--html",
        tmp_path / "q.html",
        "--markdown",
        tmp_path,
    )
    assert (finished.returncode, f"Could not write {tmp_path}:" in finished.stderr) == (2, True)
    page.goto((tmp_path / "q.html").as_uri())
    expect(card(page, "Query diff").locator(".old-new")).to_have_text("6→7")


def test_long_work_is_cancelled_and_a_rebuild_lapses_an_approval(local_branch, visit, page):
    local_branch.checklist({"type": "value_diff", "params": {"model": "t"}})
    client = visit(**one_model(local_branch))
    tab(page, "Query")
    page.get_by_role("textbox", name="Query", exact=True).fill(ENDLESS)
    press(page, "Compare")
    press(card(page, "Query diff"), "Cancel")
    expect(card(page, "Query diff")).to_contain_text("Cancelled")
    client.ask("cancel")

    tab(page, "Checklist")
    page.get_by_label("Approved").click()
    expect(page.get_by_role("button", name="check 0")).to_contain_text("✓ approved")
    local_branch.site.sql("update main.t set amount = 8 where id = 2")
    local_branch.options()
    press(page.get_by_role("alert"), "Reload")
    expect(page.get_by_role("button", name="check 0")).to_contain_text("approval lapsed")
    expect(page.get_by_label("Approved")).not_to_be_checked()
    tab(page, "Query")
    expect(page.get_by_role("textbox", name="Query", exact=True)).to_have_value(ENDLESS)
    page.get_by_role("textbox", name="Query", exact=True).fill("select * from {{ ref('t') }}")
    press(page, "Run on the branch")
    expect(row(card(page, "Query on the branch"), "8")).to_have_text("28")


def test_only_the_visible_part_of_a_large_graph_is_drawn(duck_branch, visit, page):
    for at in range(2000):
        sql = f"select * from {{{{ ref('m{at // 3}') }}}}, {{{{ ref('m{at // 7}') }}}}" if at else "select 1"
        duck_branch.declare(f"m{at}", sql, sql)
    visit(**duck_branch.options())
    press(page, "Show all models")
    expect(page.get_by_text("2,000 unchanged")).to_be_visible()
    page.get_by_label("Find a model").fill("m1999")
    page.keyboard.press("Enter")
    expect(node(page, "m1999")).to_be_in_viewport()
    assert page.locator(".graph .node").count() < 100
    press(page, "Fit the graph")
    expect(page.locator(".graph .node")).to_have_count(0)
    assert page.locator(".blocks.unchanged").get_attribute("d").count("M") == 2000


def test_a_branch_that_turns_an_edge_around_is_drawn(duck_branch, visit, page):
    duck_branch.declare("a", "select 1", "select * from {{ ref('b') }}")
    duck_branch.declare("b", "select * from {{ ref('a') }}", "select 1")
    client = visit(**duck_branch.options())
    assert client.settled()["job/overview"]["state"] == "done"
    assert node(page, "a").bounding_box()["x"] != node(page, "b").bounding_box()["x"]


def test_values_that_differ_never_look_alike(local_branch, visit, page):
    changes = [
        (None, "", "NULL→“”"),
        ("NULL", None, "“NULL”→NULL"),
        ("a b", "a\u00a0b", r"a b→a\u{a0}b"),
        ("a\nb", "\u202ea\r\nb", r"a\nb→\u{202e}a\r\nb"),
        ("x" * 500 + "a", "x" * 500 + "b", f"…{'x' * 10}a→…{'x' * 10}b"),
        ("x" * 1500 + "a", "x" * 1500 + "b", "differs beyond what is shown"),
    ]
    sides = ([(at, change[side]) for at, change in enumerate(changes)] for side in (0, 1))
    local_branch.tables("id int, word text", *sides, diff_key="id")
    visit(**local_branch.options())
    node(page, "t").click()
    tab(page, "Values")

    expect(page.locator(".samples td:last-child")).to_have_text([shown for *_, shown in changes])
    copied = copied_text(page, card(page, "Values of t"))
    assert r"a b → a\\xa0b" in copied
    assert f"…{'x' * 10}a → …{'x' * 10}b" in copied


def test_the_checklists_tab_counts_what_was_not_compared_and_follows_the_file(local_branch, visit, page):
    local_branch.declare("unbuilt")
    lapsed = {"type": "row_count_diff", "params": {"model": "t"}, "expect": "same", "approved": "r0"}
    local_branch.checklist({"params": {"model": "unbuilt"}}, lapsed)
    visit(**one_model(local_branch))
    badges = page.get_by_role("tab", name="Checklist").locator(".badge")
    expect(badges).to_have_text(["2", "! 1", "? 1"])
    tab(page, "Checklist")
    expect(page.get_by_text("1 lapsed · 1 not compared")).to_be_visible()

    local_branch.site.write("dq_checklist.yml", "checks: [")
    expect(badges).to_have_text(["1", "✕ 1"])
    local_branch.checklist({"type": "value_diff", "params": {"model": "t"}})
    expect(badges).to_have_text(["1", "? 1"])
    press(page, "Rerun all")
    expect(badges).to_have_text(["1", "≠ 1"])


def test_a_removed_model_has_its_column_diffs_and_any_address_gives_a_page(local_branch, visit, page):
    local_branch.site.sql("create table prod.gone as select 7 as size")
    local_branch.declare("gone", sql=None)
    client = visit(**local_branch.options())
    page.goto("about:blank")
    page.goto(f"{client.url}#page=nowhere&mode=compared")
    node(page, "gone").click()
    tab(page, "Profile")
    expect(row(card(page, "Profile of gone"), "size")).to_contain_text("removed")
    tab(page, "Top-K")
    expect(row(card(page, "Top 10 of gone.size"), "7")).to_contain_text("100%")
    tab(page, "Histogram")
    expect(page.get_by_role("img", name="Histogram of size")).to_be_visible()


def test_the_file_does_not_take_a_column_without_a_sample_for_unchanged(local_branch, page, tmp_path):
    local_branch.tables("id int, a int, b int", [(1, 0, 0), (2, 0, 0)], [(1, 1, 0), (2, 0, 1)], diff_key="id")
    (file := tmp_path / "page.html").write_text(
        local_branch.diff(with_page=True, samples=1).page, encoding="utf-8"
    )
    page.goto(file.as_uri())
    node(page, "t").click()
    tab(page, "Values")
    press(page, "Show mismatched values of b")
    expect(card(page, "Mismatched b in t")).to_contain_text(
        "It differs in 1 row, of which this file holds none."
    )
