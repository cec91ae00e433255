"""Columns that hold their window's own month or week are quiet as it turns, and found when they go wrong."""

from datetime import date

import pytest

import dq_dagster

#: The first day of a company's year, a Wednesday.
FISCAL_DAY = "date_diff('day', date '2025-10-01', \"at\"::date)"
RIGHT = {
    "year": 'year("at")',
    "orderMonth": 'month("at")',
    "utc_month": 'month("at" + interval 8 hour)',
    "fiscal_quarter": 'quarter("at" + interval 2 month)',
    "week": 'week("at")',
    "fiscal_week": f"{FISCAL_DAY} // 7 + 1",
    "fiscal_period": f"{FISCAL_DAY} // 28 + 1",
    "ym": "strftime(\"at\", '%Y%m')::int",
    "month_name": 'monthname("at")',
    "billed": "strftime(\"at\", '%Y-%m')",
    "run_id": "1",
    "season": "if(\"at\" < '2025-12-21', 4, 1)",
    "yr": 'year("at") - 2025',
    "holiday": "(\"at\"::date in ('2026-01-01', '2026-01-19'))::int",
    "us_week": "strftime(\"at\", '%U')::int + 1",
}
#: By column: its right value, the day from which it is wrong, its value from then on, and the day that shows it.
WRONG = {
    "far_month": ('month("at")', "2026-01-20", 200, date(2026, 1, 20)),
    "other_month": ('month("at")', "2026-01-20", 7, date(2026, 1, 20)),
    "next_month": ('month("at")', "2026-01-20", 2, date(2026, 1, 20)),
    "earlier_month": ('month("at")', "2026-01-20", 12, date(2026, 1, 20)),
    "stuck_month": ('month("at")', "2026-01-20", 1, date(2026, 2, 2)),
    "stuck_week": ('week("at")', "2026-01-20", 4, date(2026, 1, 27)),
    "wrong_quarter": ('quarter("at")', "2026-01-20", 3, date(2026, 1, 20)),
    "wrong_fiscal_week": (RIGHT["fiscal_week"], "2026-01-20", 50, date(2026, 1, 20)),
    "wrong_season": ("1", "2026-01-20", 3, date(2026, 1, 20)),
    "constant_batch": ("5", "2026-01-20", 30, date(2026, 1, 20)),
}


def monitor_columns(site, columns, every="4 hour"):
    listed = ", ".join(f"{sql} as {name}" for name, sql in columns.items())
    site.sql(f"""
        create table t as select "at", {listed}
        from generate_series(timestamp '2025-10-02', timestamp '2026-02-05 23:00', interval {every}) times("at")""")
    site.monitor("t", time_filter="at")
    site.configure(vars={"dq:explain": False})


def test_columns_that_follow_a_calendar_are_quiet_as_it_turns(duck):
    monitor_columns(duck, RIGHT)
    result = duck.run(start="2025-12-28", end="2026-02-06")

    assert [finding.message for finding in result.findings] == []
    assert {window.status for window in result.tables[0].windows} == {"pass"}


def test_a_period_that_jumps_or_sticks_is_found(duck):
    monitor_columns(
        duck,
        {
            name: f"if(\"at\" < '{since}', {right}, {wrong})"
            for name, (right, since, wrong, _) in WRONG.items()
        },
    )
    first = {}
    for finding in duck.run(start="2026-01-18", end="2026-02-06").findings:
        first.setdefault(finding.column, finding)

    assert {name: f.window_start.date() for name, f in first.items()} == {n: w[-1] for n, w in WRONG.items()}
    assert (first["stuck_month"].value, first["stuck_month"].limits) == (1, (2, 2))


@pytest.mark.parametrize("is_expected", [False, True])
def test_a_stuck_period_stays_wrong_until_it_is_called_expected(duck, is_expected):
    monitor_columns(duck, {"week": 'if("at" < \'2026-01-10\', week("at"), 2)'})
    duck.run(start="2026-01-10", end="2026-01-20")
    if is_expected:
        dq_dagster.expect_incidents("t", **duck.options())

    [table] = duck.run(start="2026-01-20", end="2026-01-29").tables
    assert table.windows[-1].status == ("pass" if is_expected else "warn")


@pytest.mark.parametrize(
    ("grain", "start", "end"), [("hour", "2026-01-31", "2026-02-03"), ("week", "2025-12-29", "2026-02-02")]
)
def test_periods_turn_quietly_in_windows_of_other_lengths(duck, grain, start, end):
    monitor_columns(duck, {name: sql for name, sql in RIGHT.items() if name != "billed"}, every="1 hour")
    duck.monitor("t", time_filter="at", time_gradient=grain)

    assert [finding.message for finding in duck.run(start=start, end=end).findings] == []


@pytest.mark.parametrize(("grain", "start"), [("week", "2026-01-26"), ("month", "2026-01-01")])
def test_small_numbers_do_not_pass_for_days_in_a_window_that_has_every_day(duck, grain, start):
    duck.sql(f"""
        create table t as
        select "at", day("at") as day, if("at" < '{start}' or hour("at") = 0, 1 + hour("at") % 5, 5) as meals_per_day
        from generate_series(timestamp '2024-01-01', timestamp '2026-02-05', interval 1 hour) times("at")""")
    duck.monitor("t", time_filter="at", time_gradient=grain)
    duck.configure(vars={"dq:explain": False})
    findings = duck.run(start=start, end="2026-02-01").findings

    assert ("meals_per_day", "avg") in {(finding.column, finding.metric) for finding in findings}
    assert "day" not in {finding.column for finding in findings}
