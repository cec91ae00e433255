"""The tracker alone: results go in, and incidents and news come out."""

from dataclasses import replace
from datetime import datetime, timedelta, timezone

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dq_dagster.alerting.tracking import Tracker
from dq_dagster.model.finding import BeyondBound, ColumnChanged, Finding, Restated, Unusual
from dq_dagster.model.incident import Incident, IncidentTable
from dq_dagster.model.results import Outcome, TableResult, WindowResult
from dq_dagster.model.serializing import from_json, to_json
from dq_dagster.model.series import Series, SeriesLayout
from dq_dagster.model.window import Baseline, Window, WindowRecord
from dq_dagster.wording.numbers import Unit

FIRST = datetime(2026, 12, 1, tzinfo=timezone.utc)
LAYOUT = SeriesLayout((Series(None, "row_count"), Series("amount", "avg")), ())
BASELINE = Baseline(table_id="t", grain="day", definition="all rows")


def span(day):
    return Window(FIRST + timedelta(day - 1), FIRST + timedelta(day))


def finding(day, kind, detail, **fields):
    start, end = span(day)
    fields = {"severity": "warn", "metric": "row_count", **fields}
    return Finding(
        table="t", table_id="t", kind=kind, window_start=start, window_end=end, detail=detail, **fields
    )


def window(day, *findings, rows=100, average=10, status="pass", rechecked=False):
    """A day of December, as a run has judged it."""
    record = WindowRecord(span(day), LAYOUT, np.array([[rows, average]], dtype=float))
    detector = Outcome("warn" if any(each.kind == "anomaly" for each in findings) else status)
    return WindowResult(*span(day), Outcome("pass"), detector, findings, rechecked=rechecked, record=record)


def unusual(day, value, **fields):
    band = {"expected_low": 90, "expected_high": 110, **fields}
    return finding(day, "anomaly", Unusual(unit=Unit.COUNT), value=value, **band)


def short(day, **options):
    return window(day, unusual(day, 50), rows=50, **options)


def dear(day, *others, **options):
    """A day of a change in the average that began on the first."""
    since = FIRST if day >= 3 else None
    odd = unusual(
        day, 1000, column="amount", metric="avg", expected_low=9, expected_high=11, lasting_since=since
    )
    return window(day, odd, *others, average=1000, **options)


def column(day, name, before, after):
    detail = ColumnChanged(change="added" if after else "removed", before=before, after=after)
    return finding(day, "schema_change", detail, column=name, metric=None)


class Table:
    """Keeps incidents between runs as the history does, in JSON."""

    def __init__(self):
        self.incidents = []

    def run(self, *windows, changes=(), **fields):
        """Returns the events. An ending is given by how the incident ended."""
        return self.follow(TableResult("t", "t", windows, tuple(changes), **{"baseline": BASELINE, **fields}))

    def fail(self, day):
        error = Outcome("error", "gone")
        failure = TableResult.failed("t", "t", "gone")
        return self.follow(replace(failure, windows=(WindowResult(*span(day), error, error),)))

    def follow(self, result):
        tracker = Tracker(IncidentTable("t", "t"), self.incidents)
        tracker.follow_measurement(result, FIRST + timedelta(days=100))
        self.incidents = [from_json(Incident, to_json(change.incident)) for change in tracker.changes]
        events = [(event, change.incident) for change in tracker.changes for event, _ in change.events()]
        return [incident.ended_as if event == "resolved" else event for event, incident in events]

    @property
    def last(self):
        return self.incidents[-1]


def test_an_incident_that_moved_on_is_mended_by_the_last_of_its_windows():
    t = Table()
    assert [t.run(short(1)), t.run(short(2)), t.run(window(3))] == [["opened"], [], ["moved_on"]]
    assert t.last.resolution == "new loads are fine; 1 to 2 Dec are still short"

    assert t.run(window(1), short(2)) == []
    assert t.last.resolution == "new loads are fine; 2 Dec is still short"
    assert (t.run(window(2)), t.last.still_wrong) == (["mended"], [])


def test_a_window_that_was_not_judged_ends_nothing():
    t = Table()
    t.run(short(1))
    for status in ("learning", "skipped"):
        assert t.run(window(1, status=status), window(2, status=status)) == []


def test_a_window_that_passes_with_the_same_value_was_not_mended():
    t = Table()
    t.run(short(1))

    assert t.run(window(1, rows=50)) == ["closed"]


def test_an_acknowledged_incident_does_not_move_on():
    t = Table()
    t.run(short(1))
    t.last.held_open = True

    assert [t.run(window(2)), t.run(short(3)), t.run(window(3), window(4))] == [[], ["worsened"], []]
    assert t.run(window(1)) == ["mended"]


def test_a_lasting_change_has_one_reminder_and_hides_no_other_fault():
    t = Table()
    faults = {5: [unusual(5, 50)], 8: [unusual(8, 50)]}
    faults[10] = [unusual(10, 9000, column="amount", metric="avg", variant="at a new level")]
    told = {day: t.run(dear(day, *faults.get(day, ()))) for day in range(1, 20)}

    assert {day: events for day, events in told.items() if events} == {
        1: ["opened"],
        3: ["reminder"],
        **{day: ["worsened"] for day in faults},
    }


def test_one_window_at_the_old_level_does_not_end_a_lasting_change():
    t = Table()
    t.run(*map(dear, range(1, 5)))

    assert [t.run(window(5)), t.run(window(5)), t.run(window(6)), t.run(dear(7))] == [[]] * 4
    assert [t.run(window(day)) for day in (8, 9, 10)] == [[], [], ["moved_on"]]


