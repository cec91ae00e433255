"""Anomalies that a window has only because it was measured at another age than those it is compared with."""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from dq_dagster.model.finding import Finding
from dq_dagster.model.share import HOURS, OF_VALUES
from dq_dagster.model.window import WindowRecord
from dq_dagster.monitoring.watching.changes import SeriesChange, differ, find_changes, is_key
from dq_dagster.monitoring.watching.habits import Habits
from dq_dagster.monitoring.watching.restatements import Revision, value_in

_STATISTICS = ("min", "max", "avg", "sum", "stddev", "variance")
#: A segment whose size changes by more than this share has had rows moved in or out, as by a new status.
_RELABELLED_SHARE = 0.1
#: For this many periods after its end, a window may still be waiting for late rows and updates.
_YOUTH = 3
#: One window whose share has changed with age may have had a fault, and been repaired. This many make a habit.
_SHARES_FOR_A_HABIT = 2


class SideEffects:
    """Picks out those new anomalies of one changed window that are not worth a finding.

    They either repeat its restatement, or come from late rows and updates that are ordinary for the table.
    """

    def __init__(
        self, stored: WindowRecord, revision: Revision, habits: Habits, others: Iterable[WindowRecord]
    ) -> None:
        self._stored, self._revision, self._record = stored, revision, revision.record
        self._habits, self._others = habits, others
        self._known = {finding.id for finding in stored.findings}

    def include(self, finding: Finding) -> bool:
        if finding.kind not in ("anomaly", "missing_window") or finding.id in self._known:
            return False
        if any(change.series.column == finding.column for change in self._revision.restated):
            return True
        was_as_unusual = _is_outside(value_in(self._record, finding, at_first=True), finding)
        if was_as_unusual and not self._record.is_accepted:
            return False
        if finding.share:
            return self._has_aged_as_usual(finding)
        if self._record.earlier_values is None:
            return False
        if finding.dimension and self._was_relabelled(finding):
            return True
        if finding.column is None:
            # Had the row count changed by much, the window would be restated.
            return (
                finding.metric == "freshness"
                or (finding.metric == "row_count" and not finding.dimension)
                or (self._was_updated(finding))
            )
        return self._was_updated(finding) or self._has_only_familiar_values(finding)

    @cached_property
    def _changes(self) -> list[SeriesChange]:
        assert self._record.earlier_values is not None
        return find_changes(self._habits.plan, self._record.earlier_values[0], self._record.values[0])

    def _has_aged_as_usual(self, finding: Finding) -> bool:
        """Whether late rows or updates have moved a share, and no further than in other windows of some age."""
        record = self._record
        is_told_otherwise = (
            record.restated_at or record.is_accepted or finding.column in record.layout.dimensions
        )
        if is_told_otherwise or finding.metric == HOURS:
            return True
        # A young window's rows go through their statuses. Late rows cannot account for more than their own number.
        assert finding.share
        first, now = (finding.share.count_in(each) for each in (record.earlier_profile, record.profile))
        is_young = self._habits.present - record.window.end <= _YOUTH * self._habits.window_length
        if is_young and finding.metric in OF_VALUES and abs(now[0] - first[0]) > abs(now[1] - first[1]):
            return True
        aged = (
            r for r in self._others if r.window != record.window and (r.earlier_profile or not r.findings)
        )
        return sum(_is_outside(value_in(other, finding), finding) for other in aged) >= _SHARES_FOR_A_HABIT

    def _was_updated(self, finding: Finding) -> bool:
        """Whether rows that were there have changed in the column, and only in ordinary ways."""
        habits, stored = self._habits, self._stored
        changes = [
            change
            for change in self._changes
            if change.series.column == finding.column
            if finding.column or change.series.metric == finding.metric
        ]
        return bool(changes) and all(
            change.is_update or habits.is_habit(change, stored.window) or habits.has_grown_up(change, stored)
            for change in changes
        )

    def _was_relabelled(self, finding: Finding) -> bool:
        """Whether a segment has gained rows, or lost them to other segments. Rows that are gone are a loss."""
        record, first = self._record, self._record.earlier_values
        assert first is not None
        at = 1 + record.segments.index(tuple((finding.dimension or {}).values()))
        before = np.nan_to_num(first[at, 0])
        gain, total_gain = record.values[at, 0] - before, record.values[0, 0] - first[0, 0]
        is_moved = finding.metric == "row_count" or abs(gain) > _RELABELLED_SHARE * before
        return bool(is_moved and (gain > 0 or total_gain > gain / 2))

    def _has_only_familiar_values(self, finding: Finding) -> bool:
        """Late rows carry the numbers of a later day, which is ordinary if other windows have such numbers."""
        if finding.metric not in _STATISTICS:
            return False
        if is_key(finding.column):
            return True
        if any(change.series.column == finding.column for change in self._changes):
            return False
        sound = [r for r in self._others if r.window != self._record.window and not r.is_troubled]
        own, *others = (_extremes(record, finding.column) for record in (self._record, *sound))
        known = [value for extremes in others for value in extremes]
        return bool(own and known) and min(known) <= min(own) and max(own) <= max(known)


def is_only_young(finding: Finding, record: WindowRecord, habits: Habits) -> bool:
    """Whether a new window looks as others did at first, before they came right by themselves.

    A first run measures its look-back after the late rows and updates have come, so new windows differ from it.
    """
    age = habits.present - record.window.end
    if finding.kind != "anomaly" or finding.value is None or age > _YOUTH * habits.window_length:
        return False
    alike = 0
    for other in habits.stored.values():
        has_changed = other.earlier_values is not None or other.earlier_profile
        if has_changed and not (other.is_troubled or other.is_accepted):
            first, later = value_in(other, finding, at_first=True), value_in(other, finding)
            came_right = _is_outside(first, finding) and not _is_outside(later, finding)
            alike += came_right and abs(finding.value - first) <= abs(later - first) / 2
    return alike >= (_SHARES_FOR_A_HABIT if finding.share else 1)


def lacks_young_profiles(finding: Finding, records: Iterable[WindowRecord], habits: Habits) -> bool:
    """Whether the values of the finding's column change as windows age, and the recent ones were profiled only late.

    That is so after an upgrade. Only their metrics then show that a status such as "pending" was ever usual.
    """
    if finding.kind != "anomaly" or finding.metric not in OF_VALUES:
        return False
    since, updated = habits.present - 3 * _YOUTH * habits.window_length, 0
    for record in records:
        first = record.earlier_values
        is_late = record.window.end >= since and not (record.earlier_profile or record.is_troubled)
        if is_late and first is not None and first[0, 0] == record.rows:
            of_column = [series.column == finding.column for series in record.layout.series]
            updated += bool(differ(first[0], record.values[0])[of_column].any())
    return updated >= _SHARES_FOR_A_HABIT


def _is_outside(value: float, finding: Finding) -> bool:
    low, high = finding.expected_low, finding.expected_high
    return (low is not None and value < low) or (high is not None and value > high)


def _extremes(record: WindowRecord, column: str | None) -> list[float]:
    pairs = zip(record.layout.series, record.values[0].tolist(), strict=True)
    return [v for series, v in pairs if series[:2] in ((column, "min"), (column, "max")) and math.isfinite(v)]
