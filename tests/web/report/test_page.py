"""The monitoring report in a browser."""

import re
from itertools import pairwise

import pytest
from playwright.sync_api import expect

import dq_dagster
from tests.support.alerts import ruled, run
from tests.support.report import Report, evening, store_test_runs
from tests.support.site import H, Site, day

HOSTILE = "<img src=x onerror=alert(1)></script>&#"


def build_shop(site):
    ruled(site, "orders", [*H, 2], metrics_groups=None, dimensions=["country"], owners=["ann@example.com"])
    site.sql(
        f"""insert into orders
            select "at" - interval 1 second, id, amount, case when "at"::date = '{day(25)}' then country else 'NZ' end
            from orders where id < 10"""
    )
    ruled(site, "steady", [*H, 100], owners=["bo@example.com"])
    ruled(site, "forgotten", H)
    site.table("hostile", f'"at" timestamp, "{HOSTILE}" text', [(f"{day(28)} 01:00", HOSTILE)])
    node = {"name": HOSTILE, "description": HOSTILE, "meta": {"owner": HOSTILE}}
    rules = [{"metric": "row_count", "min": 5, "per_dimension": True}]
    site.monitor("hostile", node=node, time_filter="at", dimensions=[HOSTILE], rules=rules)
    run(site, 0, 22, as_of=evening(22))
    site.sql(f'alter table hostile add column "{HOSTILE}2" int')
    run(site, 22, 7, exclude="forgotten", as_of=evening(29), vars={"dq:store_table_samples": True})
    dq_dagster.acknowledge_incidents("orders", by=HOSTILE, **site.options())
    ruled(site, "unmeasured", H)
    store_test_runs(
        site, "steady", "unique_id", ["pass", "fail", "skipped", "pass"], first=25, failures_count=3
    )
    store_test_runs(site, "forgotten", "daily", ["pass"] * 100, first=-71)
    store_test_runs(
        site, "hostile", HOSTILE, ["fail"], first=28, failing_rows=[{HOSTILE: HOSTILE, "1": 2**63 + 1}]
    )
    return Report(site, as_of=evening(29), with_rows=True)


def build_gradients(site):
    site.sql("""create table events as select range as "at", 1 as n
                from range(timestamptz '2024-01-01', timestamptz '2026-11-03', interval 20 minutes)""")
    for gradient in ("hour", "day", "week", "month", "quarter", "year"):
        site.sql(f"create view by_{gradient} as from events")
        zone = "Pacific/Auckland" if gradient == "day" else "America/New_York"
        site.monitor(
            f"by_{gradient}", time_filter="at", time_gradient=gradient, time_zone=zone, metrics_groups=[]
        )
    site.run(start="2026-10-29", as_of="2026-11-03", select="by_hour")
    site.run(start="2024-01-01", as_of="2026-11-03", exclude="by_hour")
    return Report(site, as_of="2026-11-03")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return build_shop(Site(tmp_path_factory.mktemp("shop"))).address


@pytest.fixture(scope="module")
def gradients(tmp_path_factory):
    return build_gradients(Site(tmp_path_factory.mktemp("gradients"))).address


def cell(page, label):
    return page.get_by_role("button", name=re.compile(f"^{re.escape(label)}:"))


def test_the_overview_tells_how_each_table_stands(page, shop):
    page.goto(shop)
    expect(page.locator("tbody .name")).to_have_text([HOSTILE, "orders", "forgotten", "unmeasured", "steady"])
    expect(page.locator("tbody .badge")).to_have_text(
        ["✕ Failed", "✕ Failed", "? Overdue", "○ Never measured", "✓ Passed"]
    )
    expect(page.locator(".tile").first).to_contain_text("1 of 5")
    expect(page.locator(".incident")).to_have_count(2)
    expect(page.get_by_role("row").filter(has_text="unmeasured").locator(".number")).to_have_text("0%")
    expect(page.locator(".age")).to_contain_text("It shows how things stood on 3 Feb 2026 18:00 UTC")


