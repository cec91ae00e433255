"""A finding that a segment or some hours have no rows is its own cause."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta

from dq_dagster.explaining.answers import Answer
from dq_dagster.explaining.queries import select_segment
from dq_dagster.explaining.question import MonitoredRows
from dq_dagster.model.cause import HoursCause, SegmentCause
from dq_dagster.model.finding import Finding, UnusualShare
from dq_dagster.model.share import HOURS
from dq_dagster.model.window import Window
from dq_dagster.monitoring.causes.shares import has_lost_rows

_LONGEST_DAY = timedelta(hours=25)
#: Another segment is wider than a finding's own if it lacks this many times as many rows.
_WIDER = 1.5


def add_evident_cause(rows: MonitoredRows, finding: Finding, found: Answer) -> Answer:
    """The answer with the finding's own gap first, unless the search has found that gap or a wider one."""
    window = found.question.window
    if (
        evident := _find_empty_hours(rows, finding, window) or _find_empty_segment(rows, finding, window)
    ) is None:
        return found
    alike = [cause for cause in found.causes if cause.kind == evident.kind]
    if alike and (alike[0].is_empty if alike[0].kind == "hours" else _says_as_much(alike[0], finding)):
        return found
    others = [cause for cause in found.causes if cause not in alike]
    return replace(found, causes=(evident, *others), spread_evenly_over=())


def _says_as_much(found: SegmentCause, finding: Finding) -> bool:
    """Not if it only names the same rows by another column, as the region of the one store that has stopped."""
    detail = finding.detail
    if found.value != 0 or not isinstance(detail, UnusualShare) or finding.column in found.where:
        return found.value == 0
    return (found.expected or 0) * (100 - detail.usual) > _WIDER * detail.total * detail.usual


def _find_empty_hours(rows: MonitoredRows, finding: Finding, window: Window) -> HoursCause | None:
    detail, midnight = finding.detail, window.start.astimezone(rows.zone)
    if not isinstance(detail, UnusualShare) or finding.metric != HOURS or detail.rows:
        return None
    start, end = (midnight + timedelta(hours=hour) for hour in (detail.codes[0], detail.codes[-1] + 1))
    is_in_one_day = not midnight.hour and window.end - window.start <= _LONGEST_DAY and start < end
    return (
        HoursCause(start=start, end=end, share=1.0, deviation="missing_rows", is_empty=True)
        if is_in_one_day
        else None
    )


def _find_empty_segment(rows: MonitoredRows, finding: Finding, window: Window) -> SegmentCause | None:
    where, columns = _name_empty_segment(finding), {each.name: each for each in (*rows.asked, *rows.unasked)}
    if not where or not where.keys() <= columns.keys():
        return None
    sql = select_segment(rows, window, {columns[name]: value for name, value in where.items()})
    return SegmentCause(where=where, share=1.0, deviation="missing_rows", sql=sql)


def _name_empty_segment(finding: Finding) -> Mapping[str, str | None] | None:
    detail = finding.detail
    if not isinstance(detail, UnusualShare):
        return finding.dimension if (finding.metric, finding.value) == ("row_count", 0) else None
    is_one_value = len(detail.names) == len(detail.codes) == 1
    has_stopped = has_lost_rows(finding, detail) and not detail.rows
    return {str(finding.column): detail.names[0]} if is_one_value and has_stopped else None
