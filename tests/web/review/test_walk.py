"""Every interaction of the lineage page, in a browser, on the example shop as dbt built it."""

import io
import re
import subprocess

import pytest
import yaml
from PIL import Image
from playwright.sync_api import expect

import dq_dagster
from examples import branch_diff
from tests.support.site import PROGRAMS
from tests.web.review.pages import (
    card,
    choose,
    copied_text,
    enter,
    expect_nodes,
    node,
    press,
    row,
    tab,
    wait_until_idle,
)

CHANGED = ("orders", "customers", "page_views", "payments", "countries", "statuses", "revenue_dashboard")
PARENTS = ("raw_orders", "raw_page_views", "products")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The example's branch, which here also adds a model and removes one. A package brings `calendar`."""
    folder = tmp_path_factory.mktemp("example") / "shop"
    branch_diff.copy_example(folder)
    (package := folder / "dbt_packages/dates").joinpath("models").mkdir(parents=True)
    (package / "dbt_project.yml").write_text("name: dates")
    (package / "models/calendar.sql").write_text("select range as day from range(7)")
    (folder / "models/statuses.sql").write_text("select distinct status from {{ ref('orders') }}")
    branch_diff.run(folder, "dbt", "build", "--quiet", "--target", "prod", "--target-path", "target-base")
    branch_diff.make_branch(folder)
    (folder / "models/statuses.sql").unlink()
    (folder / "models/countries.sql").write_text("select distinct country from {{ ref('orders') }}")
    branch_diff.run(folder, "dbt", "build", "--quiet")
    return folder


@pytest.fixture
def shop(built, visit, page):
    (built / "dq_checklist.yml").write_text(branch_diff.CHECKLIST)
    visit(project_dir=built, profiles_dir=built)
    expect(page.get_by_role("heading", name="6 of 6 models differ")).to_be_visible()
    wait_until_idle(page)
    return built


def added_checks(page, folder, count):
    expect(page.get_by_role("tab", name="Checklist").locator(".quiet")).to_have_text(str(3 + count))
    checks = yaml.safe_load((folder / "dq_checklist.yml").read_text())["checks"][3:]
    return [(check["type"], check["params"]) for check in checks]


def test_the_graph_opens_with_its_answers_and_can_be_filtered(shop, page):
    expect_nodes(page, *CHANGED, *PARENTS)
    looks = {"countries": ("+", "good"), "statuses": ("−", "bad"), "orders": ("Δ", "warn")}  # noqa: RUF001
    for name, (symbol, tone) in looks.items():
        expect(node(page, name).locator(f".mark.{tone}")).to_have_text(symbol)
    expect(node(page, "page_views").locator(".badge.warn")).to_have_text(
        [re.compile("rows .*%"), "cols +1", re.compile("values")]
    )
    expect(node(page, "orders").locator(".badge.quiet")).to_have_text(["rows =", "cols ="])
    expect(node(page, "raw_orders").locator(".badge")).to_have_count(0)

    press(page, "All")
    page.get_by_label("Package").select_option("dates")
    expect_nodes(page, "calendar")
    page.get_by_label("Package").select_option("shop")
    enter(page, "Select", "+orders")
    expect_nodes(page, "orders", "raw_orders", "products")
    enter(page, "Exclude", "products")
    expect_nodes(page, "orders", "raw_orders")
    enter(page, "Select", "ordres")
    expect(page.locator(".toasts")).to_contain_text("Did you mean 'orders'?")

    page.get_by_label("Find a model").fill("calen")
    page.keyboard.press("Enter")
    expect(row(card(page, "Schema of calendar"), "day")).to_contain_text("BIGINT")
    tab(page, "Row count")
    expect(node(page, "calendar").locator(".badge")).to_have_text(["rows ="])


def test_the_graph_pans_zooms_and_is_walked_by_keyboard(shop, page):
    def place():
        return page.locator(".graph .world").get_attribute("style")

    for move in (
        lambda: (page.mouse.move(30, 120), page.mouse.down(), page.mouse.move(90, 150), page.mouse.up()),
        lambda: page.mouse.wheel(0, 100),
        lambda: press(page, "Fit the graph"),
    ):
        before = place()
        move()
        expect(page.locator(".graph .world")).not_to_have_attribute("style", before)

    node(page, "raw_page_views").focus()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="page_views", exact=True)).to_be_visible()
    expect(node(page, "orders")).to_have_class(re.compile("faded"))
    page.get_by_role("tab", name="Columns").focus()
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Enter")
    expect(card(page, "Code of page_views")).to_be_visible()
    expect(page.get_by_role("tab", name="Code")).to_be_focused()
    page.keyboard.press("Escape")
    expect(node(page, "page_views")).to_be_focused()
    page.keyboard.press("Shift+Enter")
    expect(page.get_by_text("1 node selected")).to_be_visible()
    page.keyboard.press("ContextMenu")
    expect(page.get_by_role("menuitem", name="Open")).to_be_focused()
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_text("2 nodes selected")).to_be_visible()
    page.keyboard.press("/")
    expect(page.get_by_label("Find a model")).to_be_focused()


