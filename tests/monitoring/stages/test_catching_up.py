"""Every window is judged, whenever the runs take place and whichever door they come through."""

import pytest

from dq_dagster.api.run import monitor_tables
from dq_dagster.model.window import Window
from dq_dagster.monitoring.windows.schedule import WindowRequest
from dq_dagster.project.context import RunContext
from tests.support.orders import between, days_of, found
from tests.support.records import midnight
from tests.support.site import day


@pytest.mark.parametrize(
    ("request_", "judged"),
    [
        (WindowRequest(), [45, 46, 47]),
        (WindowRequest(data_interval=Window(midnight(47), midnight(48))), [45, 46, 47]),
        (WindowRequest(data_interval=Window(midnight(48), midnight(48))), [45, 46, 47]),
        (WindowRequest(overlapping=Window(midnight(47), midnight(48))), [45, 46, 47]),
        (WindowRequest(data_interval=Window(midnight(30), midnight(31))), [30]),
        (WindowRequest(partitions=[midnight(47)]), [45, 46, 47]),
        (WindowRequest(start=day(47), end=day(48)), [47]),
    ],
)
def test_the_days_of_a_weekend_without_runs_are_judged(orders, request_, judged):
    orders.load(amount="null")
    orders.load(2)
    context = RunContext.of(**orders.site.options(), clock=midnight(48))
    [table] = monitor_tables(context, context.project.tables, request_).tables
    assert days_of(table) == judged

    later = orders.run()
    assert set(judged) | set(days_of(later)) >= {45, 46, 47}
    assert (45, "anomaly", "amount", "nulls_percent") in found(later)


def test_an_hourly_table_that_is_run_daily_has_every_hour_judged(orders):
    orders.configure(time_gradient="hour", anomaly_detector="z_score")
    orders.run()
    orders.load(2)
    orders.sql(f"delete from orders where {between(45)} and hour(placed_at) = 14")
    orders.today -= 1
    table = orders.run()

    assert len(table.windows) >= 24
    assert [f.window_start.hour for f in table.findings if f.kind == "missing_window"] == [14]


def test_a_day_on_which_the_table_could_not_be_read_is_judged_later(orders):
    orders.load(amount="null")
    orders.sql("alter table orders rename to away")
    assert orders.run().status == "error"
    orders.sql("alter table away rename to orders")
    table = orders.next_day()

    assert (days_of(table), table.status) == ([45, 46], "warn")


def test_a_new_definition_goes_on_where_the_old_one_had_got_to(orders):
    orders.load(3)
    orders.configure(where="amount > 0")

    assert days_of(orders.run()) == [45, 46, 47]


def test_a_backfill_of_an_old_range_leaves_no_gap_to_take_up(orders):
    orders.backfill(10, 11)

    assert days_of(orders.next_day()) == [45]
