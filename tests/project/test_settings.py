"""A wrong setting fails its own table, and says where it is and how to mend it."""

from datetime import timedelta

import pytest

from dq_dagster import SettingsError
from dq_dagster.project.config.settings import ProjectSettings, TableSettings
from dq_dagster.project.config.tables import settings_of
from tests.support.site import H, day


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"time_fliter": "at"}, "unknown key 'dq_time_fliter'. Did you mean 'dq_time_filter'?"),
        ({"time_filter": "amuont"}, "time_filter: unknown column 'amuont'. Did you mean 'amount'?"),
        ({"time_filter": "country"}, "not a date or a timestamp"),
        ({"time_filter": 'cast("at" as date)', "time_gradient": "hour"}, "has no hours"),
        ({"columns": ["amont"]}, "columns: unknown column 'amont'. Did you mean 'amount'?"),
        ({"dimensions": "county"}, "Did you mean 'country'?"),
        ({"metrics": {"table": ["rowcount"]}}, "unknown metric 'rowcount'. Did you mean 'row_count'?"),
        ({"metrics": {"tabel": []}}, "meta.dq_metrics: unknown key 'tabel'. Did you mean 'table'?"),
        ({"metrics": {"table": ["avg"]}}, "avg is a column metric"),
        ({"metrics": {"column": {"country": ["avg"]}}}, "avg needs a numeric column, but country is VARCHAR"),
        ({"metrics": {"column": {"country": ["match_regex"]}}}, "match_regex needs a pattern"),
        ({"metrics": {"table": [{"revenue": None, "sql": "sum(amount)"}]}}, "indent the parameters"),
        ({"metrics": {"table": [{"revenue": {"sql": "sum(amont)"}}]}}, "amont"),
        ({"metrics_groups": ["table_metric"]}, "Did you mean 'table_metrics'?"),
        ({"anomaly_detector": {"name": "zscore"}}, "unknown detector 'zscore'. Did you mean 'z_score'?"),
        ({"anomaly_detector": {"treshold": 3}}, "Did you mean 'threshold'?"),
        ({"anomaly_detector": {"threshold": -1}}, "threshold: should be greater than 0, not -1."),
        ({"time_gradient": "daily"}, "meta.dq_time_gradient: unknown value 'daily'."),
        ({"time_zone": "Europe/Londn"}, "Did you mean 'Europe/London'?"),
        ({"time_filter": None, "time_series_mode": "timestamp_column"}, "needs a time_filter"),
        ({"time_window_periods": 1, "excluded_recent_periods": 2}, "leaves no window"),
        ({"rules": [{"metric": "row_count"}]}, "meta.dq_rules[0]: a rule needs"),
        ({"rules": [{"metric": "row_count", "min": 2, "max": 1}]}, "min (2) is above max (1)"),
        ({"rules": [{"metric": "row_cont", "min": 1}]}, "Did you mean 'row_count'?"),
        ({"rules": [{"column": "id", "anomaly": {"directon": "up"}}]}, "Did you mean 'direction'?"),
        ({"max_delay": "soon"}, "not a duration"),
        ({"holidays": ["XX"]}, "unknown country or region code 'XX'"),
        ({"monitored": "sometimes"}, "meta.dq_monitored"),
    ],
)
def test_a_wrong_setting_fails_that_table_alone(duck, settings, complaint):
    for name in ("bad", "good"):
        duck.daily(name, H)
    duck.monitor("bad", **{"time_filter": "at", **settings})
    duck.monitor("good", time_filter="at")
    result = duck.run(start=day(27), end=day(28))
    bad, good = result.tables

    assert (bad.status, good.status, result.exit_code()) == ("error", "pass", 2)
    assert bad.reason.startswith("bad: ")
    assert complaint in bad.reason
    assert {item.table for item in duck.metrics()} == {"good"}


def test_a_misspelt_switch_is_not_taken_for_an_unmonitored_table(duck):
    duck.monitor("t", node={"config": {"meta": {"dq_monitord": True}}})
    duck.monitor("other", node={"config": {"meta": {"dq_score": 3}}})
    [table] = duck.run().tables

    assert "Did you mean 'dq_monitored'?" in table.reason


def test_two_spellings_must_agree(duck):
    duck.daily("t", [5])
    config = {"meta": {"dq_monitored": True, "dq_time_gradient": "day"}, "re_data_monitored": True}
    duck.monitor("t", node={"config": config})
    assert duck.run().tables[0].status == "learning"

    config["re_data_time_gradient"] = "week"
    assert (
        "meta.dq_time_gradient is 'day', but config.re_data_time_gradient is 'week'"
        in duck.run().tables[0].reason
    )


