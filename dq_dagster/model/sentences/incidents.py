"""Why an incident ended, and which of its windows are still wrong, in words."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from dq_dagster.wording import listed

if TYPE_CHECKING:
    from dq_dagster.model.ending import Ending
    from dq_dagster.model.incident import Incident, Problem
    from dq_dagster.model.notice import Notice
    from dq_dagster.model.window import Window

_REASONS = {
    "measured_right": "it passed when measured again",
    "measurable": "it could be measured again",
    "tests_pass": "no dbt test fails any more",
    "built": "dbt has built it",
    "fresh": "dbt finds the source fresh again",
    "columns_restored": "the columns are as they were before",
    "settled": "it lasted, and the earlier version took it as the usual level",
    "expected": "{by} marked it expected",
    "resolved": "{by} marked it resolved",
    "joined": "{by} reopened it, and it goes on in the table's open incident",
    "redefined": "the table's windows are now defined differently",
    "reassessed": "the values are the same, but they no longer count as unusual",
    "left_project": "the table has left the dbt project",
    "unmonitored": "the table is no longer monitored",
    "test_removed": "the dbt test that failed has left the project",
    "series_removed": "what was unusual is no longer measured",
}
_LASTING = "This change has lasted. Is it expected? It stays open until it is mended or someone says so."
_MOST_CLAUSES = 4


def word_ending(ended: Incident | Notice, problems: Sequence[Problem]) -> str | None:
    """Why an incident ended, such as "new loads are fine; 1 Dec is still short". None if it is open."""
    if ended.ending is None:
        return None
    if ended.ending != "moved_on":
        reason = _REASONS[ended.ending].format(by=ended.ended_by)
        return f"{reason}: {ended.note}" if ended.note else reason
    if all(problem.is_schema_change for problem in problems):
        return "the table has been measured with its new columns"
    only_failures = all(problem.finding.kind == "error" for problem in problems)
    opening = "newer windows can be measured" if only_failures else "new loads are fine"
    return "; ".join([opening, *word_still_wrong(problems, ZoneInfo(ended.subject.time_zone))])


def word_remarks(ending: Ending | None, problems: Sequence[Problem], zone: ZoneInfo) -> list[str]:
    """What a reader must know besides the findings and the reason for the ending."""
    is_lasting = any(problem.is_lasting and problem.ending == ending for problem in problems)
    if ending is None:
        left_behind = word_still_wrong([problem for problem in problems if problem.ending], zone)
        opening = "New loads are fine;" if all(problem.ending for problem in problems) else "Besides,"
        held = [f"{opening} {'; '.join(left_behind)}."] if left_behind else []
        return [*held, _LASTING] if is_lasting else held
    if ending == "expected":
        lessons = (_word_lesson(problem) for problem in problems if problem.ending == "expected")
        left_behind = word_still_wrong(problems, zone)
        besides = [f"Besides, {'; '.join(left_behind)}."] if left_behind else []
        return [*dict.fromkeys(filter(None, lessons)), *besides]
    if ending == "resolved" and is_lasting:
        return ["The change itself goes on, and will be reported again unless someone marks it expected."]
    return []


def _word_lesson(problem: Problem) -> str | None:
    """What follows from calling a problem expected."""
    if problem.finding.kind in ("restated", "schema_change"):
        return None
    if problem.finding.kind not in ("anomaly", "missing_window"):
        return "It will be reported again if it happens again."
    if not problem.is_new_level:
        return "It counts as a one-off, so what is usual stays as it was."
    if problem.windows == 1:
        return "If it goes on, the new level becomes the usual one."
    return "The new level is the usual one from its first window on, so a fall back will be reported."


def word_still_wrong(problems: Sequence[Problem], zone: ZoneInfo) -> list[str]:
    """Clauses such as "1 Dec is still short". Problems that have the same windows or the same fault share one."""
    by_windows: dict[tuple[Window, ...], Problem] = {}
    for problem in problems:
        if problem.wrong and problem.ending != "expected":
            by_windows.setdefault(tuple(problem.wrong), problem)
    by_fault: dict[str, list[Problem]] = {}
    for problem in by_windows.values():
        by_fault.setdefault(_word_fault(problem, is_one=False), []).append(problem)
    shown = []
    for alike in by_fault.values():
        dates = word_stretches(sorted({stretch for problem in alike for stretch in problem.wrong}), zone)
        shown.append(f"{dates} {_word_fault(alike[0], _is_one_date(dates))}")
    return shown if len(shown) <= _MOST_CLAUSES else [*shown[:_MOST_CLAUSES], "further windows are wrong too"]


def word_stretches(stretches: Sequence[Window], zone: ZoneInfo) -> str:
    """Spans of time in words, such as "1 Dec", "15 to 30 Nov and 2 Dec", or "1 Dec 03:00 to 07:00"."""
    return listed(
        [_word_stretch(start.astimezone(zone), end.astimezone(zone)) for start, end in stretches], 5
    )


def _word_stretch(start: datetime, end: datetime) -> str:
    if not (_begins_a_day(start) and _begins_a_day(end)):
        until = f"{end:%H:%M}" if end.date() == start.date() else f"{_day(end)} {end:%H:%M}"
        return f"{_day(start)} {start:%H:%M} to {until}"
    last = end - timedelta(days=1)
    if last.date() == start.date():
        return _day(start)
    if last.year != start.year:
        return f"{_day(start)} {start.year} to {_day(last)} {last.year}"
    return f"{start.day if last.month == start.month else _day(start)} to {_day(last)}"


def _begins_a_day(moment: datetime) -> bool:
    # Where the clocks go forward at midnight, a day begins at 01:00.
    return datetime.fromtimestamp(moment.timestamp() - 1, moment.tzinfo).date() != moment.date()


def _day(moment: datetime) -> str:
    return f"{moment.day} {moment:%b}"


def _is_one_date(dates: str) -> bool:
    return " and " not in dates and (" to " not in dates or ":" in dates)


def _word_fault(problem: Problem, is_one: bool) -> str:
    findings, be = problem.findings, "is" if is_one else "are"
    kind = problem.finding.kind
    if kind == "error":
        return f"{'was' if is_one else 'were'} never checked"
    is_volume = all(finding.metric == "row_count" and not finding.dimension for finding in findings)
    if is_volume and not problem.is_recounted:
        if all(finding.value == 0 for finding in findings):
            return f"{be} still empty"
        if all(f.value is not None and f.expected_low and f.value < f.expected_low for f in findings):
            return f"{be} still short"
    if kind == "restated":
        return f"still {'differs' if is_one else 'differ'} from what was first measured"
    return f"{be} still {'wrong' if kind == 'rule' else 'unusual'}"
