"""Outages, dead tables and empty filters each say what they are, and none is `learning`."""

import pytest

from tests.support.measured import Measured
from tests.support.site import H, day


@pytest.mark.parametrize("settings", [{}, {"blocking": True}, {"anomaly_detector": "modified_z_score"}])
def test_every_window_of_an_outage_is_reported_however_long_it_lasts(settings):
    table = Measured(H + [0] * 250, settings)
    results = [*table.judge(28, 276), *table.judge_one_by_one(276)]

    assert [[finding.kind for finding in result.findings] for result in results] == [["missing_window"]] * 250
    assert {result.findings[0].lasting_since for result in results[2:]} == {table.windows[28].start}
    assert results[-1].findings[0].message.startswith("the table looks dead: it has had no rows for")


def test_an_outage_is_news_for_three_weeks_and_fails_to_its_end_even_at_weekends():
    results = Measured([100, 103, 98, 101, 97, 0, 0] * 4 + [0] * 40).judge(28)
    news = [at for at, result in enumerate(results) if any(not f.is_repeat for f in result.findings)]

    # The silence began with the weekend before.
    assert (news[0], news[-1]) == (0, 18)
    assert {result.status for result in results[21:]} == {"warn"}


def test_a_table_with_seasons_is_not_faulty_in_a_long_one_and_does_not_pass_for_ever():
    results = Measured((H[:14] + [0] * 10) * 3 + H + [0] * 180).judge(100)

    assert not any(result.findings for result in results[:174])
    assert [results[at].status for at in (20, 100, 179)] == ["pass", "skipped", "warn"]


def test_a_backfill_reports_all_15_days_of_a_hole(duck):
    duck.daily("t", [*H, *[0] * 15, *H[:5]])
    duck.monitor("t", time_filter="at")

    assert [window.status for window in duck.run_day(26, days=22).windows] == (
        ["pass"] * 2 + ["warn"] * 15 + ["pass"] * 5
    )


@pytest.mark.parametrize("settings", [{}, {"time_gradient": "hour"}, {"anomaly_detector": "z_score"}])
def test_a_table_whose_last_row_is_years_old_is_dead(duck, settings):
    duck.daily("t", H)
    duck.monitor("t", time_filter="at", **settings)
    [table] = duck.run(as_of=f"{day(1027)}T12:00").tables

    assert table.status == "warn"
    assert table.findings[-1].message in (
        "the table looks dead: its newest row is 1,000 days old",
        "the table looks dead: its newest row is 999.5 days old",
    )


@pytest.mark.parametrize("time_filter", ["at", None])
def test_a_filter_that_matches_no_row_says_so(duck, time_filter):
    duck.daily("t", H)
    duck.monitor("t", time_filter=time_filter, where="country = 'us'")
    [table] = duck.run(as_of=f"{day(28)}T12:00").tables

    assert (table.status, table.reason) == (
        "skipped",
        "No row matches the table's filter (dq_where), so there is nothing to judge.",
    )


def test_a_table_that_stays_empty_is_new_for_a_week_only(duck):
    duck.daily("t", [0])
    duck.monitor("t", time_filter="at")

    assert [window.status for window in duck.run_day(0, days=9).windows] == ["learning"] * 7 + ["skipped"] * 2


def test_a_look_back_that_is_too_short_is_not_youth():
    [result] = Measured(H, look_back_days=3).judge(27)

    assert result.status == "skipped"
    assert "Raise anomaly_detection_look_back_days" in result.reason


def test_a_closed_season_that_was_expected_is_quiet_but_does_not_pass():
    table = Measured(H + [0] * 200 + H)
    table.expect(28, 32, kind="missing_window", is_new_level=True)
    results = table.judge(32)

    assert {result.status for result in results[:196]} == {"skipped"}
    assert not any(result.findings for result in results)


def test_one_expected_empty_day_does_not_excuse_an_outage_after_it():
    table = Measured(H + [0] * 5)
    table.expect(28, 29, kind="missing_window", is_new_level=True)

    assert table.found() == [29, 30, 31, 32]


def test_empty_days_that_were_expected_do_not_teach_that_the_table_may_be_empty():
    closed = [30, 35, 41, 46, 52, 57]
    table = Measured([0 if at in closed else 100 for at in range(58)])
    assert 57 not in table.found()

    for at in closed[:-1]:
        table.expect(at, at + 1, kind="missing_window", is_new_level=False)
    assert table.found() == [57]
