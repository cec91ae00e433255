"""A table's state, and that every screen shows the same one."""

from datetime import datetime, timedelta, timezone

import pytest

from dq_dagster.model.state import Evidence, WindowVerdict, table_state

MONDAY = datetime(2026, 1, 5, tzinfo=timezone.utc)


def verdicts(words):
    """One day for each status. A `*` marks news, and a `~` a window that has not ended."""
    return [
        WindowVerdict(
            word.strip("*~"),
            start=MONDAY + timedelta(at),
            end=MONDAY + timedelta(at + 1),
            is_complete="~" not in word,
            is_news="*" in word,
        )
        for at, word in enumerate(words.split())
    ]


@pytest.mark.parametrize(
    ("words", "status", "still_wrong"),
    [
        ("learning pass", "pass", 0),
        ("pass skipped", "skipped", 0),
        ("pass skipped~", "pass", 0),
        ("skipped~", "skipped", 0),
        ("pass fail~", "fail", 0),
        ("fail* pass", "fail", 0),
        ("fail warn pass", "pass", 2),
        ("fail warn", "fail", 0),
        ("fail skipped~", "fail", 0),
        ("pass error~", "error", 0),
        ("", "skipped", 0),
    ],
)
def test_the_newest_window_speaks_unless_trouble_is_new_or_goes_on(words, status, still_wrong):
    state = table_state(verdicts(words), [])
    assert (state.status, len(state.still_wrong)) == (status, still_wrong)


def test_an_earlier_failure_of_a_dbt_test_shows_but_stops_no_pipeline():
    state = table_state(verdicts("warn"), [Evidence("fail", "Incident 1 is open.", gates=False)])
    assert (state.status, state.reason) == ("fail", "Incident 1 is open.")
    assert [state.exit_code(fail_on) for fail_on in ("warn", "error", "never")] == [1, 0, 0]
