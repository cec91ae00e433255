"""The part of the judge stage that compares windows with their earlier selves, around the rules and detectors."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import takewhile

from dq_dagster.model.finding import Detail, Finding, FindingKind, Restated, Unchanged, Undated
from dq_dagster.model.results import WindowResult, outcome_of
from dq_dagster.model.series import Series
from dq_dagster.model.watch import Watch
from dq_dagster.model.window import Window, WindowRecord
from dq_dagster.monitoring.detectors.lasting.change import LASTING
from dq_dagster.monitoring.detectors.tuning import Detector
from dq_dagster.monitoring.scan.measuring import without_infinities
from dq_dagster.monitoring.stages.values import Measurement
from dq_dagster.monitoring.watching.changes import has_changed
from dq_dagster.monitoring.watching.restatements import Revision, apply_expectations, revise
from dq_dagster.monitoring.watching.side_effects import SideEffects, is_only_young, lacks_young_profiles
from dq_dagster.monitoring.watching.standstill import check_standstill
from dq_dagster.monitoring.watching.undated import check_undated
from dq_dagster.monitoring.windows import follow_up


class PastReview:
    """One table's measured windows beside what was stored for them.

    Rules and detectors judge `to_judge` among `records`, and `complete` then adds to each of their verdicts.
    """

    def __init__(self, measurement: Measurement, detectors: Sequence[Detector], clock: datetime) -> None:
        self._plan = plan = measurement.plan
        self._detectors, self._clock, self._habits = detectors, clock, plan.habits(clock)
        self._expectations = plan.windows.bookmark.expectations
        #: For the windows that this run has judged, the answer of `_is_unusual`.
        self._unseen: dict[Window, bool] = {}
        unmeasured = {
            window: record
            for window in plan.windows.to_judge_again
            if (record := plan.windows.stored[window]).layout == plan.metrics.layout
            if window not in measurement.purged
            and (record.rows_after_purge is None or record.restated_at or record.is_accepted)
        }
        self._revisions = {
            window: self._revise(fresh)
            for window, fresh in sorted({**unmeasured, **measurement.to_judge}.items())
        }
        thinned = {w: each.record.rows for w, each in self._revisions.items() if each.is_purge}
        #: How many rows each purged window has left.
        self.purged = {**measurement.purged, **thinned}
        self.to_judge = [window for window in self._revisions if window not in thinned]
        revised = {window: self._revisions[window].record for window in self.to_judge}
        self.records = {**plan.windows.stored, **measurement.look_back, **revised}

    def complete(self, verdict: WindowResult) -> WindowResult:
        """Add the findings of `watching`, and drop the anomalies that are only side effects of a late look."""
        record = verdict.record
        assert record
        window, findings = record.window, list(verdict.findings)
        revision, stored = self._revisions[window], self._plan.windows.stored.get(window)
        if stored and (revision.record.earlier_values is not None or revision.record.earlier_profile):
            side_effects = SideEffects(stored, revision, self._habits, self.records.values())
            findings = [finding for finding in findings if not side_effects.include(finding)]
        findings = [
            finding
            for finding in findings
            if not is_only_young(finding, record, self._habits)
            if not lacks_young_profiles(finding, self.records.values(), self._habits)
        ]
        if revision.record.undated_rows:
            findings = [finding for finding in findings if not self._is_about_undated_rows(finding)]
        added = [*self._find_restated(verdict, revision), *self._find_unseen(verdict, revision.record)]
        record = replace(record, values=without_infinities(record.values))
        if not added and len(findings) == len(verdict.findings):
            return replace(verdict, record=record)
        anomalies = outcome_of(finding for finding in (*added, *findings) if finding.kind != "rule")
        verdict = replace(
            verdict, anomalies=anomalies, findings=(*added, *findings), is_newly_restated=revision.is_new
        )
        dropped = {(f.column, f.metric) for f in record.findings} - {(f.column, f.metric) for f in findings}
        departures = tuple(each for each in record.departures if each.series[:2] not in dropped)
        record = replace(record, status=verdict.status, findings=verdict.findings, departures=departures)
        return replace(verdict, record=record)

    def next_watch(self) -> Watch:
        plan, windows = self._plan, self._plan.windows
        watch, schedule = windows.bookmark.watch, plan.schedule
        done = [
            *(window for window in (*schedule.windows, *schedule.skipped) if window.end <= self._clock),
            *(window for window, record in windows.stored.items() if record.is_judged),
        ]
        start = schedule.judged_before or watch.judged_until or schedule.windows[0].start
        changes = ((window, change) for window, each in self._revisions.items() for change in each.drifts)
        restored = (window for window, each in self._revisions.items() if each.is_restored)
        return Watch(
            judged_until=None if plan.metrics.axis.is_whole else follow_up.advance(start, done),
            code=windows.code,
            drifts=self._habits.learn(changes, restored),
            expectations=self._expectations if windows.is_newest else watch.expectations,
        )

    def _revise(self, fresh: WindowRecord) -> Revision:
        stored = self._plan.windows.stored.get(fresh.window)
        if self._plan.metrics.axis.is_whole:
            changed = bool(stored and (stored.changed_in_period or has_changed(stored, fresh)))
            return Revision(replace(fresh, changed_in_period=changed))
        if stored is None or not stored.complete:
            return Revision(fresh)
        stored = apply_expectations(stored, self._expectations, self._clock)
        revision = revise(stored, fresh, self._habits, self._clock)
        restated = [change for change in revision.restated if self._detectors[change.at].enabled]
        if revision.restated and not restated:
            return Revision(replace(revision.record, restated_at=None))
        return replace(revision, restated=restated)

    def _find_restated(self, verdict: WindowResult, revision: Revision) -> Iterator[Finding]:
        for change in revision.restated:
            measure = self._plan.metrics.measures[change.at]
            detail = Restated(unit=measure.unit if measure.metric else None, before=_finite(change.before))
            severity = self._detectors[change.at].severity
            yield self._finding(verdict, "restated", severity, change.series, change.after, detail)

    def _find_unseen(self, verdict: WindowResult, record: WindowRecord) -> Iterator[Finding]:
        """Findings about what is in no window's values: rows without a time, and a table that stands still."""
        metrics, found = self._plan.metrics, self._check_unseen(record)
        self._unseen[record.window] = False
        if found is None:
            return
        places = [at for at, series in enumerate(metrics.layout.series) if series == found[0]]
        detector = self._detectors[places[0] if places else 0]
        finding = self._finding(verdict, "anomaly", detector.severity, *found)
        covering = [expectation for expectation in self._expectations if expectation.covers(finding)]
        self._unseen[record.window] = not any(expectation.is_new_level for expectation in covering)
        if detector.enabled and not covering:
            newest_first = sorted(
                (window for window in self.records if window <= record.window), reverse=True
            )
            stretch = list(takewhile(self._is_unusual, newest_first))
            since = stretch[-1].start.astimezone(verdict.start.tzinfo) if len(stretch) >= LASTING else None
            yield replace(finding, lasting_since=since)

    def _check_unseen(self, record: WindowRecord) -> tuple[Series, float, Detail] | None:
        metrics, schedule = self._plan.metrics, self._plan.schedule
        if metrics.axis.is_whole:
            earlier = [self.records[window] for window in sorted(self.records) if window <= record.window]
            unchanged = check_standstill(earlier, schedule.grain, schedule.typical_length, self._is_unusual)
            return (metrics.layout.series[0], record.rows, unchanged) if unchanged else None
        undated = check_undated(self.records, record.window, self._is_unusual) if record.complete else None
        series = Series(metrics.time_column or metrics.table.settings.time_filter, "nulls_count")
        return (series, *undated) if undated else None

    def _is_unusual(self, window: Window) -> bool:
        """Whether a window had such a finding, even one that was called a one-off. It then teaches nothing."""
        if window in self._unseen:
            return self._unseen[window]
        one_offs = (each for each in self._expectations if each.kind == "anomaly" and not each.is_new_level)
        return any(isinstance(f.detail, Undated | Unchanged) for f in self.records[window].findings) or any(
            start <= window.start < end for each in one_offs for start, end in each.stretches
        )

    def _is_about_undated_rows(self, finding: Finding) -> bool:
        """Their count is a running total, which a detector would take for a trend or a jump."""
        is_of_nulls = finding.metric in ("nulls_count", "nulls_percent")
        return finding.kind == "anomaly" and is_of_nulls and finding.column == self._plan.metrics.time_column

    def _finding(
        self,
        verdict: WindowResult,
        kind: FindingKind,
        severity: str,
        series: Series,
        value: float,
        detail: Detail,
    ) -> Finding:
        return Finding(
            table=self._plan.table.name,
            table_id=self._plan.table.id,
            kind=kind,
            severity=severity,
            window_start=verdict.start,
            window_end=verdict.end,
            column=series.column,
            metric=series.metric,
            value=_finite(value),
            detail=detail,
            series_definition=series.definition,
        )


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
