"""A purge of the oldest rows is quiet, and what was stored for them stays."""

import pytest

from dq_dagster.monitoring.watching.purges import find_purge
from tests.support.orders import between, found
from tests.support.records import by_window, record, window
from tests.support.site import day

WINDOWS = list(map(window, range(30)))


@pytest.mark.parametrize(
    ("counts", "older_rows", "purged", "suspect"),
    [
        ([0] + [9] * 29, False, 1, 0),
        ([0, 0, 4] + [9] * 27, False, 3, 0),
        ([0] * 15 + [9] * 15, False, 15, 0),
        ([0] * 27 + [9] * 3, False, 27, 27),
        ([0] * 30, False, 30, 30),
        ([0] * 5 + [9] * 25, True, 0, 0),
        ([9] + [0] * 5 + [9] * 24, False, 0, 0),
    ],
)
def test_only_the_loss_of_the_oldest_rows_is_a_purge(counts, older_rows, purged, suspect):
    stored = by_window(*map(record, range(30)))
    counts = dict(zip(WINDOWS, counts, strict=True))
    purge = find_purge(stored, counts, lambda _: older_rows, present=WINDOWS[-1].end, new_windows=1)

    assert (sorted(purge.rows_left), sorted(purge.suspect)) == (WINDOWS[:purged], WINDOWS[:suspect])


def test_a_rolling_purge_is_quiet_and_keeps_the_stored_values(orders):
    before = orders.stored_rows(0, 44)
    for _ in range(4):
        orders.sql(f"delete from orders where placed_at < '{day(orders.today - 20)} 06:00'")
        table = orders.next_day()
        assert (table.status, table.findings) == ("pass", ())

    table = orders.backfill(20, 32)
    assert [window.status for window in table.windows] == ["skipped"] * 9 + ["pass"] * 4
    assert "purged" in table.windows[0].reason
    assert orders.stored_rows(0, 44) == before


def test_a_backfill_of_a_purged_range_keeps_what_was_stored(orders):
    before = orders.stored_rows(0, 44)
    orders.sql(f"delete from orders where {between(0, 11)}")
    table = orders.backfill(0, 9)

    assert (table.findings, table.status) == ((), "skipped")
    assert table.notes == (
        "Old rows have been purged, up to Wed 14 Jan 2026. What was stored for them is kept.",
    )
    assert orders.stored_rows(0, 44) == before


def test_a_table_that_loses_nearly_all_its_past_is_restated_until_it_is_back(orders):
    before = orders.stored_rows(0, 44)
    orders.sql(f"create table saved as select * from orders where {between(0, 41)}")
    orders.sql(f"delete from orders where {between(0, 41)}")
    expected = [(offset, "restated", None, "row_count") for offset in range(15, 42)]

    assert found(orders.next_day()) == found(orders.run()) == expected
    assert orders.stored_rows(0, 44) == before
    orders.sql("insert into orders select * from saved")
    assert (orders.next_day().findings, orders.run().findings) == ((), ())


def test_a_loss_that_reaches_beyond_the_watch_is_no_purge_while_older_rows_remain(orders):
    orders.sql(f"delete from orders where {between(5, 17)}")

    assert [offset for offset, *_ in found(orders.next_day(), "restated")] == [15, 16, 17]


def test_a_purge_that_spares_some_rows_is_learnt(orders):
    before, new = orders.stored_rows(25, 29), []
    for offset in range(25, 30):
        orders.sql(f"delete from orders where {between(offset)} and id % 10 > 0")
        new.append(offset in [flagged for flagged, *_ in found(orders.next_day())])

    assert new == [True] * 3 + [False] * 2
    assert orders.stored_rows(28, 29) == before[-2:]


def test_recent_days_that_are_lost_one_after_another_are_no_purge(orders):
    for offset in range(40, 45):
        orders.sql(f"delete from orders where {between(offset)}")
        table = orders.next_day()

    assert (table.status, [offset for offset, *_ in found(table, "restated")]) == ("warn", [*range(40, 45)])
