"""What a window's profile counts, on every engine."""

import math

import pytest

from dq_dagster.model.profile import POOLED, TRAITS, code_of
from dq_dagster.warehouse.engines.duckdb import DuckDBDialect
from tests.support.site import H, Site, day

NOON = f"{day(0)} 12:00"
COLUMNS = "ts timestamp, id bigint, status text, price float8, paid boolean, shipped date"
STATUSES = ["Paid"] * 20 + ["a|b~1"] * 10 + ["VOID"] * 5 + ["7-up 1/2", "", "ann@example.com", None, None]
SHIPPED = ["1970-01-01", "9999-12-31", day(-3), day(5), day(200), None, *[day(0)] * 34]
ROWS = [
    (f"{day(0)} {9 + n % 2}:30", 2**60 + min(n, 37), STATUSES[n], n / 4, n < 12, SHIPPED[n])
    for n in range(40)
]


def profiles(site, days=1, **settings):
    site.monitor("t", **{"time_filter": "ts", **settings})
    result = site.run_day(0, days)
    assert result.status != "error", result.reason
    return [window.record.profile for window in result.windows]


def traits(profile, column):
    counts = profile.counts[profile.columns.index(column)].tolist()
    return {trait: count for trait, count in zip(TRAITS, counts, strict=True) if not math.isnan(count)}


def rows_by_code(profile, column):
    return {code: rows for at, code, rows in profile.values.T.tolist() if profile.columns[at] == column}


def test_each_column_is_counted_by_what_it_holds(site):
    site.table("t", COLUMNS, ROWS)

    filled, empty = profiles(site, days=2)

    assert (filled.rows, filled.columns) == (40, ("id", "status", "price", "paid", "shipped"))
    assert traits(filled, "id") == {"filled": 40, "distinct": 38, "commonest": 3}
    assert traits(filled, "price") == {"filled": 40, "distinct": 40, "commonest": 1, "whole": 10}
    assert traits(filled, "shipped") == {
        "filled": 39,
        "placeholder": 2,
        "before": 1,
        "after": 2,
        "long_after": 1,
    }
    assert traits(filled, "status") == {
        **{"filled": 38, "distinct": 6, "commonest": 20, "has_upper": 25, "has_lower": 32},
        **{"starts_upper": 25, "starts_lower": 11, "starts_digit": 1},
        **{"has_space": 1, "has_hyphen": 1, "has_dot": 1, "has_slash": 1},
    }
    counted = {"Paid": 20, "a|b~1": 10, "VOID": 5, "7-up 1/2": 1, "": 1}
    assert rows_by_code(filled, "status") == {POOLED: 1} | {code_of(k): rows for k, rows in counted.items()}
    named = {column: set(names.values()) for column, names in filled.names.items()}
    assert named == {"status": {"Paid", "a|b~1"}, "paid": {"true", "false"}}
    assert not rows_by_code(filled, "id")
    assert filled.hours.tolist() == [0] * 9 + [20, 20] + [0] * 13
    assert (empty.rows, empty.hours.sum(), traits(empty, "id")["filled"]) == (0, 0, 0)


@pytest.mark.parametrize("join_top_sql", [DuckDBDialect.join_top_sql, None])
def test_every_form_of_the_query_gives_the_same_profile(duck, monkeypatch, join_top_sql):
    duck.table("t", COLUMNS, ROWS)
    [usual] = profiles(duck)
    monkeypatch.setattr(DuckDBDialect, "join_top_sql", join_top_sql)

    for most_stacked_rows in (None, 0):
        monkeypatch.setattr(DuckDBDialect, "most_stacked_rows", most_stacked_rows)
        [other] = profiles(duck)
        assert other.counts_the_same_as(usual)
        assert other.names == usual.names


def test_hours_are_those_of_the_table_s_zone_on_both_sides_of_a_clock_change(site):
    site.table("t", "ts timestamp", [("2026-03-08 06:59",), ("2026-03-08 07:00",), ("2026-03-09 03:30",)])
    site.monitor("t", time_filter="ts", time_zone="America/New_York")

    [table] = site.run(start="2026-03-08", end="2026-03-09").tables

    assert table.windows[0].record.profile.hours.nonzero()[0].tolist() == [1, 3, 23]