def test_a_nodes_panel_has_every_diff(shop, page):
    node(page, "customers").click()
    expect(row(card(page, "Schema of customers"), "customer_since")).to_contain_text(
        ["first_ordered_at→customer_since"]
    )
    node(page, "page_views").click()
    expect(row(card(page, "Schema of page_views"), "is_slow")).to_contain_text("+ added")
    tab(page, "Row count")
    expect(card(page, "Row count of page_views")).to_contain_text(re.compile(r"Change.[\d,]+ \([\d.]+%\)"))

    node(page, "orders").click()
    tab(page, "Code")
    expect(card(page, "Code of orders").locator("tr.good")).to_contain_text("if(quantity >= 3, 0.9, 1)")
    tab(page, "Values")
    expect(page.get_by_text("Rows are matched by order_id")).to_be_visible()
    expect(card(page, "Values of orders").get_by_role("row").nth(1)).to_contain_text("amount")
    press(page, "Show mismatched values of amount")
    pairs = card(page, "Mismatched amount in orders").locator(".old-new")
    expect(pairs).to_have_count(100)
    old, new = map(float, pairs.first.text_content().split("→"))
    assert new == pytest.approx(old * 0.9, abs=0.01)
    tab(page, "Profile")
    expect(row(card(page, "Profile of orders"), "amount").locator("del")).to_have_count(3)

    tab(page, "Histogram")
    page.get_by_label("Column", exact=True).select_option("quantity")
    page.get_by_role("img", name="Histogram of quantity").wait_for()
    wait_until_idle(page)
    page.get_by_role("img", name="Histogram of quantity").press("ArrowRight")
    expect(page.get_by_text(re.compile(r"1 to 2: ([\d,]+) in the base, \1 on the branch"))).to_be_visible()
    tab(page, "Top-K")
    page.get_by_label("Column", exact=True).select_option("ordered_at")
    expect(card(page, "Top 10 of orders.ordered_at").locator(".pair")).to_have_count(10)
    press(page, "Top 50")
    expect(card(page, "Top 50 of orders.ordered_at").locator(".pair")).to_have_count(50)
    for column, item, title in (("amount", "Histogram", "Histogram"), ("country", "Top-K", "Top 10")):
        tab(page, "Columns")
        press(page, f"Options of {column}")
        choose(page, f"{item} diff")
        expect(card(page, f"{title} of orders.{column}").get_by_text("Branch").last).to_be_visible()
    press(page, "Add to checklist")
    assert added_checks(page, shop, 1) == [("top_k_diff", {"model": "orders", "column_name": "country"})]

    tab(page, "Columns")
    press(page, "amount")
    paths = {
        "products": "price",
        "raw_orders": "quantity",
        "customers": "lifetime_value",
        "payments": "amount",
    }
    for name, column in paths.items():
        expect(node(page, name).locator(".path-columns")).to_have_text(column)
    expect(node(page, "countries")).to_have_class(re.compile("faded"))

    node(page, "payments").click()
    tab(page, "Values")
    expect(page.get_by_text("No key is declared.", exact=True)).to_be_visible()
    press(page, "Choose key…")
    page.get_by_role("checkbox", name="order_id").check()
    press(page.get_by_role("dialog"), "Compare")
    expect(page.get_by_role("button", name="Show mismatched values of amount")).to_be_visible()


def test_several_nodes_are_diffed_and_saved_together(shop, page):
    press(page, "Select nodes")
    node(page, "orders").click()
    node(page, "page_views").click()
    press(page, "Row count diff")
    counts = card(page, "Row count diff of orders, page_views")
    expect(row(counts, "orders")).to_contain_text("= same")
    expect(row(counts, "page_views")).to_contain_text("≠ different")
    press(counts, "Add to checklist")
    for count, item in enumerate(("Lineage check", "Schema check"), 1):
        added_checks(page, shop, count)
        press(page, "Add check ▾")
        choose(page, item)
    names = {"node_names": ["orders", "page_views"]}
    assert added_checks(page, shop, 3) == [
        (f"{kind}_diff", names) for kind in ("row_count", "lineage", "schema")
    ]

    press(page, "Done")
    node(page, "orders").click(button="right")
    choose(page, "Select parent nodes")
    press(page, "Value diff")
    expect(row(card(page, "Value diff of orders, products, raw_orders"), "products")).to_contain_text("100%")
    node(page, "orders").click(button="right")
    choose(page, "Select child nodes")
    press(page, "Schema diff")
    expect(row(card(page, "Schema diff of 7 models"), "customers")).to_contain_text("renamed")


