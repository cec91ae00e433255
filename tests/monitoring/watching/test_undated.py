"""Rows without a time are counted and watched."""

import pytest

from tests.support.orders import Orders, days_of, found

SOME_UNDATED = "case when n % 100 >= 15 then moment end"


def test_new_rows_without_a_time_are_a_finding_until_they_have_one(site):
    orders = Orders(site)
    orders.run()
    orders.add({45: 70}, placed_at="null")
    table = orders.next_day()

    assert found(table) == [(45, "anomaly", "placed_at", "nulls_count")]
    assert (table.findings[0].value, table.findings[0].detail.share) == (70, pytest.approx(0.15, abs=0.01))
    assert table.notes == ("placed_at is null in 70 rows, which no window holds and no check reads.",)

    orders.add({46: 70}, placed_at="null")
    assert [offset for offset, *_ in found(orders.next_day())] == [45, 46]
    orders.sql("delete from orders where placed_at is null")
    assert found(orders.next_day()) == []


def test_dating_the_rows_mends_windows_that_are_no_longer_measured_on_every_run(orders):
    orders.add({45: 70}, placed_at="null")
    orders.next_day()
    orders.load(10)
    orders.add({55: 700}, placed_at="null")
    orders.run()
    orders.sql("delete from orders where placed_at is null")
    table = orders.run()

    assert (days_of(table), table.findings) == ([45, 55], ())


def test_a_table_that_has_always_had_its_share_of_them_is_quiet(duck):
    orders = Orders(duck, days=1)
    orders.load(44, placed_at=SOME_UNDATED)
    for _ in range(4):
        orders.load(placed_at=SOME_UNDATED)
        assert found(orders.run()) == []

    orders.add({49: 500}, placed_at="null")
    orders.load(placed_at=SOME_UNDATED)
    assert found(orders.run()) == [(49, "anomaly", "placed_at", "nulls_count")]


@pytest.mark.parametrize("time_filter", ["placed_at", "cast(placed_at as date)"])
def test_a_rule_on_the_nulls_of_the_time_column_sees_them(duck, time_filter):
    rule = {"metric": "nulls_count", "column": "placed_at", "max": 0}
    orders = Orders(duck, days=2, time_filter=time_filter, rules=[rule], where="status = 'new'")
    orders.add({1: 3}, placed_at="null")
    orders.add({1: 9}, placed_at="null", status="'test'")

    assert [(f.kind, f.value) for f in orders.backfill(1, 1).findings] == [("rule", 3)]
    assert orders.next_day().windows[-1].status == "fail"
