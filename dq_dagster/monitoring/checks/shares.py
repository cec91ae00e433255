"""From the odd shares of a table's windows to findings."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from dq_dagster.model.finding import AT_A_NEW_LEVEL, Finding, UnusualShare
from dq_dagster.model.level import Expectation
from dq_dagster.model.profile import Profile
from dq_dagster.model.share import OF_VALUES, Share
from dq_dagster.monitoring.checks.calendar_effects import follows_calendar
from dq_dagster.monitoring.checks.grid import Grid
from dq_dagster.monitoring.checks.share_changes import (
    ShareChange,
    ShareChanges,
    teach_expectations,
)
from dq_dagster.monitoring.checks.share_excuses import is_told_by
from dq_dagster.monitoring.detectors.auto import DEFAULT_THRESHOLD
from dq_dagster.monitoring.detectors.lasting.change import LASTING
from dq_dagster.monitoring.detectors.shares.detector import find_odd_shares
from dq_dagster.monitoring.detectors.shares.folding import Disturbance, fold
from dq_dagster.monitoring.detectors.shares.look_back import LookBack, OddShare, ShareTuning, Teaching
from dq_dagster.monitoring.detectors.shares.parameters import PARAMETERS
from dq_dagster.monitoring.detectors.shares.tallies import Tallies
from dq_dagster.monitoring.detectors.tuning import Detector, detector_of_share

_MOST_NAMES = 3


def check_shares(
    grid: Grid,
    anomalies: Mapping[int, Sequence[Finding]],
    look_back: int,
    expectations: Sequence[Expectation],
) -> Iterator[tuple[int, list[Finding]]]:
    """The findings of each window in `anomalies`, which has those that the other detectors gave it."""
    if grid.plan.profile and anomalies:
        yield from _ShareCheck(grid, look_back, expectations).check(anomalies)


class _ShareCheck:
    def __init__(self, grid: Grid, look_back: int, expectations: Sequence[Expectation]) -> None:
        self._grid, self._expectations = grid, expectations
        memory = PARAMETERS.memories.get(None if grid.schedule.span else grid.schedule.grain)
        memory = memory or PARAMETERS.memories[None]
        self._memory = replace(memory, look_back=min(memory.look_back, look_back))
        is_read = grid.is_history & (
            np.arange(len(grid.records)) >= grid.to_judge[0] - self._memory.look_back
        )
        self._profiles = [
            record.profile if record and is_wanted and record.profile and record.profile.rows else None
            for record, is_wanted in zip(grid.records, is_read.tolist(), strict=True)
        ]
        time_column = grid.plan.time_column or grid.plan.table.settings.time_filter or ""
        self._tallies = Tallies(self._profiles, time_column)
        teachings = teach_expectations(grid.starts, expectations)
        teachings[grid.holidays] = Teaching.NOTHING
        self._changes = ShareChanges(self._tallies.columns, teachings, self._memory)
        self._detector_of: Callable[[str, str], Detector] = cache(
            lambda column, metric: detector_of_share(grid.plan, grid.schedule, column, metric)
        )
        self._tuning_of = cache(self._tune)

    def check(self, anomalies: Mapping[int, Sequence[Finding]]) -> Iterator[tuple[int, list[Finding]]]:
        for window, profile in enumerate(self._profiles[: max(anomalies) + 1]):
            if profile is None:
                continue
            if window in anomalies:
                found = self._unexpected(self._judge(window, profile, anomalies[window]))
                yield window, found
                findings = [*anomalies[window], *found]
            else:
                is_stored = window not in self._grid.to_judge
                findings = self._unexpected(self._grid.record_of(window).findings if is_stored else ())
            self._changes.take_in(window, profile, findings)

    def _judge(self, window: int, profile: Profile, others: Sequence[Finding]) -> list[Finding]:
        going_on = [change for change in self._changes.open if self._goes_on(change, profile)]
        waiting = [change for change in self._changes.open if change not in going_on]
        start, end = self._grid.windows[window]
        teachings, seconds = self._changes.teachings(window, going_on, others), (end - start).total_seconds()
        look_back = LookBack(self._tallies, window, seconds, teachings, self._memory, self._tuning_of)

        def find_change(odd: OddShare) -> ShareChange | None:
            return next((change for change in waiting if change.is_about(odd)), None)

        findings = [self._repeat(window, profile, change) for change in going_on]
        taken = {finding.column for finding in findings}
        found = [
            odd for odd in find_odd_shares(look_back) if not self._follows_calendar(window, profile, odd)
        ]
        for disturbance in fold(found, lambda odd: bool(find_change(odd))):
            lead, change = disturbance.lead, find_change(disturbance.lead)
            is_repeat = any(each.is_about(lead) for each in going_on)
            is_told = not change and any(is_told_by(finding, lead) for finding in others)
            if not (is_repeat or is_told):
                finding = self._report(window, disturbance, change)
                findings.append(replace(finding, variant=AT_A_NEW_LEVEL if finding.column in taken else ""))
        return findings

    def _goes_on(self, change: ShareChange, profile: Profile) -> bool:
        return self._detector_of(*change.share[:2]).enabled and change.goes_on_in(profile)

    def _follows_calendar(self, window: int, profile: Profile, odd: OddShare) -> bool:
        is_holiday, names = bool(self._grid.holidays[window]), self._name(window, odd.share)
        return follows_calendar(odd, names, profile, self._grid.windows[window], is_holiday=is_holiday)

    def _report(self, window: int, disturbance: Disturbance, change: ShareChange | None) -> Finding:
        lead, counterpart, table = disturbance.lead, disturbance.counterpart, self._grid.plan.table
        start, end = (
            edge.astimezone(self._grid.schedule.calendar.zone) for edge in self._grid.windows[window]
        )
        detail = UnusualShare(
            codes=lead.share.codes,
            names=self._name(window, lead.share),
            rows=int(lead.rows),
            total=int(lead.total),
            usual=100 * lead.expected,
            is_rise=lead.is_rise,
            counterparts=self._name(window, counterpart.share) if counterpart else (),
            clock_shift=lead.clock_shift,
            other_columns=tuple(disturbance.other_columns),
            since=change.detail.since if change else start,
            number=change.detail.number + 1 if change else 1,
        )
        low, high, halfway = lead.low, lead.high, (lead.expected + lead.rows / lead.total) / 2
        if detail.number >= LASTING:
            # From now on the share is back only if it is nearer to its old level than to the new one.
            low, high = (low, min(high, halfway)) if lead.is_rise else (max(low, halfway), high)
        finding = Finding(
            table=table.name,
            table_id=table.id,
            kind="anomaly",
            severity=self._detector_of(*lead.share[:2]).severity,
            window_start=start,
            window_end=end,
            column=lead.share.column,
            metric=lead.share.metric,
            value=100 * lead.rows / lead.total,
            expected_low=100 * low,
            expected_high=100 * high,
            detail=detail,
        )
        return _dated(finding, detail)

    def _repeat(self, window: int, profile: Profile, change: ShareChange) -> Finding:
        """The finding of a lasting change for one more window. It keeps the band from before the change."""
        rows, total = change.share.count_in(profile)
        start, end = (
            edge.astimezone(self._grid.schedule.calendar.zone) for edge in self._grid.windows[window]
        )
        detail = replace(
            change.detail, rows=int(rows), total=int(total), counterparts=(), number=change.detail.number + 1
        )
        finding = replace(
            change.finding,
            table=self._grid.plan.table.name,
            table_id=self._grid.plan.table.id,
            severity=self._detector_of(*change.share[:2]).severity,
            window_start=start,
            window_end=end,
            value=100 * rows / total,
            causes=(),
            spread_evenly_over=(),
        )
        return _dated(finding, detail)

    def _name(self, window: int, share: Share) -> tuple[str, ...]:
        """Those of the share's first values that the window or its look-back has named."""
        newest_first = self._profiles[max(window - self._memory.look_back, 0) : window + 1][::-1]
        known = [profile.names.get(share.column, {}) for profile in newest_first if profile]
        codes = share.codes[:_MOST_NAMES] if share.metric in OF_VALUES else ()
        found = (next((names[code] for names in known if code in names), None) for code in codes)
        return tuple(name for name in found if name is not None)

    def _tune(self, column: str, metric: str) -> ShareTuning:
        detector = self._detector_of(column, metric)
        return ShareTuning(
            strictness=detector.threshold / DEFAULT_THRESHOLD if detector.name == "auto" else 1.0,
            least_change=None if detector.min_change is None else detector.min_change / 100,
            watches_falls=detector.enabled and detector.direction != "up",
            watches_rises=detector.enabled and detector.direction != "down",
            is_key=column in self._grid.plan.keys,
        )

    def _unexpected(self, findings: Sequence[Finding]) -> list[Finding]:
        return [f for f in findings if not any(expectation.covers(f) for expectation in self._expectations)]


def _dated(finding: Finding, detail: UnusualShare) -> Finding:
    since = detail.since if detail.number >= LASTING else None
    return replace(finding, detail=detail, lasting_since=since, is_repeat=detail.number > LASTING)