@pytest.mark.parametrize(
    "settings", [{"time_gradient": "hour"}, {"time_filter": "cast(ts as date)"}, {"time_filter": None}]
)
def test_a_window_without_hours_of_the_day_is_still_profiled(duck, settings):
    duck.table("t", COLUMNS, ROWS)
    duck.monitor("t", **{"time_filter": "ts", **settings})

    [table] = duck.run(as_of=f"{day(0)}T10:05" if "time_gradient" in settings else day(1)).tables

    profile = table.windows[-1].record.profile
    assert profile.hours is None
    assert traits(profile, "id")["filled"] == profile.rows == (20 if "time_gradient" in settings else 40)


def test_a_vocabulary_that_explodes_is_counted_but_not_listed(site):
    site.sql(f"""
        create table t as select timestamp '{NOON}' + d * interval '1 day' as ts, 'v' || n % (200 + d) as code
        from generate_series(0, 1) days(d), generate_series(1, 2010) numbers(n)""")

    small, large = profiles(site, days=2)

    assert (len(rows_by_code(small, "code")), len(small.names["code"])) == (200, 200)
    assert (rows_by_code(large, "code"), large.names, traits(large, "code")["distinct"]) == ({}, {}, 201)


def test_fields_of_structs_and_declared_keys_are_profiled(duck):
    duck.sql(f"""
        create table t as select timestamp '{NOON}' as ts, n // 2 as order_id, least(n, 37) % 2 as line,
            {{'city': 'Oslo', 'street': 'Main', 'geo': {{'lat': nullif(n, 0) / 2}}}} as address, [n] as tags
        from range(40) numbers(n)""")
    node = {"constraints": [{"type": "primary_key", "columns": ["order_id", "LINE"]}]}

    [profile] = profiles(duck, node=node)

    assert profile.columns[2:] == ("address.city", "address.street", "address.geo.lat", "order_id, line")
    assert traits(profile, "order_id, line") == {"filled": 40, "distinct": 39}
    assert traits(profile, "address.geo.lat")["filled"] == 39
    assert list(profile.names["address.city"].values()) == ["Oslo"]
    assert not rows_by_code(profile, "address.street")


def test_a_table_wider_than_one_query_is_profiled_whole(duck):
    columns = ", ".join(f"n % {1 + at % 3} as c{at}" for at in range(130))
    duck.sql(f"create table t as select timestamp '{NOON}' as ts, {columns} from range(6) numbers(n)")

    [profile] = profiles(duck)

    assert [traits(profile, f"c{at}")["distinct"] for at in range(130)] == [1 + at % 3 for at in range(130)]


def test_awkward_postgres_types_are_profiled(postgres, tmp_path):
    site = Site(tmp_path / "shop", postgres)
    columns = 'ts timestamp, a text collate "C", b text collate "POSIX", n numeric, x float4, d date'
    site.table(
        "t", columns, [(NOON, "a", "B", "1e400", "NaN", "infinity"), (NOON, "a", "b", "NaN", 0.5, None)]
    )

    [profile] = profiles(site)

    assert [traits(profile, column)["distinct"] for column in "abnx"] == [1, 2, 2, 2]
    assert traits(profile, "d")["placeholder"] == 1


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"metrics_groups": ["table_metrics", "column_metrics"]}, None),
        ({"anomaly_detector": "z_score"}, None),
        ({"profiling": False}, None),
        ({"profiling": []}, None),
        ({"columns": ["price", "paid"]}, ("price", "paid")),
        ({"anomaly_detector": "z_score", "profiling": "STATUS"}, ("status",)),
        (
            {"metrics_groups": [], "profiling": True, "profiling_exclude_columns": ["id", "paid", "price"]},
            ("status", "shipped"),
        ),
    ],
)
def test_settings_choose_what_is_profiled(duck, settings, expected):
    duck.table("t", COLUMNS, ROWS)

    [profile] = profiles(duck, **settings)

    assert (profile and profile.columns) == expected
    assert ("dq_profiled" in "".join(duck.run_day(0, dry_run=True).sql)) == bool(expected)


