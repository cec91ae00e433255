"""A table's state from its evidence. `test_every_screen` holds the doors to it."""

from datetime import datetime, timedelta, timezone

import pytest

from dq_dagster.model.state import Evidence, WindowVerdict, table_state
from tests.support.report import evening
from tests.support.site import H, day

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
    ("words", "status"),
    [
        ("learning pass", "pass"),
        ("pass skipped", "skipped"),
        ("pass skipped~", "pass"),
        ("skipped~", "skipped"),
        ("pass fail~", "fail"),
        ("fail* pass", "fail"),
        ("fail warn pass", "pass"),
        ("fail warn", "fail"),
        ("fail skipped~", "fail"),
        ("pass error~", "error"),
        ("", "skipped"),
    ],
)
def test_the_newest_window_speaks_unless_trouble_is_new_or_goes_on(words, status):
    assert table_state(verdicts(words), []).status == status


def test_a_day_that_came_back_with_other_values_is_not_called_empty(duck):
    duck.daily("t", [*H, 100, 100, 100])
    duck.monitor("t", time_filter="at", watch_values=True)
    duck.run(as_of=evening(28))
    duck.sql(f"""create table gone as from t where "at"::date = '{day(20)}'""")
    duck.sql(f"""delete from t where "at"::date = '{day(20)}'""")
    duck.run(as_of=evening(29))
    assert duck.run(as_of=evening(30)).tables[0].still_wrong == ("25 Jan is still empty",)

    duck.sql('insert into t select "at", id, amount * 2, country from gone')
    [table] = duck.run(as_of=evening(31)).tables
    assert (table.status, table.still_wrong) == ("warn", ())


def test_an_earlier_failure_of_a_dbt_test_shows_but_stops_no_pipeline():
    failure = Evidence("fail", "1 dbt test failed.", source="dbt_tests", blocks=False)
    state = table_state(verdicts("warn"), [failure])

    assert (state.status, state.reason, state.without_dbt_tests.status) == ("fail", failure.reason, "warn")
    assert [state.exit_code(fail_on) for fail_on in ("warn", "error", "never")] == [1, 0, 0]
