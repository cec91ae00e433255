"""Tables of other shapes: grains, zones, types and marts."""

import pytest

import dq_dagster


def explain(site, rows, window, metric="row_count", *, column=None, by=None, **settings):
    site.sql(f"create table events as {rows}")
    site.monitor("events", time_filter="ts", **settings)
    [finding] = dq_dagster.why(
        "events", window=window, metric=metric, column=column, by=by, **site.options()
    ).findings
    return finding


def every(minutes, columns="1 as one", days=40, start="timestamp '2026-03-01'"):
    """A query with a row every so many minutes. Its number is `n`."""
    return f"""
        select * from (
            select {start} + n * interval '{minutes} minutes' as ts, {columns}
            from generate_series(0, {days * 1440 // minutes - 1}) numbers(n)
        ) made"""


@pytest.mark.parametrize(
    ("zone", "start", "gap", "message"),
    [
        (
            "Asia/Kolkata",
            "timestamptz '2026-03-01 00:00Z'",
            "'2026-04-05 03:30' and ts < '2026-04-05 07:30'",
            "09:00 to 13:00",
        ),
        # The clocks went forward a week before, so the earlier Sundays had other hours in UTC.
        (
            "Europe/Berlin",
            "timestamp '2026-03-01'",
            "'2026-04-05 18:00' and ts < '2026-04-05 22:00'",
            "20:00 to 00:00",
        ),
    ],
)
def test_hours_are_those_of_the_tables_clocks(site, zone, start, gap, message):
    finding = explain(site, f"{every(5, start=start)} where not (ts >= {gap})", "2026-04-05", time_zone=zone)
    assert [cause.message for cause in finding.causes] == [f"no rows from {message}"]


def test_the_hour_that_the_clocks_skip_is_no_gap(duck):
    assert explain(duck, every(2), "2026-03-29", time_zone="Europe/Berlin").causes == ()


def test_a_week_is_cut_into_days(duck):
    rows = f"select ts::date as ts from ({every(30)}) where ts::date not in ('2026-04-01', '2026-04-02')"
    [cause] = explain(duck, rows, "2026-03-30", time_gradient="week").causes
    assert cause.message == "no rows from 1 Apr 00:00 to 3 Apr 00:00"


def test_an_hour_is_compared_with_the_same_hour_of_other_days(duck):
    # The night shift has the rows from 22:00 on.
    made = every(
        1, "['a', 'b'][n % 2 + 1] as line, if(n % 1440 >= 1320, 'night', 'day') || n % 3 as team", days=6
    )
    rows = f"{made} where not (ts >= '2026-03-06 22:00' and line = 'a')"
    [cause] = explain(duck, rows, "2026-03-06T22:00", time_gradient="hour").causes
    assert cause.where == {"line": "a"}


@pytest.mark.parametrize(
    ("value", "by", "label"),
    [
        ("n % 4 = 0", None, "true"),
        ("cast(n % 4 as decimal(4, 1))", "kind", "0.0"),
        ("-1 - n % 4", None, "-1"),
    ],
)
def test_a_segments_sql_runs_whatever_its_type(site, value, by, label):
    rows = f"{every(5, f'{value} as kind, case when n % 4 <> 0 or n < 2592 then 1.5 end as size', days=10)}"
    [cause] = explain(site, rows, "2026-03-10", "nulls_count", column="size", by=by).causes
    assert cause.where == {"kind": label}
    if not site.mirror:
        assert len(site.sql(cause.sql)) == 72


def test_a_column_that_follows_the_calendar_is_not_blamed(duck):
    made = every(5, "'day ' || n // 288 as load, ['a', 'b'][n % 2 + 1] as line", days=10)
    finding = explain(duck, f"{made} where ts < '2026-03-10' or minute(ts) % 15 = 0", "2026-03-10")
    assert finding.explanations == ("Where: it is spread evenly over line",)


MART = """
    select date '2026-03-01' + d::int as ts, 'region ' || r as region, 'channel ' || c as channel,
        1000 * (1 + r) * (1 + 2 * c) * (0.95 + hash(d, r, c) % 100 / 1000) * if(d = 13 and {hit}, 0.5, 1) as revenue
    from range(14) days(d), range(5) regions(r), range(4) channels(c)"""


@pytest.mark.parametrize(("hit", "where"), [("r = 3", [{"region": "region 3"}]), ("true", [])])
def test_a_mart_with_a_few_rows_a_day_is_explained(duck, hit, where):
    finding = explain(duck, MART.format(hit=hit), "2026-03-14", "sum", column="revenue")
    assert [cause.where for cause in finding.causes] == where


def test_an_average_that_moves_because_a_segment_has_stopped_names_it(duck):
    made = every(
        5,
        "if(n % 5 = 0, 'trade', 'retail') as tier, if(n % 5 = 0, 900, 20) + n % 7 + 0.5 as amount",
        days=10,
    )
    finding = explain(
        duck, f"{made} where ts < '2026-03-10' or tier = 'retail'", "2026-03-10", "avg", column="amount"
    )
    assert [(cause.where, cause.deviation) for cause in finding.causes] == [({"tier": "trade"}, "fall")]


def test_rows_that_have_only_changed_their_value_do_not_explain_a_row_count(duck):
    rows = every(5, "if(n % 3 > 0, 'a', if(n < 2592, 'b', 'B')) as line", days=10)
    assert explain(duck, rows, "2026-03-10").causes == ()


def test_the_rounding_of_a_sum_is_no_cause(duck):
    rows = every(7, "['a', 'b', 'c'][n % 3 + 1] as line, 1e9::double / 3 as fee", days=10)
    assert explain(duck, rows, "2026-03-10", "avg", column="fee").causes == ()
