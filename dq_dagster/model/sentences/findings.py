"""A finding's sentence. It is made from the finding's fields alone, so it says nothing that they do not."""

from __future__ import annotations

import math
from datetime import datetime
from typing import TYPE_CHECKING

from dq_dagster.model.sentences.shares import word_share
from dq_dagster.model.series import ORPHANS, parent_in
from dq_dagster.wording import counted, listed, percent
from dq_dagster.wording.numbers import Unit, number, numbers_told_apart, value_and_bound, value_and_range
from dq_dagster.wording.series import segment_label, series_label, state_value
from dq_dagster.wording.windows import short_window_label

if TYPE_CHECKING:
    from dq_dagster.model.column import SchemaChange
    from dq_dagster.model.finding import (
        BeyondBound,
        ChangedTooMuch,
        ColumnChanged,
        Compared,
        DbtStepFailed,
        DbtTestFailed,
        Dead,
        Finding,
        Mismatch,
        NotFinite,
        Restated,
        Unchanged,
        Undated,
        Unusual,
    )
    from dq_dagster.model.story import AlsoMoved

#: In characters. Several long values, such as UUIDs, would bury the finding.
_LONGEST_SEGMENT_LIST = 64
_OCCASIONS = {
    None: "",
    "weekday": " for a {0:%A}",
    "hour": " at {0:%H:%M}",
    "hour_of_week": " on a {0:%A} at {0:%H:%M}",
    "day_of_month": " on day {0.day} of a month",
    "holiday": " for a holiday",
}


def word_finding(finding: Finding) -> str:
    detail = finding.detail
    match detail.type:
        case "failure" | "sentence":
            return detail.text
        case "column_changed":
            return word_column_change(finding.column, detail)
        case "dbt_test_failed":
            return _word_dbt_test(finding, detail)
        case "dbt_step_failed":
            return _word_dbt_step(finding, detail)
        case "withheld":
            text = _word_withheld(finding)
        case "unusual":
            text = _word_unusual(finding, detail)
        case "unusual_share":
            since = _name_window(finding, finding.lasting_since) if finding.lasting_since else None
            text = word_share(finding, detail, since)
        case "dead":
            text = _word_dead(detail)
        case "undated":
            text = _word_undated(finding, detail)
        case "unchanged":
            text = _word_unchanged(detail)
        case "not_finite":
            text = _word_not_finite(finding, detail)
        case "beyond_bound":
            text = _word_beyond_bound(finding, detail)
        case "changed_too_much":
            text = _word_change(finding, detail)
        case "mismatch":
            text = _word_mismatch(finding, detail)
        case "compared":
            text = _word_comparison(finding, detail)
        case "restated":
            text = _word_restated(finding, detail)
    return f"{segment_label(finding.dimension)}: {text}" if finding.dimension else text


def word_also(also: AlsoMoved) -> str:
    """What else moved in a story, such as "also its max and sum; for country = NZ"."""
    clauses = []
    if also.metrics:
        clauses.append(f"its {listed(also.metrics)}" if also.of_column else listed(also.metrics))
    if also.columns:
        clauses.append(f"in {listed(also.columns, 4)}")
    if also.series:
        clauses.append(listed([series_label(*series) for series in also.series]))
    if also.segment_count:
        labels = [segment_label(segment) for segment in also.segments]
        are_named = 0 < len("".join(labels)) <= _LONGEST_SEGMENT_LIST
        clauses.append(f"for {listed(labels) if are_named else counted(also.segment_count, 'segment')}")
    return f"also {'; '.join(clauses)}"


def _state(finding: Finding, value: str, unit: Unit | None) -> str:
    if unit is Unit.PERCENT and str(finding.metric).startswith(ORPHANS):
        return f"{value} of rows are orphans, whose {finding.column} is not in {parent_in(finding.series_definition)}"
    if unit is Unit.TIME and finding.metric in ("min", "max"):
        return f"the {'earliest' if finding.metric == 'min' else 'latest'} {finding.column} is {value}"
    return state_value(finding.column, finding.metric, value, is_custom=unit is None)


def _state_no_value(finding: Finding) -> str:
    return f"{series_label(finding.column, finding.metric)} has no value"


def _word_unusual(finding: Finding, detail: Unusual) -> str:
    shown, usual = value_and_range(
        finding.value, finding.expected_low, finding.expected_high, detail.unit or Unit.VALUE
    )
    found = _state_no_value(finding) if finding.value is None else _state(finding, shown, detail.unit)
    occasion, is_plural = (
        _OCCASIONS[detail.rhythm].format(finding.window_start),
        finding.metric == "row_count",
    )
    if detail.level_since:
        since = _name_window(finding, detail.level_since)
        return f"{found}; {usual} {'have' if is_plural else 'has'} been usual{occasion} since the change of {since}"
    if finding.lasting_since:
        since = _name_window(finding, finding.lasting_since)
        return f"{found}; {usual} {'were' if is_plural else 'was'} usual{occasion} before {since}"
    return f"{found}; {usual} {'are' if is_plural else 'is'} usual{occasion}"


def _word_comparison(finding: Finding, detail: Compared) -> str:
    shown, usual = value_and_range(finding.value, detail.usual, detail.usual, detail.unit or Unit.VALUE)
    found = _state_no_value(finding) if finding.value is None else _state(finding, shown, detail.unit)
    if detail.usual is None:
        return f"{found}; there is no earlier window to compare it with"
    return f"{found}, against a usual {usual} in {counted(detail.windows, 'earlier window')}"


def _name_window(finding: Finding, start: datetime) -> str:
    """The finding's own window, or an earlier one of the same length."""
    assert finding.window_start
    assert finding.window_end
    return short_window_label(start, finding.window_end - finding.window_start, finding.window_start)


