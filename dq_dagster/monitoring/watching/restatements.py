"""Comparing a window that is measured again with what was stored for it."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from dq_dagster.model.finding import Finding, Restated, Undated
from dq_dagster.model.level import Expectation
from dq_dagster.model.profile import Profile
from dq_dagster.model.window import WindowRecord
from dq_dagster.monitoring.scan.measuring import values_of_no_rows, without_infinities
from dq_dagster.monitoring.watching.changes import SeriesChange, differ, find_changes, reshape_like
from dq_dagster.monitoring.watching.habits import Habits, is_slight


@dataclass(frozen=True)
class Revision:
    """What measuring a window again has shown."""

    #: The window as it is to be judged and stored.
    record: WindowRecord
    #: How it differs from its earlier self, if by more than is ordinary. Each column has one entry at most.
    restated: Sequence[SeriesChange] = ()
    #: The changes since its last measurement from which the table's habits are learnt.
    drifts: Sequence[SeriesChange] = ()
    #: The restatement has happened, or has gone further, since the window was last measured.
    is_new: bool = False
    #: It was restated, and is as it was again.
    is_restored: bool = False
    #: It has lost most of its rows, as the table's windows do at that age. What was stored is to be kept.
    is_purge: bool = False


def revise(stored: WindowRecord, fresh: WindowRecord, habits: Habits, clock: datetime) -> Revision:
    """Compare a window with what was stored for it.

    `fresh` may be the stored record itself, for a window that is judged again without being measured.
    """
    plan, last = habits.plan, reshape_like(fresh, stored, stored.values)
    first = last if stored.earlier_values is None else reshape_like(fresh, stored, stored.earlier_values)
    now = values_of_no_rows(plan) if fresh.rows_after_purge == 0 else without_infinities(fresh.values[0])
    record = replace(
        fresh,
        earlier_values=without_infinities(first),
        earlier_profile=_find_earlier_profile(stored, fresh),
        restated_at=None,
        is_accepted=stored.is_accepted,
        expected_by=stored.expected_by,
    )
    changes = find_changes(plan, last[0], now) if stored.rows_after_purge != 0 or now[0] else []
    unusual = [change for change in changes if not habits.is_ordinary(change, stored)]
    is_repaired = bool(now[0]) and any(is_mending(finding, fresh) for finding in stored.findings)
    if stored.restated_at:
        # What was restated must come back in full. No habit that has formed since excuses it.
        flagged = {(f.column, f.metric) for f in stored.findings if f.kind == "restated"}
        restated = [
            change
            for change in find_changes(plan, first[0], now)
            if not is_slight(change, stored)
            if change.series[:2] in flagged or not flagged or not habits.is_ordinary(change, stored)
        ]
        if not restated:
            return Revision(record, is_restored=True)
        is_new = bool(unusual) and not is_repaired
        record = replace(
            record, restated_at=clock if is_new else stored.restated_at, is_settled=stored.is_settled
        )
        return Revision(record, _leading(restated), is_new=is_new)

    if not last[0, 0] or is_repaired:
        return _revise_repaired(stored, record, changes, habits)
    if unusual:
        record = replace(
            record, earlier_values=last, restated_at=clock, is_settled=stored.is_settled, is_accepted=False
        )
        return Revision(record, _leading(unusual), changes, is_new=True)
    if changes and changes[0].is_loss_of_most_rows:
        return Revision(fresh, drifts=changes[:1], is_purge=True)
    is_as_at_first = not differ(first, fresh.values).any() and not stored.is_accepted
    return Revision(replace(record, earlier_values=None) if is_as_at_first else record, drifts=changes)


def _find_earlier_profile(stored: WindowRecord, fresh: WindowRecord) -> Profile | None:
    first = stored.earlier_profile or stored.profile
    if not (first and first.rows and stored.complete and fresh.profile):
        return None
    return None if first.counts_the_same_as(fresh.profile) else first


def is_mending(finding: Finding, fresh: WindowRecord) -> bool:
    """Whether the value of an earlier finding has since come clearly nearer to what it should be."""
    value = value_in(fresh, finding)
    if math.isnan(value):
        return False
    if isinstance(finding.detail, Restated):
        low = high = finding.detail.before
    elif isinstance(finding.detail, Undated):
        low = high = 0
    else:
        low, high = finding.expected_low, finding.expected_high

    def distance(number: float) -> float:
        return max(0 if low is None else low - number, 0 if high is None else number - high, 0)

    return finding.value is None or distance(value) < 0.75 * distance(finding.value)


def value_in(record: WindowRecord, finding: Finding, *, at_first: bool = False) -> float:
    """The value of a finding's series and segment in a window, now or when it was first measured. NaN for none."""
    if share := finding.share:
        return share.percent_in(
            record.earlier_profile if at_first and record.earlier_profile else record.profile
        )
    values = record.earlier_values if at_first and record.earlier_values is not None else record.values
    names: list[tuple[str | None, str | None]] = [series[:2] for series in record.layout.series]
    segments = (None, *record.segments)
    segment = tuple(finding.dimension.values()) if finding.dimension else None
    if (finding.column, finding.metric) not in names or segment not in segments:
        return math.nan
    return float(values[segments.index(segment), names.index((finding.column, finding.metric))])


def apply_expectations(
    stored: WindowRecord, expectations: Collection[Expectation], clock: datetime
) -> WindowRecord:
    """Accept a restatement that a person has just called expected, or take that back.

    Each expectation accepts once, so that a later restatement of the same window is found again.
    """
    keys = {
        each.key for each in expectations if each.covers_series("restated", None, None, stored.window.start)
    }
    applied, stored = set(stored.expected_by), replace(stored, expected_by=tuple(sorted(keys)))
    if stored.restated_at and keys - applied:
        return replace(stored, restated_at=None, is_accepted=True)
    if stored.is_accepted and applied - keys:
        return replace(stored, restated_at=clock, is_accepted=False)
    return stored


def _revise_repaired(
    stored: WindowRecord, record: WindowRecord, changes: Sequence[SeriesChange], habits: Habits
) -> Revision:
    """The window was wrong or empty, so a change is no restatement, and its earlier values teach nothing.

    But if every new window looks wrong until its late rows and updates have come, that is how the table's
    new windows look. Detectors then learn from the early values, as those are what they are shown.
    """
    is_early = not stored.is_settled
    growth = [c for c in changes if is_early and (c.is_update or (c.is_of_rows and c.size > 0))]
    is_habit = any(map(habits.is_constant_habit, growth))
    record = record if is_early else replace(record, earlier_profile=None)
    return Revision(
        record if is_habit else replace(record, earlier_values=None, is_accepted=False), drifts=growth
    )


def _leading(changes: Sequence[SeriesChange]) -> list[SeriesChange]:
    """The changes to report: that of the row count, from which all else follows, or else each column's plainest."""
    if changes[0].is_of_rows:
        return [changes[0]]
    ranked = sorted(
        changes, key=lambda c: (not c.is_update, c.is_of_gaps, c.series.metric != "stddev", abs(c.size))
    )
    return sorted({change.series.column: change for change in ranked}.values(), key=lambda change: change.at)