def test_a_selector_is_diffed_and_saved(shop, page):
    enter(page, "Select", "+page_views")
    expect_nodes(page, "page_views", "raw_page_views")
    press(page, "More actions")
    choose(page, "Row count diff by selector")
    expect(row(card(page, "Row count diff of +page_views"), "raw_page_views")).to_contain_text("= same")
    press(page, "Add to checklist")
    for count, item in enumerate(("Lineage check", "Schema check"), 1):
        added_checks(page, shop, count)
        press(page, "More actions")
        choose(page, item)
    added_checks(page, shop, 3)
    node(page, "page_views").click()
    press(card(page, "Schema of page_views"), "Add to checklist")
    selector = {"select": "+page_views", "view_mode": "all"}
    assert added_checks(page, shop, 4) == [
        *((f"{kind}_diff", selector) for kind in ("row_count", "lineage", "schema")),
        ("schema_diff", {"model": "page_views"}),
    ]
    tab(page, "Checklist")
    press(page, "Lineage of +page_views")
    expect(card(page, "Lineage of +page_views").locator(".node")).to_have_count(2)


def test_a_query_is_diffed_noted_and_approved_and_dq_diff_agrees(shop, page):
    tab(page, "Query")
    sql = "select status, sum(amount) as revenue\nfrom {{ ref('orders') }}\ngroup by status"
    page.get_by_role("textbox", name="Query", exact=True).fill(sql)
    page.get_by_label("Key columns", exact=True).fill("status")
    page.keyboard.press("Control+Enter")
    expect(row(card(page, "Query diff"), "returned").locator("ins")).to_have_count(1)
    press(page, "Add to checklist")
    press(page, "✓ In checklist")
    enter(page, "Name", "Revenue by status")
    enter(page, "Note", "no: it is the discount")
    page.get_by_label("Approved").click()
    saved = page.get_by_role("button", name="Revenue by status")
    expect(saved).to_contain_text(re.compile("≠ different.*✓ approved"))
    press(card(page, "Revenue by status"), "Rerun")
    expect(page.get_by_role("button", name="No order is gained or lost")).to_contain_text("✓ passed")
    expect(card(page, "Revenue by status").get_by_label("Approved")).to_be_checked()

    added_checks(page, shop, 1)
    assert (shop / "dq_checklist.yml").read_text().startswith(branch_diff.CHECKLIST)
    check = dq_dagster.diff(project_dir=shop, profiles_dir=shop, select="products").checks[-1]
    assert (check.name, check.description, check.approval) == (
        "Revenue by status",
        "no: it is the discount",
        "approved",
    )

    press(page, "Remove")
    press(page.get_by_role("dialog"), "Remove")
    added_checks(page, shop, 0)
    assert (shop / "dq_checklist.yml").read_text() == branch_diff.CHECKLIST


def test_results_and_the_graph_are_copied_or_downloaded(shop, page):
    assert "```mermaid" in copied_text(page, page.get_by_role("region", name="Lineage"))
    node(page, "orders").click()
    tab(page, "Histogram")
    histogram = card(page, "Histogram of orders.amount")
    press(histogram, "Copy image")
    expect(page.locator(".toasts")).to_have_text("Copied as an image")
    assert page.evaluate("async () => (await navigator.clipboard.read())[0].types") == ["image/png"]
    assert "**orders.amount**\n\n| From | Base | Branch |" in copied_text(page, histogram)

    page.evaluate("delete window.ClipboardItem")
    for scope in (histogram, page.get_by_role("region", name="Lineage")):
        press(scope, "Copy image")
        with page.expect_download() as download:
            press(page, "Download")
        image = Image.open(io.BytesIO(download.value.path().read_bytes()))
        assert image.width > 1000
        assert len(image.getcolors(2**24)) > 100


def test_the_file_shows_the_same_results_offline(built, page, tmp_path):
    (built / "dq_checklist.yml").write_text(branch_diff.CHECKLIST)
    file = tmp_path / "review.html"
    command = [PROGRAMS / "dq", "diff", "--target-base-path", "target-base", "--html", file]
    subprocess.run(command, cwd=built, check=True, capture_output=True)
    page.context.set_offline(True)
    page.goto(file.as_uri())

    expect(page.get_by_role("heading", name="6 of 6 models differ")).to_be_visible()
    press(page, "All")
    expect(node(page, "calendar")).to_be_visible()
    node(page, "orders").click()
    press(page, "amount")
    expect(node(page, "customers").locator(".path-columns")).to_have_text("lifetime_value")
    texts = {
        "Values": "holds no rows",
        "Profile": "Median",
        "Histogram": "Branch",
        "Top-K": "holds none",
        "Code": "0.9",
    }
    for name, text in texts.items():
        tab(page, name)
        expect(page.get_by_role("complementary", name="Node details")).to_contain_text(text)
        expect(
            page.get_by_role("button", name=re.compile("Add to|Rerun|Select nodes|Choose key|Query"))
        ).to_have_count(0)
    tab(page, "Checklist")
    press(page, "The discount touches few orders")
    assert "expected at most 15%" in copied_text(page, card(page, "The discount touches few orders"))
