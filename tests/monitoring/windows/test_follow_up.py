"""Which earlier windows a run looks at besides its own."""

from dq_dagster.model.results import TableResult
from dq_dagster.monitoring.windows import follow_up
from tests.support.records import by_window, daily_schedule, midnight, offsets, record, window

TROUBLE = {"status": "warn", "findings": TableResult.failed("t", "t", "it is wrong").findings}


def test_a_window_is_missed_until_it_has_been_judged_after_its_end():
    stored = [record(5), record(6, status="pass"), record(7, status="skipped", complete=False)]

    assert offsets(follow_up.find_missed(daily_schedule(9), midnight(5), stored)) == [5, 7, 8]


def test_the_bookmark_never_moves_over_a_gap_or_backwards():
    assert follow_up.advance(midnight(5), map(window, [1, 6, 5, 8])) == midnight(7)


def test_recent_trouble_is_measured_again():
    stored = by_window(
        record(10, status="warn", restated_at=midnight(38)),
        record(11, status="warn", restated_at=midnight(20)),
        record(32, **TROUBLE),
        record(33, **TROUBLE),
        record(34, **TROUBLE, rows_after_purge=0),
        record(35, status="pass"),
        record(39, status="skipped", complete=False),
        record(40, **TROUBLE),
    )

    assert offsets(follow_up.find_rechecks(daily_schedule(40), stored, midnight(41), [])) == [10, 33, 39]


def test_the_watch_covers_the_stored_windows_that_are_not_measured_anyway():
    stored = by_window(record(4), record(5), record(6, 0, 0), record(7, 0, 0, status="pass"), record(8))

    assert offsets(follow_up.find_watched(daily_schedule(10), 5, stored, [window(8)])) == [5, 7]
    assert follow_up.find_watched(daily_schedule(10), 0, stored, []) == []