def test_vars_are_defaults_that_a_table_or_the_command_line_overrides(duck):
    for name in ("a", "b", "c"):
        duck.daily(name, [5])
    duck.configure(vars={"re_data:time_filter": "at", "shop": {"dq:time_gradient": "week"}})
    duck.monitor("a")
    duck.monitor("b", time_gradient="day")
    duck.monitor("c", time_filter=None)

    def starts(**options):
        return [
            str(table.windows[0].start.date()) for table in duck.run(as_of="2026-02-04", **options).tables
        ]

    assert starts() == ["2026-01-26", "2026-02-03", "2026-02-02"]
    assert starts(vars="{re_data:time_gradient: month}") == ["2026-01-01", "2026-02-03", "2026-02-01"]


def test_vars_may_hold_jinja(duck, monkeypatch):
    monkeypatch.setenv("DAYS_BACK", "3")
    duck.daily("t", [5])
    duck.monitor("t", time_filter="at")
    start = "run_started_at - modules.datetime.timedelta(var('back') | int)"
    duck.configure(
        vars={
            "back": "{{ env_var('DAYS_BACK') }}",
            "re_data:time_window_start": "{{ (" + start + ').strftime("%Y-%m-%d 00:00:00") }}',
            "re_data:time_window_end": '{{ run_started_at.strftime("%Y-%m-%d 00:00:00") }}',
            "re_data:anomaly_detection_look_back_days": "{{ 30 if target.name == 'dev' else 'never' }}",
            "re_data:max_columns_in_query": 10,
        }
    )
    [window] = duck.run(as_of="2026-01-07T10:00").tables[0].windows

    assert (str(window.start.date()), str(window.end.date())) == ("2026-01-04", "2026-01-07")


@pytest.mark.parametrize(
    ("variables", "complaint"),
    [
        ({"dq:time_gradiant": "day"}, "Did you mean 'dq:time_gradient'?"),
        ({"dq:monitored": True}, "cannot be a var"),
        ({"dq:time_window_start": "2026-01-01"}, "go together"),
        ({"dq:select": ["tt"]}, "unknown table 'tt'"),
        ({"dq:where": "{{ env_var('NOT_SET_ANYWHERE') }}"}, "NOT_SET_ANYWHERE is not set"),
        ({"dq:metrics_groups": {"g": {"column": {"number": []}}}}, "Did you mean 'numeric'?"),
        ({"dq:where": "a", "re_data:where": "b"}, "Keep one of them"),
    ],
)
def test_a_wrong_var_stops_the_run(duck, variables, complaint):
    duck.configure(vars=variables)
    duck.monitor("t")

    with pytest.raises(SettingsError) as raised:
        duck.run()
    assert complaint in str(raised.value)


@pytest.mark.parametrize(
    ("written", "minutes"),
    [("90 minutes", 90), ("1 hour", 60), ("2h", 120), (6, 360), ("1.5 days", 2160), ("60 S", 1), (0, 0)],
)
def test_durations(written, minutes):
    assert TableSettings(max_delay=written).max_delay == timedelta(minutes=minutes)


@pytest.mark.parametrize(("written", "seconds"), [("500ms", 0.5), ("250 milliseconds", 0.25), ("5m", 300)])
def test_a_short_time_limit(written, seconds):
    assert ProjectSettings(query_timeout=written).query_timeout == timedelta(seconds=seconds)


@pytest.mark.parametrize("written", ["1 month", "3 ds", "5 us", "1h30m", "-1 hour", "9" * 20])
def test_what_is_no_duration_is_refused(written):
    with pytest.raises(ValueError, match="is not a duration"):
        TableSettings(max_delay=written)


def test_a_project_with_nothing_monitored_does_not_pass(duck):
    duck.monitor("t", monitored=False)

    with pytest.raises(SettingsError, match="No table is monitored"):
        duck.run()


def test_a_table_that_is_only_compared_may_have_the_teams_own_labels():
    def read(**meta):
        return settings_of({"config": {"meta": meta}}, {})

    assert read(dq_owner_team="growth", dq_time_filter="at").time_filter == "at"
    with pytest.raises(SettingsError, match="Did you mean 'dq_time_filter'"):
        read(dq_time_fliter="at")
