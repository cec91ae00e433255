"""A window that changes after it was measured is found, with before and after, until it is as it was."""

import pytest

import dq_dagster
from tests.support.orders import Orders, between, days_of, found
from tests.support.site import day

RAISE_PRICES = f"update orders set amount = amount * 1.21 where {between(16, 40)}"


def restated(first, last, column=None, metric="row_count"):
    return [(offset, "restated", column, metric) for offset in range(first, last + 1)]


def test_deleted_days_are_restated_on_each_engine(site):
    orders = Orders(site)
    orders.run()
    [before] = orders.stored_rows(20, 20)
    orders.sql(f"delete from orders where {between(20, 35)}")
    table = orders.next_day()

    assert found(table) == restated(20, 35)
    assert table.findings[0].message == f"25 Jan had {before:.0f} rows, and has 0"
    assert (table.status, table.findings[0].detail.before, table.findings[0].value) == ("warn", before, 0)
    assert orders.stored_rows(20, 35) == [0] * 16


@pytest.mark.parametrize(
    ("statement", "offset"),
    [
        (f"insert into orders select * from orders where {between(15)}", 15),
        (f"insert into orders select * from orders where {between(44)}", 44),
        (f"delete from orders where {between(30)} and id % 10 = 0", 30),
    ],
)
def test_a_changed_row_count_is_noticed_anywhere_in_the_last_30_windows(orders, statement, offset):
    orders.sql(statement)

    assert found(orders.next_day()) == restated(offset, offset)


def test_a_restated_day_is_reported_until_it_is_as_it_was(orders):
    orders.sql(f"create table saved as select * from orders where {between(30)}")
    orders.sql(f"delete from orders where {between(30)}")
    [first] = orders.next_day().findings

    orders.sql("insert into orders select * from saved where id % 2 = 0")
    [second] = orders.next_day().findings
    assert (second.id, second.detail.before) == (first.id, first.detail.before)

    orders.sql(
        "insert into orders select id, placed_at, amount * 3, status, paid_at from saved where id % 2 = 1"
    )
    assert found(orders.next_day()) == restated(30, 30, "amount", "avg")

    orders.sql(f"delete from orders where {between(30)}; insert into orders select * from saved")
    table = orders.next_day()
    assert (days_of(table), table.findings, table.status) == ([30, 48], (), "pass")


def test_a_backfill_compares_with_what_was_stored(orders):
    orders.sql(RAISE_PRICES)
    orders.sql(f"delete from orders where {between(5)}")
    table = orders.backfill(3, 20)

    assert found(table) == [*restated(5, 5), *restated(16, 20, "amount", "avg")]
    assert table.findings[1].value == pytest.approx(1.21 * table.findings[1].detail.before)
    assert found(orders.backfill(3, 20)) == found(table)


@pytest.mark.parametrize("edited", ["orders", "staged", "macro"])
def test_new_code_earns_one_full_look(orders, edited):
    def declare(version):
        code = {name: f"select {version if name == edited else 0}" for name in ("orders", "staged", "macro")}
        orders.site.macro(f"{{% macro price() %}}{code['macro']}{{% endmacro %}}")
        uses_macro = {"raw_code": code["staged"], "depends_on": {"macros": ["macro.shop.price"]}}
        orders.site.monitor("staged", monitored=False, node=uses_macro)
        orders.configure(node={"raw_code": code["orders"], "depends_on": {"nodes": ["model.shop.staged"]}})

    declare(1)
    assert orders.run().findings == ()
    declare(2)
    orders.sql(f"update orders set amount = null where {between(22)}")

    assert orders.run(dry_run=True).scan.has_new_code
    assert found(orders.run()) == restated(22, 22, "amount", "nulls_percent")
    assert not orders.run(dry_run=True).scan.has_new_code


def test_a_rewrite_without_new_code_is_found_by_the_spot_check_within_days(orders):
    orders.sql(RAISE_PRICES)
    table = next(table for table in (orders.next_day() for _ in range(3)) if table.findings)

    assert found(table) == restated(max(16, orders.today - 31), 40, "amount", "avg")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, []),
        ({"watch_periods": 40}, restated(10, 10)),
        ({"watch_periods": 40, "blocking": True}, restated(10, 10)),
        ({"watch_periods": 40, "rules": [{"anomaly": False}]}, []),
    ],
)
def test_a_setting_widens_the_watch(orders, settings, expected):
    orders.configure(**settings)
    orders.sql(f"delete from orders where {between(10)}")
    table = orders.next_day()

    assert found(table) == expected
    assert {f.severity for f in table.findings} <= {"error" if settings.get("blocking") else "warn"}


def test_a_setting_turns_the_watch_off_or_makes_it_read_everything(orders):
    orders.sql(f"delete from orders where {between(41)}; update orders set amount = 1 where {between(42)}")
    orders.configure(watch_periods=0)
    assert found(orders.next_day()) == []

    orders.configure(watch_values=True)
    assert found(orders.run()) == [*restated(41, 41), *restated(42, 42, "amount", "avg")]


