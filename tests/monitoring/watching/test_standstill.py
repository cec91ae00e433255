"""A table that is measured whole is noticed when it stops changing."""

from datetime import timedelta
from itertools import accumulate

import pytest

from dq_dagster.monitoring.watching.standstill import check_standstill
from tests.support.orders import Orders
from tests.support.records import record

WEEK = [9, 9, 9, 9, 9, 0, 0]


def check(added, prices=None, **fields):
    values = zip(accumulate(added), prices or [1] * len(added), strict=True)
    records = [record(at, *pair, **fields) for at, pair in enumerate(values)]
    found = check_standstill(records, "day", timedelta(days=1), lambda _: False)
    return found and (found.periods, found.usual_periods)


@pytest.mark.parametrize(
    ("added", "expected"),
    [
        ([9] * 10 + [0], (1, 1)),
        ([9] * 10 + [0] * 20, (20, 1)),
        ([9] * 5 + [0], None),
        (WEEK * 2, None),
        ([*WEEK * 2, 0], (3, 3)),
        ([9, 0, 0, 0, 1, 0, 0, 0, 0, 1] + [0] * 20, None),
    ],
)
def test_a_pause_is_a_finding_once_it_is_longer_than_any_before(added, expected):
    assert check(added) == expected


def test_updates_neither_hide_stopped_loads_nor_need_growth():
    assert check([9] * 10 + [0], prices=list(range(11))) == (1, 1)
    assert check([9] + [0] * 10, prices=[*range(10), 9]) == (1, 1)
    assert check([9] + [0] * 10, prices=list(range(11))) is None


def test_a_run_before_the_days_load_is_no_alarm_where_that_is_usual():
    assert check([9] * 10 + [0], changed_in_period=True) is None
    assert check([9] * 10 + [0, 0], changed_in_period=True) == (2, 1)


def test_a_growing_table_without_a_time_column_that_stops_loading_is_found(duck):
    orders = Orders(duck, time_filter=None)
    for _ in range(9):
        assert orders.next_day().findings == ()
    for days in (1, 2, 3):
        orders.today += 1
        [finding] = orders.run().findings
        assert (finding.kind, finding.detail.periods) == ("anomaly", days)
        assert (finding.lasting_since is not None) == (days == 3)

    assert "unchanged" not in [finding.detail.type for finding in orders.next_day().findings]