def test_a_misspelt_column_is_an_error(duck):
    duck.table("t", COLUMNS, ROWS)
    duck.monitor("t", time_filter="ts", profiling_exclude_columns=["staus"])

    assert "profiling_exclude_columns: unknown column 'staus'" in duck.run_day(0).reason


def test_a_setting_of_another_shape_is_an_error(duck):
    duck.table("t", COLUMNS, ROWS)
    duck.monitor("t", time_filter="ts", profiling={"status": True})

    assert "write true, false or a list of columns" in duck.run_day(0).reason


def test_a_profile_that_was_asked_for_and_fails_is_an_error_that_says_how_to_do_without(duck):
    duck.table("t", COLUMNS, ROWS)
    duck.monitor("t", time_filter="ts", profiling=["cast(status as int)"])

    table = duck.run_day(0)

    assert table.status == "error"
    assert "dq_profiling: false" in table.reason


def test_an_unasked_profile_that_fails_costs_no_other_check_and_is_no_pass(duck, monkeypatch):
    monkeypatch.setattr(DuckDBDialect, "first_code_sql", "cast({0} as integer)")
    duck.daily("t", [*H, 10])
    duck.monitor("t", time_filter="at")

    sound, short = duck.run_day(len(H) - 1, days=2).windows

    assert (sound.status, sound.rules.status) == ("skipped", "pass")
    assert "dq_profiling: false" in sound.reason
    assert (short.status, short.notes) == ("warn", (sound.reason,))
    assert duck.run_day(len(H) + 1, dry_run=True).scan.look_back_windows == 0


def test_the_time_of_a_load_is_never_late(duck):
    duck.table(
        "t", "ts timestamp, _loaded_at date, due date", [(NOON, day(9), day(9)), (NOON, *["2099-12-31"] * 2)]
    )

    [profile] = profiles(duck)

    assert traits(profile, "due").items() >= {"placeholder": 1, "after": 1}.items()
    assert traits(profile, "_loaded_at").items() >= {"placeholder": 1, "after": 0}.items()


def test_fields_of_structs_are_judged_like_columns_but_kept_out_of_rules_on_every_column(duck):
    duck.sql(f"""
        create table t as select timestamp '{NOON}' + to_days(d::int) + to_seconds(n) as ts,
            {{'city': if(d < 20 or n % 4 > 0, 'Oslo', null), 'fee': (n + 0.5) * if(d < 20, 1, 100), 'phone': n}} as sale
        from range(21) days(d), range(100) numbers(n)""")
    duck.monitor("t", time_filter="ts", rules=[{"metric": "nulls_count", "max": 0}])

    found = {(each.kind, each.column, each.metric) for each in duck.run_day(20).findings}

    assert {("anomaly", "sale.city", "nulls_percent"), ("anomaly", "sale.fee", "avg")} <= found
    assert {kind for kind, *_ in found} == {"anomaly"}
    assert {metric for column, metric in duck.values(20) if column == "sale.phone"} == {
        "nulls_count",
        "nulls_percent",
    }


def test_the_look_back_is_profiled_once_when_profiling_is_switched_on(duck):
    duck.daily("t", [20] * 6)
    duck.monitor("t", time_filter="at", profiling=False)
    duck.run_day(0, days=4)
    duck.monitor("t", time_filter="at")

    assert duck.run_day(4, dry_run=True).scan.look_back_windows == 4
    duck.run_day(4)
    assert duck.run_day(5, dry_run=True).scan.look_back_windows == 0


def test_a_window_that_gains_late_rows_keeps_its_first_profile(duck):
    duck.daily("t", [20])
    duck.monitor("t", time_filter="at")
    seen = []
    for _ in range(3):
        record = duck.run_day(0).windows[0].record
        seen.append((record.profile.rows, record.earlier_profile and record.earlier_profile.rows))
        duck.daily("t", [1])

    assert seen == [(20, None), (21, 20), (22, 20)]