def test_a_detector_that_gets_used_to_a_fault_ends_nothing():
    t = Table()
    t.run(dear(1), dear(2))

    assert [t.run(window(day, average=1000)) for day in (3, 4, 5, 6)] == [["reminder"], [], [], []]


def test_a_whole_table_is_mended_by_a_later_measurement_unless_the_loss_is_still_in_it():
    t = Table()
    t.run(window(1, unusual(1, 6), rows=6), whole_table=True)

    assert t.run(window(2, rows=7), whole_table=True) == []
    assert t.run(window(3, rows=101), whole_table=True) == ["mended"]


def test_a_restated_window_is_told_once_and_only_a_later_load_moves_on_from_it():
    t = Table()
    emptied = window(1, finding(1, "restated", Restated(unit=Unit.COUNT, before=100), value=0), rows=0)

    assert [t.run(emptied, window(9)) for _ in range(2)] == [["opened"], []]
    assert [t.run(emptied, window(day)) for day in (10, 11)] == [["moved_on"], []]
    assert t.last.resolution == "new loads are fine; 1 Dec is still empty"
    assert t.run(window(1)) == ["mended"]


def test_a_window_whose_rows_came_back_changed_is_no_longer_called_empty():
    t, detail = Table(), Restated(unit=Unit.COUNT, before=100)
    t.run(window(1, finding(1, "restated", detail, value=0), rows=0), window(9))
    t.run(window(1, finding(1, "restated", detail, column="amount", metric="avg", value=12)), window(9))
    t.run(window(10))

    assert t.last.resolution == "new loads are fine; 1 Dec still differs from what was first measured"


def test_a_day_that_could_not_be_measured_recovers_only_if_it_is_measured_and_right():
    unjudged, wrong, right = Table(), Table(), Table()
    for t in (unjudged, wrong, right):
        t.fail(1)

    assert unjudged.run(window(2)) == ["moved_on"]
    assert unjudged.last.resolution == "newer windows can be measured; 1 Dec was never checked"
    assert wrong.run(short(1), window(2)) == ["past", "moved_on"]
    assert right.run(window(1), window(2)) == ["mended"]


def test_a_day_that_was_never_checked_does_not_recover_when_it_turns_out_wrong():
    t = Table()
    t.fail(1)
    t.run(window(2))

    assert t.run(short(1)) == ["opened"]


def test_windows_of_another_definition_mend_nothing():
    t, filtered = Table(), replace(BASELINE, definition="some rows")
    t.run(short(1))

    assert [t.run(window(day), baseline=filtered) for day in (1, 2)] == [[], []]
    assert t.run(window(2), baseline=filtered, last_verdict_end=span(2)[1]) == []
    assert t.run(window(3), baseline=filtered, last_verdict_end=span(2)[1]) == ["closed"]
    assert t.run(short(1)) == ["opened"]


def test_a_problem_that_goes_on_does_not_hide_the_return_of_another():
    def broken(day):
        detail = BeyondBound(unit=Unit.VALUE, side="max")
        return finding(day, "rule", detail, column="amount", metric="avg", value=10, expected_high=0)

    t = Table()
    days = [window(1, broken(1), unusual(1, 50)), window(2, broken(2)), window(3, broken(3), unusual(3, 50))]
    assert list(map(t.run, days)) == [["opened"], [], ["worsened"]]


def test_a_schema_change_holds_up_no_recovery():
    t = Table()
    t.run(short(1))

    assert t.run(short(1), changes=[column(1, "extra", None, "int")]) == ["worsened"]
    assert t.run(window(1)) == ["mended"]


def test_dropping_a_column_that_was_only_added_is_a_change_of_its_own():
    t = Table()
    t.run(window(1), changes=[column(1, "extra", None, "int")])
    t.run(window(2))

    assert t.run(window(3), changes=[column(3, "extra", "int", None)]) == ["opened"]


STEPS = st.tuples(
    st.integers(1, 6), st.lists(st.sampled_from(["right", "short", "learning"]), min_size=0, max_size=3)
)


@settings(max_examples=300)
@given(st.lists(STEPS, max_size=10))
def test_nothing_is_mended_before_each_of_its_windows_was_measured_right(steps):
    t, wrong_days = Table(), set()
    for first, verdicts in steps:
        days = dict(enumerate(verdicts, first))
        make = {"right": window, "short": short, "learning": lambda day: window(day, status="learning")}
        before = {
            incident.key: incident.still_wrong for incident in t.incidents if incident.ended_as != "mended"
        }
        # A run without verdicts stands for one that could not read the table.
        t.run(*(make[verdict](day) for day, verdict in days.items())) if days else t.fail(first)
        wrong_days = {day for day in {*wrong_days, *days} if days.get(day, "short") == "short"} | {
            day for day in wrong_days if days.get(day) == "learning"
        }

        assert sum(incident.ended_as is None for incident in t.incidents) <= 1
        problems = [p for incident in t.incidents for p in (*incident.problems, *incident.ended)]
        anomalies = [problem for problem in problems if problem.finding.kind == "anomaly"]
        assert wrong_days == {day for day in range(1, 9) if any(p.is_wrong_in(span(day)) for p in anomalies)}
        for incident in (incident for incident in t.incidents if incident.ended_as == "mended"):
            assert incident.still_wrong == []
            for start, end in before.get(incident.key, ()):
                assert all(days.get(day, "short") != "short" for day in range(start.day, end.day))
