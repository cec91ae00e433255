import json

import dagster as dg
import pytest

import dq_dagster
from dq_dagster import dq_selection
from tests.support.dagster import execute, stand_in_definitions
from tests.support.site import day

SUM = {"metric": "sum", "column": "amount", "matches": {"table": "payments"}}
COUNT = {"metric": "row_count", "matches": "payments"}


def shop(site, rule=SUM, days=3, **of_payments):
    for name in ("orders", "payments"):
        site.daily(name, [10] * days)
    quiet = {"time_filter": "at", "metrics_groups": []}
    site.monitor("orders", rules=[rule], **quiet)
    site.monitor("payments", **quiet | of_payments)
    return site


def orders_on(site, offset, days=1):
    return site.run_day(offset, days, select=["orders"])


def daily_run(site, offset):
    [table] = site.run(as_of=f"{day(offset + 1)}T06:00", select=["orders"]).tables
    return table


def on_day(offset):
    return f"""cast("at" as date) = '{day(offset)}'"""


def incidents(site):
    return dq_dagster.read_incidents(**site.options(), resolved=True)


def test_each_window_is_held_to_the_other_tables_though_that_was_never_run(site):
    shop(site).sql(f"delete from payments where {on_day(1)} and id = 0")
    table = orders_on(site, 0, 3)
    [finding] = table.findings

    assert [window.rules.status for window in table.windows] == ["pass", "fail", "pass"]
    assert (finding.kind, finding.value, finding.expected_low, finding.expected_high) == (
        "rule",
        120,
        110,
        110,
    )
    assert finding.message.lower() == (
        "amount adds up to 120, but sum of amount in payments is 110; the rule is that they are equal"
    )


@pytest.mark.parametrize(
    ("rule", "status"),
    [
        ({**SUM, "within_percent": 20}, "pass"),
        ({**SUM, "within_percent": 19.9, "severity": "warn"}, "warn"),
        (COUNT, "pass"),
        ({**COUNT, "matches": "ref('payments')"}, "pass"),
        ({**COUNT, "matches": {"table": "payments", "metric": "distinct_values", "column": "id"}}, "pass"),
        ({**SUM, "matches": {"table": "payments", "metric": "row_count"}}, "fail"),
        ({**SUM, "matches": {"table": "payments", "column": "amount + 2"}}, "pass"),
        ({"metric": "max", "column": "at", "matches": "payments"}, "pass"),
    ],
)
def test_the_other_side_takes_the_rules_metric_and_column_unless_it_names_its_own(duck, rule, status):
    shop(duck, rule, days=1).sql("update payments set amount = 10")

    assert orders_on(duck, 0).windows[0].rules.status == status


def test_floats_that_are_summed_in_another_order_match(duck):
    shop(duck, days=1)
    for name, order in (("orders", "asc"), ("payments", "desc")):
        duck.sql(f"""create or replace table {name} as
            select date '{day(0)}' as "at", 1000 / n as amount from range(1, 5000) r(n) order by n {order}""")

    assert orders_on(duck, 0).windows[0].rules.status == "pass"


@pytest.mark.parametrize(
    ("rule", "change", "status", "text"),
    [
        (SUM, "drop table payments", "skipped", "payments could not be measured"),
        (SUM, "delete from payments", "fail", "but payments has no rows in this window"),
        ({**SUM, "metric": "nulls_count"}, "delete from payments", "fail", "payments has no rows"),
        (COUNT, "delete from payments; delete from orders", "skipped", "neither this table nor payments"),
        (COUNT, "delete from payments where id = 0", "fail", "10 rows, but payments has 9 rows"),
        (SUM, "update payments set amount = null", "fail", "sum of amount in payments has no value"),
        (SUM, "update payments set amount = 'nan' where id = 0", "skipped", "holds NaN"),
    ],
)
def test_a_side_that_cannot_be_read_is_never_a_pass(duck, rule, change, status, text):
    shop(duck, rule, days=1).sql(change)
    [window] = orders_on(duck, 0).windows

    assert window.rules.status == status
    assert text in (window.rules.reason or window.findings[0].message)


@pytest.mark.parametrize(
    ("rule", "of_payments", "error"),
    [
        ({**SUM, "matches": "paymnts"}, {}, "unknown table 'paymnts'. Did you mean 'payments'?"),
        (SUM, {"monitored": False}, "payments is not monitored"),
        (SUM, {"time_gradient": "week"}, "payments is measured by week in UTC, and this table by day"),
        (SUM, {"time_zone": "Asia/Tokyo"}, "Give both the same windows"),
        (SUM, {"time_filter": None}, "payments is measured whole"),
        (SUM, {"private_columns": ["amount"]}, "payments: amount is private"),
        ({**SUM, "matches": {"table": "payments", "column": "amt"}}, {}, "payments: unknown column 'amt'"),
        ({**SUM, "matches": {"column": "amount"}}, {}, "name the other table"),
        ({"metric": "sum", "matches": "payments"}, {}, "several columns. Name one"),
        ({"metric": "row_count", "min": 1, "within_percent": 1}, {}, "within_percent goes with matches"),
        ({**SUM, "per_dimension": True}, {}, "cannot be per_dimension"),
    ],
)
def test_a_rule_that_cannot_be_meant_is_refused(duck, rule, of_payments, error):
    table = orders_on(shop(duck, rule, days=1, **of_payments), 0)

    assert table.status == "error"
    assert error in table.reason


@pytest.mark.parametrize("side", ["orders", "payments"])
def test_a_later_change_of_either_side_is_found_and_its_repair_mends_the_incident(duck, side):
    shop(duck, {**SUM, "column": "id"}, days=20)
    assert not orders_on(duck, 0, 20).findings

    duck.sql(f"update {side} set id = id + 1 where {on_day(2)} and id = 9")
    assert [f.window_start.date() for f in daily_run(duck, 19).findings if f.kind == "rule"] == [day(2)]

    duck.sql(f"update {side} set id = id - 1 where {on_day(2)} and id = 10")
    assert not daily_run(duck, 19).findings
    assert [incident.ended_as for incident in incidents(duck)] == ["mended"]


def test_a_window_that_was_skipped_is_checked_once_the_other_table_is_there(duck):
    shop(duck).sql("alter table payments rename to later")
    orders_on(duck, 0, 3)
    duck.sql("alter table later rename to payments")

    assert [window.rules.status for window in daily_run(duck, 2).windows] == ["pass"] * 3


def test_dagster_checks_a_table_whose_counterpart_is_not_in_the_run(duck, instance):
    shop(duck, COUNT, days=1).sql("delete from payments where id = 0")
    execute(
        stand_in_definitions(duck),
        instance,
        dq_selection() & dg.AssetSelection.assets("orders").downstream(),
        day(0),
    )

    assert [incident.findings[0].detail.type for incident in incidents(duck)] == ["mismatch"]


def test_a_purge_of_the_other_table_is_no_mismatch(duck):
    orders_on(shop(duck, days=14), 0, 14)
    duck.sql(f"""delete from payments where "at" < '{day(2)} 11:59:55'""")

    assert not daily_run(duck, 13).findings


def test_a_stored_value_is_hidden_once_the_other_tables_column_is_private(duck):
    shop(duck, days=1).sql("update payments set amount = 77.7")
    assert "777" in orders_on(duck, 0).findings[0].message
    duck.monitor("payments", time_filter="at", private_columns=["amount"])

    [incident] = incidents(duck)
    assert "left out" in incident.findings[0].message
    assert "777" not in json.dumps(incident.findings[0].to_dict())