def _word_dead(detail: Dead) -> str:
    if detail.age is None:
        return (
            f"the table looks dead: it has had no rows for {counted(detail.empty_windows, 'window')} or more"
        )
    return f"the table looks dead: its newest row is {number(detail.age, Unit.SECONDS)} old"


def _word_undated(finding: Finding, detail: Undated) -> str:
    rows = int(finding.value or 0)
    has, they_are = ("has", "it is") if rows == 1 else ("have", "they are")
    return (
        f"{counted(rows, 'new row')} ({percent(detail.share)}) {has} no {finding.column or 'time'}, "
        f"so {they_are} in no window; {percent(detail.usual_share)} is usual"
    )


def _word_unchanged(detail: Unchanged) -> str:
    longest_pause = counted(detail.usual_periods - 1, detail.period)
    usual = (
        f"changes every {detail.period}"
        if detail.usual_periods == 1
        else f"pauses for {longest_pause} at most"
    )
    return f"the table has not changed for {counted(detail.periods, detail.period)}; it usually {usual}"


def _word_not_finite(finding: Finding, detail: NotFinite) -> str:
    found = state_value(finding.column, "non_finite_count", number(detail.rows))
    return f"{found}, so its {finding.metric} cannot keep to the rule"


def _word_beyond_bound(finding: Finding, detail: BeyondBound) -> str:
    is_floor = detail.side == "min"
    bound = finding.expected_low if is_floor else finding.expected_high
    assert bound is not None
    infinity = -math.inf if is_floor else math.inf
    value = infinity if finding.value is None else finding.value
    shown, exact = value_and_bound(value, bound, detail.unit or Unit.VALUE)
    if detail.unit is Unit.TIME:
        limit = f"{exact} or {'later' if is_floor else 'earlier'}"
    else:
        limit = f"{'at least' if is_floor else 'at most'} {exact}"
    return f"{_state(finding, shown, detail.unit)}; the rule is {limit}"


def _word_change(finding: Finding, detail: ChangedTooMuch) -> str:
    value, earlier = finding.value, detail.earlier
    assert value is not None
    shown, before = numbers_told_apart([value, earlier], detail.unit or Unit.VALUE)
    moved = 100 * abs(value - earlier) / abs(earlier) if earlier else math.inf
    change, allowed = value_and_bound(moved, detail.max_change_percent, Unit.PERCENT)
    direction = ("up" if value > earlier else "down") + (f" {change}" if earlier else "")
    return (
        f"{_state(finding, shown, detail.unit)}, {direction} from {before} "
        f"({counted(detail.periods_ago, detail.period)} earlier); the rule allows a change of {allowed}"
    )


def _word_mismatch(finding: Finding, detail: Mismatch) -> str:
    known = [value for value in (finding.value, detail.value) if value is not None]
    texts = iter(numbers_told_apart(known, detail.unit or Unit.VALUE))
    own, other = (None if value is None else next(texts) for value in (finding.value, detail.value))
    found = _state(finding, own, detail.unit) if own else _state_no_value(finding)
    column, metric, _ = detail.series
    if not detail.has_rows:
        return f"{found}, but {detail.table} has no rows in this window"
    if other and metric == "row_count":
        there = f"{detail.table} has {state_value(column, metric, other)}"
    else:
        there = (
            f"{series_label(column, metric)} in {detail.table} {f'is {other}' if other else 'has no value'}"
        )
    _, allowed = value_and_bound(0, detail.within_percent, Unit.PERCENT)
    rule = f"allows a difference of {allowed}" if detail.within_percent else "is that they are equal"
    return f"{found}, but {there}; the rule {rule}"


def _word_restated(finding: Finding, detail: Restated) -> str:
    known = [value for value in (detail.before, finding.value) if value is not None]
    texts = iter(numbers_told_apart(known, detail.unit or Unit.VALUE))
    before, after = (None if value is None else next(texts) for value in (detail.before, finding.value))
    assert finding.window_start
    window = _name_window(finding, finding.window_start)
    if finding.metric == "row_count" and before and after:
        return f"{window} had {_state(finding, before, detail.unit)}, and has {after}"
    was, now = f"was {before}" if before else "had no value", f"is {after}" if after else "has no value"
    return f"{series_label(finding.column, finding.metric)} for {window} {was}, and {now} now"


def _word_withheld(finding: Finding) -> str:
    if finding.kind == "error":
        return "the reason is left out, as it may hold a private value"
    what = {"rule": "broke a rule", "restated": "was restated", "stale_source": "failed dbt's check"}.get(
        finding.kind, "was unusual"
    )
    label = series_label(finding.column, finding.metric)
    return f"{label} {what}; the values are left out, as they may be private"


def word_column_change(column: str | None, detail: ColumnChanged | SchemaChange) -> str:
    if detail.change in ("added", "removed"):
        return f"column {column} was {detail.change} ({detail.after or detail.before})"
    return f"column {column} changed from {detail.before} to {detail.after}"


def _word_dbt_step(finding: Finding, detail: DbtStepFailed) -> str:
    if finding.kind == "build":
        return f"dbt failed to build {'some of its batches' if detail.status == 'partial' else 'it'}; see dbt's log"
    if detail.status == "error":
        return "dbt could not check how fresh the source is; see dbt's log"
    age = f": its newest row was {number(finding.value, Unit.SECONDS)} old" if finding.value else ""
    return f"dbt found the source stale{age}"


def _word_dbt_test(finding: Finding, detail: DbtTestFailed) -> str:
    what = {"fail": "failed", "warn": "warned", "error": "could not be run; see dbt's log"}[detail.status]
    rows = f" on {counted(int(finding.value), 'row')}" if finding.value else ""
    return f"dbt test {finding.metric} {what}{rows}"