def test_filters_narrow_the_views_and_last_in_the_address(page, shop):
    names = page.locator("tbody .name")
    page.goto(shop)
    page.get_by_label("Status", exact=True).select_option("overdue")
    expect(names).to_have_text(["forgotten"])
    page.reload()
    expect(names).to_have_text(["forgotten"])
    page.get_by_label("Status", exact=True).select_option("")
    page.locator("main").press("/")
    page.keyboard.type("STEAD")
    expect(names).to_have_text(["steady"])
    page.get_by_role("link", name="dbt tests").click()
    expect(page.locator(".runs span")).to_have_text(["✓", "✕", "–", "✓"])  # noqa: RUF001
    expect(page.locator("tbody .number")).to_have_text(["50% of 4"])

    page.goto(f"{shop}#view=owners")
    page.get_by_role("link", name="ann@example.com").click()
    expect(names).to_have_text(["orders"])
    page.get_by_label("Owner", exact=True).select_option(label="No owner")
    expect(names).to_have_text(["forgotten", "unmeasured"])


def test_the_keyboard_leads_from_an_incident_to_the_chart_of_a_dimension_value(page, shop):
    page.goto(f"{shop}#view=incidents&q=orders")
    page.get_by_role("link", name=re.compile("the rule is at least 5")).press("Enter")
    expect(page.locator(".verdict h3")).to_have_text("Mon 2 Feb 2026")
    cell(page, "Mon 2 Feb 2026").focus()
    for key in ("ArrowUp", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    expect(cell(page, "Fri 30 Jan 2026")).to_be_focused()
    page.locator(".verdict li", has_text="country = NZ").get_by_role("button").first.press("Enter")

    chart = page.locator(".metric")
    expect(chart.locator("h4")).to_have_text(["row_count, country = NZ"])
    expect(chart.locator(".reading")).to_contain_text("country = NZ: 0 rows")
    expect(chart.locator("svg")).to_be_focused()
    page.keyboard.press("ArrowLeft")
    page.reload()
    expect(chart.locator(".reading")).to_have_text(re.compile(r"Thu 29 Jan 2026: 20 · \d+ to \d+ expected"))
    expect(chart.locator(".flag")).to_have_count(2)


def test_a_bar_of_the_overview_leads_to_its_window(page, shop):
    page.goto(shop)
    page.get_by_role("row").filter(has_text="ann@example.com").locator(".strip .is-warn").click()
    expect(page.locator(".verdict h3")).to_have_text("Fri 30 Jan 2026")
    page.go_back()
    expect(page.get_by_role("link", name="Overview")).to_have_attribute("aria-current", "page")


def test_a_column_is_drawn_when_it_is_opened(page, shop):
    page.goto(f"{shop}#table=orders&window=2026-01-06")
    page.locator("summary", has_text="amount").click()
    average = page.locator("details .metric", has_text="avg of amount")
    expect(average.locator(".reading")).to_have_text("Tue 6 Jan 2026: 11.97 · no expected range")


def test_awkward_numbers_are_drawn_and_read(page, duck):
    readings = {
        "huge": (["-1.7e308", "1.7e308"], "1.700e+308"),
        "tiny": (["1e-300", "3e-300"], "3.000e-300"),
        "ids": (["9000000000001", "9000000000003"], "9,000,000,000,003"),
        "close": (["51.000012", "51.000019"], "51.000019"),
        "negative": (["-0.25", "-0.25"], "-0.25"),
        "nothing": ([None, None], "no value"),
    }
    rows = [(day(at), *(values[at] for values, _ in readings.values())) for at in range(2)]
    duck.table("odd", ", ".join(['"at" date', *(f'"{name}" float8' for name in readings)]), rows)
    metrics = {"column": {name: ["max"] for name in readings}}
    duck.monitor("odd", time_filter="at", metrics_groups=[], metrics=metrics)
    run(duck, 0, 2)
    page.goto(f"{Report(duck, as_of=evening(2)).address}#table=odd&metric=max")
    expect(page.locator(".reading strong")).to_have_text([text for _, text in readings.values()])
    for chart in page.locator(".chart").all():
        labels = chart.locator(".grid + text").all_text_contents()
        assert len(set(labels)) == len(labels) > 1
        assert not re.search("NaN|Infinity", chart.inner_html())


def test_hostile_text_stays_text_in_every_view(page, shop):
    for fragment in (
        "",
        "view=incidents",
        "view=tests",
        "view=schema",
        "view=owners",
        "table=model.shop.hostile",
    ):
        page.goto("about:blank")
        page.goto(f"{shop}#{fragment}")
        expect(page.locator("main")).to_contain_text(HOSTILE)
        assert page.locator("img").count() == 0
    page.get_by_text("Failing rows").click()
    expect(page.locator(".inset .value")).to_have_text([HOSTILE, str(2**63 + 1)])
    page.get_by_label("Dimension value").select_option(index=1)
    page.reload()
    expect(page.locator(".metric h4").first).to_have_text(f"row_count, {HOSTILE} = {HOSTILE}")


def test_any_address_gives_a_page(page, shop):
    for fragment, text in {
        "table=gone": "The table gone is not in this report.",
        "table=unmeasured": "It was due, but no run has judged it.",
        "view=constructor&status=__proto__": "no view constructor. It shows the overview instead.",
        "table=orders&window=2020-01-01": "no window 2020-01-01 of this table. It shows Mon 2 Feb 2026 instead.",
        "table=orders&dimension=country = XX": "no charts for country = XX. It shows the whole table instead.",
        "table=orders&window=1&dimension=2&metric=%": "No metric matches.",
    }.items():
        page.goto(f"{shop}#{fragment}")
        expect(page.locator("main")).to_contain_text(text)


def test_a_tests_last_90_runs_are_drawn(page, shop):
    page.goto(f"{shop}#view=tests&q=daily")
    expect(page.locator(".runs span")).to_have_count(90)


def test_a_phone_shows_every_view_whole(page, shop):
    page.set_viewport_size({"width": 375, "height": 700})
    for fragment in ("", "view=incidents", "view=tests", "view=schema", "view=owners", "table=orders"):
        page.goto("about:blank")
        page.goto(f"{shop}#{fragment}")
        expect(page.locator("main .card").first).to_be_visible()
        cut = page.locator("html, .flush:has(> .stacking), .stacking td, .reading").evaluate_all(
            "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth).map(box => box.className)"
        )
        assert (fragment, cut) == (fragment, [])
        assert all(
            name.bounding_box()["height"] < 25 for name in page.get_by_role("link", name="forgotten").all()
        )


@pytest.mark.parametrize(
    ("gradient", "newest"),
    [("week", "week of 26 Oct 2026"), ("month", "Oct 2026"), ("quarter", "Q3 2026"), ("year", "2025")],
)
def test_long_windows_have_their_own_names(page, gradients, gradient, newest):
    page.goto(f"{gradients}#table=by_{gradient}")
    expect(page.locator(".cell").last).to_have_attribute("title", re.compile(f"^{newest}: "))
    assert page.locator(".cell").count() >= {"week": 12, "month": 12, "quarter": 11, "year": 2}[gradient]


def test_days_are_placed_by_the_zone_of_the_table_not_the_reader(page, gradients):
    zone = {"timezoneId": "America/Los_Angeles"}
    page.context.new_cdp_session(page).send("Emulation.setTimezoneOverride", zone)
    page.goto(f"{gradients}#table=by_day")
    monday, sunday, next_monday = (
        cell(page, label).bounding_box()
        for label in ("Mon 21 Sep 2026", "Sun 27 Sep 2026", "Mon 28 Sep 2026")
    )
    assert monday["y"] == sunday["y"] < next_monday["y"]
    assert monday["x"] == next_monday["x"] < sunday["x"]
    cell(page, "Sun 27 Sep 2026").click()
    # The clocks went forward that day, so it has 23 hours of three rows.
    expect(page.locator(".reading").first).to_contain_text("Sun 27 Sep 2026: 69")


def test_an_hour_that_the_clocks_repeat_has_a_cell_of_its_own(page, gradients):
    page.goto(f"{gradients}#table=by_hour")
    hours = ["00:00", "01:00", "02:00", "23:00", "01:00 (repeated)"]
    boxes = [cell(page, f"Sun 1 Nov 2026 {hour}").bounding_box() for hour in hours]
    assert all(a["x"] == b["x"] and a["y"] < b["y"] for a, b in pairwise(boxes))
    assert boxes[2]["y"] == cell(page, "Sat 31 Oct 2026 02:00").bounding_box()["y"]
