"""From the detectors' bands to the findings of a table's total, or of one segment."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dq_dagster.model.finding import AT_A_NEW_LEVEL, Finding, Unusual
from dq_dagster.model.level import Departure, Expectation
from dq_dagster.model.results import Outcome
from dq_dagster.monitoring.checks.empty_windows import EmptyWindows
from dq_dagster.monitoring.checks.period_columns import PeriodColumns
from dq_dagster.monitoring.checks.segment_series import SegmentSeries
from dq_dagster.monitoring.detectors.classic import MIN_HISTORY
from dq_dagster.monitoring.detectors.lasting.follower import ChangeFollower, Labels, Outlier
from dq_dagster.monitoring.detectors.timeline import Floats, Rhythm, Timeline
from dq_dagster.monitoring.detectors.tuning import Detector, WindowBands, learn_bands
from dq_dagster.monitoring.metrics.builtin import FRESHNESS
from dq_dagster.wording.numbers import Unit


@dataclass(frozen=True)
class Detection:
    """What the detectors found in one window that they judged."""

    findings: Sequence[Finding] = ()
    departures: Sequence[Departure] = ()
    #: [low or high, series]
    bands: Floats | None = None


#: Gives each subject's bands in the windows from the first reported one on.
LearnBands = Callable[[Sequence[SegmentSeries], Sequence[Detector]], list[list[WindowBands]]]


def detect(
    subjects: Sequence[SegmentSeries],
    detectors: Sequence[Detector],
    expectations: Sequence[Expectation],
    learn: LearnBands | None = None,
) -> Iterator[tuple[SegmentSeries, int, Detection | Outcome | None]]:
    """Each subject's reported windows, with what was found or why there is no verdict. None is for too little history.

    The bands of all the subjects are learnt in one call of the detectors, unless `learn` supplies them.
    """
    if not subjects:
        return
    timelines = [each.grid.timeline(each.segment, each.values, expectations) for each in subjects]
    first = min(subject.reported[0] for subject in subjects)
    learnt = learn(subjects, detectors) if learn else learn_bands(timelines, first, detectors)
    for subject, timeline, bands in zip(subjects, timelines, learnt, strict=True):
        anomalies = _Anomalies(subject, timeline, detectors, expectations)
        for window, result in anomalies.detect(dict(enumerate(bands, first))):
            yield subject, window, result


class _Anomalies:
    def __init__(
        self,
        subject: SegmentSeries,
        timeline: Timeline,
        detectors: Sequence[Detector],
        expectations: Sequence[Expectation],
    ) -> None:
        self._subject, self._detectors, self._expectations = subject, detectors, expectations
        self._timeline = timeline
        self._values = self._timeline.values
        self._empty_windows = EmptyWindows(subject, self._values, detectors[0], expectations)
        self._period_columns = PeriodColumns(subject, self._values, detectors, expectations)
        units = [measure.unit for measure in subject.grid.plan.measures]
        self._floors = np.array([-np.inf if unit in (Unit.VALUE, Unit.TIME) else 0.0 for unit in units])
        self._ceilings = np.array([100.0 if unit is Unit.PERCENT else np.inf for unit in units])

    def detect(
        self, as_measured: Mapping[int, WindowBands]
    ) -> Iterator[tuple[int, Detection | Outcome | None]]:
        subject, grid, reported = self._subject, self._subject.grid, set(self._subject.reported)
        labels = Labels(grid.starts, grid.plan.layout.series, subject.segment, grid.is_reported)
        follower = ChangeFollower(self._timeline, labels, self._detectors, self._expectations, as_measured)
        # The findings of the newest window so far that had rows, and of the newest that was empty and had any.
        of_filled: Sequence[Finding] = ()
        of_empty: Sequence[Finding] = ()
        for window, record in enumerate(grid.records[: subject.reported[-1] + 1]):
            if window in reported:
                result = self._judge(window, follower, of_filled, of_empty)
                findings = result.findings if isinstance(result, Detection) else ()
                yield window, result
            else:
                follower.recall(window, record.departures if record else ())
                findings = record.findings if record else ()
            if self._values[window, 0] > 0:
                of_filled, of_empty = findings, ()
            elif findings:
                of_empty = findings

    def _judge(
        self, window: int, follower: ChangeFollower, of_filled: Sequence[Finding], of_empty: Sequence[Finding]
    ) -> Detection | Outcome | None:
        reading = follower.judge(window) if self._subject.grid.is_history[window] else None
        if reading is None:
            return None
        bands = self._possible(reading.bands) if reading.bands.is_ready else None
        if not self._values[window, 0]:
            found = self._empty_windows.judge(window, reading.bands, self._about(of_empty, 0))
            if isinstance(found, Outcome) or (found is None and bands is None):
                return found
            return Detection(self._unexpected([found] if found else []), bands=bands)
        findings = [self._report(window, outlier) for outlier in reading.outliers]
        if bands is not None:
            findings = self._period_columns.judge(window, findings, bands)
        findings += self._find_lost_values(window, reading.bands, of_filled)
        return None if bands is None else Detection(self._unexpected(findings), reading.departures, bands)

    def _unexpected(self, findings: Sequence[Finding]) -> list[Finding]:
        return [f for f in findings if not any(expectation.covers(f) for expectation in self._expectations)]

    def _possible(self, bands: WindowBands) -> Floats:
        """[low or high, series] No count is below 0, and no percentage above 100."""
        possible: Floats = np.minimum(np.maximum([bands.low, bands.high], self._floors), self._ceilings)
        return possible

    def _report(self, window: int, outlier: Outlier) -> Finding:
        subject, series, level_since = self._subject, outlier.series, outlier.level_since
        detail = Unusual(
            unit=subject.unit_of(series),
            rhythm=Rhythm(outlier.bands.rhythm[series]).label,
            level_since=level_since and subject.to_local(level_since),
        )
        low, high = self._possible(outlier.bands)[:, series]
        finding = subject.make_finding(
            window, series, "anomaly", self._detectors[series].severity, detail, (low, high)
        )
        lasting_since = outlier.lasting_since and subject.to_local(outlier.lasting_since)
        variant = AT_A_NEW_LEVEL if level_since else ""
        return replace(finding, lasting_since=lasting_since, is_repeat=outlier.is_repeat, variant=variant)

    def _find_lost_values(
        self, window: int, bands: WindowBands, of_filled: Sequence[Finding]
    ) -> Iterator[Finding]:
        """Series that always had a value and now have none, where no count of nulls would say so."""
        lacking = np.flatnonzero(np.isnan(self._values[window])).tolist()
        measures = self._subject.grid.plan.measures
        told = (
            {m.series.column for m in measures if m.series.metric.startswith("nulls_")} if lacking else set()
        )
        for series in lacking:
            column, metric = measures[series].series.column, measures[series].metric
            if not self._detectors[series].enabled or (
                metric and (column in told or metric is FRESHNESS or metric.name in ("stddev", "variance"))
            ):
                continue
            before = self._about(of_filled, series)
            if before and before.value is None:
                told.add(column)
                yield self._subject.repeat_finding(before, window, series, self._detectors[series].severity)
            elif not np.isnan(bands.low[series]) and self._always_had_a_value(window, series):
                told.add(column)
                yield self._report(window, Outlier(series, bands))

    def _always_had_a_value(self, window: int, series: int) -> bool:
        past = self._values[max(window - self._detectors[series].look_back, 0) : window]
        with_rows = past[past[:, 0] > 0, series]
        return len(with_rows) >= MIN_HISTORY and not np.isnan(with_rows).any()

    def _about(self, findings: Sequence[Finding], series: int) -> Finding | None:
        """The detector's finding on that series of this segment, if one of these is."""
        if not findings:
            return None
        column, metric, _ = self._subject.grid.plan.layout.series[series]
        wanted = (column, metric, self._subject.dimension)
        of_detector = (f for f in findings if f.detail.type in ("unusual", "dead"))
        return next((f for f in of_detector if (f.column, f.metric, f.dimension) == wanted), None)
