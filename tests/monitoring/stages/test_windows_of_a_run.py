"""Which windows a run measures and judges, and what it stores of them."""

import pytest

from dq_dagster import MonitorResult, SettingsError
from tests.support.site import H, day
from tests.support.windows import dates, stored

Z_SCORE = {"name": "z_score"}


def test_a_range_takes_the_windows_that_start_in_it_and_skips_the_future(duck):
    duck.daily("t", [5])
    duck.monitor("t", time_filter="at")
    [table] = duck.run(start="2026-01-04T12:00", end="2026-01-07T00:00:01", as_of="2026-01-06T12:00").tables

    assert dates(table) == ["2026-01-05", "2026-01-06", "2026-01-07"]
    assert [window.status for window in table.windows] == ["learning", "skipped", "skipped"]
    assert stored(duck) == [5, 0]


def test_the_first_run_already_judges_and_stores_its_look_back(site):
    site.daily("t", [*H, 41])
    site.monitor("t", time_filter="at")
    table = site.run_day(28)

    assert (dates(table), table.status) == ([str(day(28))], "warn")
    assert stored(site) == [*H, 41]


def test_a_branch_deployment_has_its_own_history_and_no_look_back(duck, monkeypatch, tmp_path):
    duck.daily("t", [*H, 41])
    duck.monitor("t", time_filter="at")
    store = f"sqlite:///{tmp_path / 'shared.db'}"
    with monkeypatch.context() as branch:
        branch.setenv("DAGSTER_CLOUD_IS_BRANCH_DEPLOYMENT", "1")
        branch.setenv("DAGSTER_CLOUD_DEPLOYMENT_NAME", "pr-7")
        assert duck.run_day(28, store=store).status == "learning"
        assert stored(duck, store=store) == [41]

    assert stored(duck, store=store) == []


def test_late_rows_replace_the_stored_value_and_resolve_the_finding(site):
    site.daily("t", [*H, 40])
    site.monitor("t", time_filter="at", anomaly_detector=Z_SCORE, columns=[])
    assert site.run(as_of=day(29)).tables[0].status == "warn"

    site.sql(f"""insert into t select * from t where "at"::date = '{day(28)}' and id < 30""")
    site.sql(f"""insert into t select * from t where "at"::date = '{day(28)}' and id < 15""")
    site.daily("t", [100, 100], first=29)
    [table] = site.run(as_of=day(31)).tables

    assert [(str(w.start.date()), w.status, w.rechecked) for w in table.windows] == [
        (str(day(28)), "pass", True),
        (str(day(29)), "pass", False),
        (str(day(30)), "pass", False),
    ]
    assert stored(site, start=day(28)) == [100, 100, 100]
    assert dates(site.run(as_of=day(31)).tables[0]) == [str(day(30))]


def test_gradients_keep_separate_histories(duck):
    duck.daily("t", H)
    for gradient in ("hour", "month"):
        duck.monitor("t", time_filter="at", time_gradient=gradient, anomaly_detector=Z_SCORE)
        duck.run(start="2026-02-01", end="2026-02-01T01:00")

    assert stored(duck, start="2026-02-01") == [0, 100]


def test_an_open_window_meets_ceilings_only_and_is_judged_once_it_has_ended(duck):
    duck.daily("t", [*H, 30])
    rules = [{"metric": "row_count", "min": 50, "severity": "warn"}, {"metric": "freshness", "max": 7200}]
    duck.monitor("t", time_filter="at", excluded_recent_periods=0, rules=rules)

    assert duck.run(as_of=f"{day(28)}T13:00").tables[0].status == "skipped"
    [late] = duck.run(as_of=f"{day(28)}T15:00").findings
    assert late.message == "the newest row is 3 hours old; the rule is at most 2 hours"

    [table] = duck.run(as_of=f"{day(29)}T01:00").tables
    assert {f.kind for f in table.windows[0].findings if f.metric == "row_count"} == {"rule", "anomaly"}


def test_the_window_vars_give_one_window_compared_with_its_own_length(site):
    site.daily("t", [*H, 500, 500])
    site.monitor("t", time_filter="at", anomaly_detector=Z_SCORE, columns=[])

    def two_days_from(offset):
        window = {
            "dq:time_window_start": f"{day(offset)} 06:00",
            "dq:time_window_end": f"{day(offset + 2)} 06:00",
        }
        return site.run(vars=window).tables[0]

    site.run_day(27)
    assert [two_days_from(offset).status for offset in range(19, 27)] == ["learning"] * 7 + ["pass"]
    [finding] = two_days_from(28).findings
    assert (finding.value, finding.window_end.isoformat()) == (1000, f"{day(30)}T06:00:00+00:00")


@pytest.mark.parametrize("detector", ["auto", "z_score", "modified_z_score", "boxplot"])
def test_an_empty_window_gets_one_finding(duck, detector):
    duck.daily("t", [*H, 0, 0])
    duck.monitor("t", time_filter="at", anomaly_detector={"name": detector}, dimensions=["country"])
    table = duck.run_day(28, days=2)

    assert [[(f.kind, f.value) for f in window.findings] for window in table.windows] == [
        [("missing_window", 0)]
    ] * 2


def test_a_table_that_is_loaded_after_its_first_run_gets_its_past_measured(duck):
    duck.daily("t", [0])
    duck.monitor("t", time_filter="at")
    assert duck.run_day(27).status == "learning"

    duck.daily("t", [*H, 100])
    assert duck.run_day(28).status == "pass"


def test_a_table_that_was_emptied_is_missing_its_rows(site):
    site.daily("t", H)
    site.monitor("t", time_filter="at")
    site.run(as_of=day(28))
    site.sql("delete from t")

    for offset in (29, 30):
        [table] = site.run(as_of=day(offset)).tables
        assert [finding.kind for finding in table.windows[-1].findings] == ["missing_window"]


def test_rows_that_have_aged_out_do_not_erase_their_window(duck):
    duck.daily("t", [150, 100])
    duck.monitor("t", time_filter="at", rules=[{"metric": "row_count", "max": 120}])
    assert duck.run(as_of=day(1)).tables[0].status == "fail"
    duck.sql(f"""delete from t where "at" < '{day(1)}'""")

    assert dates(duck.run(as_of=day(2)).tables[0]) == [str(day(1))]
    assert stored(duck) == [150, 100]


def test_a_gap_in_the_look_back_is_filled_when_its_rows_arrive(duck):
    duck.daily("t", [*H[:24], 0, 0, 0, 100])
    duck.monitor("t", time_filter="at")
    duck.run_day(27)
    duck.daily("t", [97, 98, 99, 0, 100], first=24)
    duck.run_day(28)

    assert stored(duck, start=day(24)) == [97, 98, 99, 100, 100]


def test_a_table_that_died_before_it_was_monitored_is_reported(duck):
    duck.daily("t", H)
    duck.monitor("t", time_filter="at")

    assert [finding.kind for finding in duck.run_day(60).findings] == ["missing_window"]


def test_an_unknown_severity_for_the_exit_code_is_refused():
    with pytest.raises(SettingsError, match=r"warning.*warn"):
        MonitorResult(()).exit_code("warning")
