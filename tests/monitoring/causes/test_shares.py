"""The causes of findings about categories, keys, formats and hours."""

import pytest

from tests.support.sales import Sales
from tests.support.site import day

TODAY = f"ts >= '{day(60)}'"


def find(site, damage):
    site.sql(f"""
        create table visits as
        select n as id, date '{day(0)}' + n * interval '2 minutes' as ts, 'shop ' || n % 12 as shop,
            case when n % 5 < 2 then 'app' else 'web' end as channel,
            case when n % 7 = 0 then 'open' else 'paid' end as status,
            'ref-' || n * 7919 % 100003 as reference, 10 + n % 997 / 100.0 as price
        from generate_series(0, {61 * 720 - 1}) numbers(n)""")
    site.sql(damage)
    site.monitor("visits", time_filter="ts")
    return {finding.metric: finding for finding in site.run_day(60).findings}


def test_a_stopped_segment_is_its_own_cause(site):
    [cause] = find(site, f"delete from visits where {TODAY} and shop = 'shop 3'")["value_percent"].causes
    assert (cause.where, cause.deviation) == ({"shop": "shop 3"}, "missing_rows")


def test_a_gap_has_its_hours(duck):
    [cause] = find(duck, f"delete from visits where {TODAY} and hour(ts) between 3 and 6")[
        "hours_percent"
    ].causes
    assert cause.message == "no rows from 03:00 to 07:00"


@pytest.mark.parametrize(
    ("change", "metric"),
    [
        ("status = 'void'", "new_values_percent"),
        ("reference = upper(reference)", "starts_upper_percent"),
        ("price = round(price)", "whole_percent"),
        ("id = id - id % 10", "repeated_values_percent"),
    ],
)
def test_a_change_in_one_segment_is_placed_there(duck, change, metric):
    found = find(duck, f"update visits set {change} where {TODAY} and channel = 'app'")
    assert [cause.where for cause in found[metric].causes] == [{"channel": "app"}]


@pytest.mark.parametrize(
    ("stores", "where"), [(["north"], {"store": "north"}), (["east", "west"], {"region": "coast"})]
)
def test_a_stopped_segment_is_named_by_another_column_only_if_that_says_more(duck, stores, where):
    sales = Sales(duck)
    sales.backfill(0)
    findings = sales.next_day(lambda rows: rows[~rows.store.isin(stores)]).findings
    [finding, *_] = [each for each in findings if each.metric == "value_percent"]

    assert finding.causes[0].where == where
