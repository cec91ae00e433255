"""What totals and averages hide, from the warehouse to the incident."""

import json

import pandas as pd
import pytest

import dq_dagster
from dq_dagster.api.options import context_in_project
from dq_dagster.model.story import group_into_stories
from dq_dagster.monitoring.traces import read_traces
from dq_dagster.privacy.screened_history import ScreenedHistory
from tests.support.sales import DAYS, Sales
from tests.support.site import Site, day

#: By day: what happens to its rows, and how the one finding about it begins.
FAULTS = {
    "a store stops": (lambda rows: rows[rows.store != "north"], "store = 'north' has no rows; about 1"),
    "a new method": (
        lambda rows: rows.assign(method=rows.method.mask(rows.index < 75, "void")),
        "method = 'void' is new: 75 rows",
    ),
    "a respelt value": (
        lambda rows: rows.replace({"method": {"cash": "CASH"}}),
        "method = 'CASH' is new: ",
    ),
    "always failing": (
        lambda rows: rows.assign(status="fail"),
        "status is 'fail' in every row; about 90% is usual for 'done'",
    ),
    "a swap": (
        lambda rows: rows.assign(status=rows.method, method=rows.status),
        "status = 'card', 'cash' and 'bank' are new: 400 rows, and 'done' and 'fail' have none (method changed",
    ),
    "a fan-out": (
        lambda rows: pd.concat([rows, rows[::10].assign(code=rows.code.shift(-1))]),
        "id repeats another row's in 40 rows (9.1%); next to none is usual",
    ),
    "a format": (
        lambda rows: rows.assign(code=rows.code.str.lower()),
        "code starts with a capital letter in 0%",
    ),
    "a stuck value": (
        lambda rows: rows.assign(amount=rows.amount.mask(rows.index % 4 > 0, 50.25)),
        "amount has one and the same value in 75% of rows",
    ),
    "lost decimals": (
        lambda rows: rows.assign(amount=rows.amount.round()),
        "amount is a whole number in 100% of rows; about 1% is usual",
    ),
    "a gap": (
        lambda rows: rows[~rows.sold_at.dt.hour.isin([11, 12])],
        "sold_at has no rows from 11:00 to 13:00",
    ),
    "dates of 1970": (
        lambda rows: rows.assign(due_at=rows.due_at.mask(rows.index % 8 == 0, pd.Timestamp(0))),
        "due_at is a placeholder date, such as 1970-01-01, in 12.5% of rows",
    ),
}


@pytest.fixture(scope="module")
def messages_by_fault(tmp_path_factory):
    sales = Sales(Site(tmp_path_factory.mktemp("sales") / "shop"))
    for damage, _ in FAULTS.values():
        sales.load(damage=damage)
        sales.load(3)
    windows = sales.backfill(DAYS).windows
    assert all(window.status == "pass" for at, window in enumerate(windows) if at % 4)
    return {
        name: [story.lead.message for story in group_into_stories(window.findings)]
        for name, window in zip(FAULTS, windows[::4], strict=True)
    }


@pytest.mark.parametrize("fault", FAULTS)
def test_one_cause_is_told_once(messages_by_fault, fault):
    [message] = messages_by_fault[fault]

    assert message.startswith(FAULTS[fault][1])


@pytest.fixture
def sales(duck):
    return Sales(duck)


def with_void(rows):
    return FAULTS["a new method"][0](rows)


def endings(sales):
    return [each.ended_as for each in dq_dagster.read_incidents(**sales.site.options(), resolved=True)]


def test_two_faults_in_one_window_are_two_findings(sales):
    found = sales.next_day(lambda rows: with_void(rows)[rows.store != "north"]).findings

    assert sorted(finding.column for finding in found) == ["method", "store"]


def test_a_large_segment_that_stops_leads_the_story_of_the_missing_rows(sales):
    sales.next_day(lambda rows: rows[rows.store != "centre"])
    [incident] = dq_dagster.read_incidents(**sales.site.options())
    [problem] = incident.problems

    assert problem.finding.message.startswith("store = 'centre' has no rows; about 5")
    assert problem.also.series == ((None, "row_count"),)


def test_only_a_window_that_is_measured_again_and_sound_is_mended(sales):
    sales.next_day(with_void)
    sales.next_day()
    assert endings(sales) == ["moved_on"]

    sales.site.sql("update sales set method = 'card' where method = 'void'")
    sales.backfill(DAYS)
    assert endings(sales) == ["mended"]