@pytest.mark.parametrize(("rows", "kinds"), [(100, {"restated", "anomaly"}), (38, {"anomaly"})])
def test_late_rows_in_a_window_that_passed_are_judged(orders, rows, kinds):
    orders.add({41: rows}, amount="null")
    findings = found(orders.next_day())

    assert (41, "anomaly", "amount", "nulls_percent") in findings
    assert {(offset, kind) for offset, kind, *_ in findings} == {(41, kind) for kind in kinds}


def test_one_late_row_can_break_a_rule_or_stand_out(orders):
    orders.configure(rules=[{"metric": "min", "column": "amount", "min": 0}])
    orders.add({35: 1}, amount="-1")
    orders.add({40: 1}, amount="1e7")
    findings = found(orders.next_day())

    assert {(35, "rule", "amount"), (40, "anomaly", "amount")} <= {finding[:3] for finding in findings}


def test_putting_a_bad_window_right_is_no_restatement(orders):
    orders.load(amount="null")
    orders.sql(f"delete from orders where {between(45)} and id % 2 = 0")
    assert orders.run().status == "warn"

    orders.sql(f"delete from orders where {between(45)}")
    orders.add({45: 400})
    assert found(orders.next_day()) == []


def test_mending_a_long_fault_is_seen_in_all_its_windows(orders):
    orders.configure(rules=[{"metric": "max", "column": "amount", "max": 100}])
    orders.load(12, amount="5000")
    orders.run()
    orders.sql("update orders set amount = 20 + (id * 7919 % 6007) / 100.0")
    table = orders.next_day()

    assert (days_of(table), table.findings) == (list(range(45, 58)), ())


def test_an_expected_restatement_is_accepted_once_and_can_be_taken_back(orders):
    options = orders.site.options()
    orders.sql(f"delete from orders where {between(30)} and id % 2 = 0")
    orders.next_day()
    dq_dagster.expect_incidents("orders", **options)
    assert found(orders.run()) == []

    dq_dagster.reopen_incidents("orders", **options)
    assert found(orders.run()) == restated(30, 30)

    dq_dagster.expect_incidents("orders", **options)
    assert found(orders.next_day()) == []
    [accepted] = orders.stored_rows(30, 30)
    orders.sql(f"delete from orders where {between(30)}")
    [finding] = orders.next_day().findings
    assert (finding.kind, finding.window_start.date(), finding.detail.before) == (
        "restated",
        day(30),
        accepted,
    )


def endings(orders):
    return [i.ended_as for i in dq_dagster.read_incidents(**orders.site.options(), resolved=True)]


@pytest.mark.parametrize("by_backfill", [False, True])
def test_a_day_that_is_restated_after_it_was_called_expected_is_a_new_incident(orders, by_backfill):
    def look():
        return orders.backfill(29, 31) if by_backfill else orders.next_day()

    for remainder in (0, 1):
        orders.sql(f"delete from orders where {between(30)} and id % 4 = {remainder}")
        assert (look().status, found(look())) == ("warn", restated(30, 30))
        dq_dagster.expect_incidents("orders", **orders.site.options())
        assert found(look()) == []

    assert endings(orders) == ["expected", "expected"]


def test_a_restated_day_is_news_again_when_it_gets_worse_but_not_when_it_gets_better(orders):
    orders.sql(f"delete from orders where {between(30)} and id % 2 = 0")
    assert [orders.next_day().status for _ in range(2)] == ["warn", "pass"]
    orders.add({30: 100})
    assert orders.next_day().status == "pass"

    orders.sql(f"delete from orders where {between(30)}")
    assert (orders.next_day().status, endings(orders)) == ("warn", ["moved_on", None])


def test_a_full_refresh_that_changes_the_past_and_the_future_is_expected_as_one(orders):
    orders.sql("update orders set amount = amount * 100")
    for _ in range(2):
        orders.load(amount="2000 + (n * 7919 % 6007)")
        assert not any(finding.variant for finding in orders.run().findings)
    dq_dagster.expect_incidents("orders", **orders.site.options())
    orders.load(amount="2000 + (n * 7919 % 6007)")
    table = orders.run()

    assert (table.status, found(table), table.state.still_wrong) == ("pass", [], ())
    assert (48, "anomaly", "amount", "avg") in found(orders.next_day())


def test_deleting_a_day_that_broke_a_rule_is_no_recovery(orders):
    orders.configure(rules=[{"metric": "nulls_count", "column": "amount", "max": 0}])
    orders.load(amount="case when n % 200 > 0 then 20 + (n * 7919 % 6007) / 100.0 end")
    assert (orders.run().status, orders.next_day().status) == ("fail", "pass")
    orders.sql(f"delete from orders where {between(45)}")

    assert (found(orders.next_day()), endings(orders)) == (restated(45, 45), ["moved_on", None])


def test_an_ordinary_update_of_a_restated_day_is_no_anomaly(orders):
    orders.sql(f"delete from orders where {between(43)} and id % 4 = 0")
    orders.sql(f"update orders set status = 'delivered' where {between(43)}")

    assert found(orders.next_day()) == restated(43, 43)