def test_a_new_category_stays_open_until_it_is_called_expected(sales):
    sales.load(5, with_void)
    assert [finding.is_repeat for finding in sales.backfill(DAYS).findings] == [False] * 3 + [True] * 2
    finding = sales.next_day(with_void).findings[-1]
    assert finding.message == "method = 'void' is new since 4 Feb: 75 rows"
    assert endings(sales) == [None]

    dq_dagster.expect_incidents("sales", **sales.site.options())
    assert [sales.next_day(with_void).status for _ in range(2)] == ["pass", "pass"]
    assert endings(sales) == ["expected"]


def test_a_status_that_every_new_window_has_at_first_soon_stops_being_news(sales):
    statuses = []
    for _ in range(6):
        sales.site.sql("update sales set status = 'done' where status = 'open'")
        statuses.append(sales.next_day(lambda rows: rows.replace({"status": {"done": "open"}})).status)

    assert statuses[0] == "warn"
    assert statuses[3:] == ["pass"] * 3


def test_a_status_that_windows_had_at_first_is_no_news_when_profiling_begins(sales):
    def next_day():
        sales.site.sql("update sales set status = 'done' where status = 'new'")
        return sales.next_day(lambda rows: rows.assign(status=rows.status.mask(rows.index < 40, "new")))

    sales.configure(profiling=False)
    assert [next_day().status for _ in range(3)] == ["pass"] * 3
    sales.configure()
    assert [next_day().status for _ in range(4)] == ["pass"] * 4


def test_totals_are_told_with_the_rows_that_were_loaded_twice(sales):
    sales.configure(metrics={"table": [{"takings": {"sql": "sum(amount)"}}]})
    [story] = group_into_stories(sales.next_day(lambda rows: pd.concat([rows, rows])).findings)

    assert {each.metric for each in story.findings} == {"repeated_rows_percent", "row_count", "takings"}


def test_an_update_of_the_past_is_found_unless_windows_usually_age_that_way(sales):
    sales.backfill(20)
    sales.site.sql(f"update sales set status = 'lost' where sold_at::date = '{day(25)}'")
    assert [each.message[:23] for each in sales.backfill(20).findings] == ["status = 'lost' is new:"]

    sales.site.sql("update sales set status = 'done' where status = 'lost'")
    sales.site.sql(f"update sales set method = 'paid' where sold_at < '{day(28)}'")
    assert "method" not in [each.column for each in sales.backfill(20).findings]


def test_one_repeat_of_a_declared_key_is_enough(sales):
    def repeat_one(rows):
        return rows.assign(id=rows.id.mask(rows.index == 1, rows.id[0]))

    assert sales.next_day(repeat_one).findings == ()
    sales.configure(node={"columns": {"id": {"name": "id", "constraints": [{"type": "primary_key"}]}}})
    [finding] = sales.backfill(DAYS).findings
    assert finding.message.startswith("id repeats another row's in 1 row")


def test_a_share_has_a_chart_of_its_past(sales):
    table = sales.next_day(FAULTS["a store stops"][0])
    with ScreenedHistory.open(context_in_project(sales.site.options())) as history, history.reading() as tx:
        [trace] = read_traces(tx, table.baseline, table.findings)
    *before, last = trace.points

    assert trace.finding.series_title == "share of rows with store = 'north'"
    assert [5 < point.value < 20 and not point.flagged for point in before] == [True] * DAYS
    assert (last.value, last.flagged, 0 < last.low < 10 < last.high) == (0, True, True)


def test_a_column_that_becomes_private_is_named_in_no_stored_finding(sales):
    sales.next_day(with_void)
    sales.configure(private_columns=["method"])
    shown = json.dumps([each.to_dict() for each in dq_dagster.read_incidents(**sales.site.options())])

    assert "the values are left out" in shown
    assert "void" not in shown


def test_a_rule_may_tune_a_share_but_not_bound_it(sales):
    sales.configure(rules=[{"metric": "new_values_percent", "column": "METHOD", "anomaly": False}])
    assert sales.next_day(with_void).status == "pass"

    sales.configure(rules=[{"metric": "value_percent", "column": "method", "max": 5}])
    [error] = sales.backfill(DAYS).findings
    assert "takes only `anomaly`" in error.message
