"""From the detectors' bands to anomalies and missing windows."""

from collections.abc import Iterator, Sequence

import numpy as np

from dq_dagster.model.finding import Finding, FindingKind, Unusual
from dq_dagster.monitoring.checks.segment_series import SegmentSeries
from dq_dagster.monitoring.detectors.classic import MIN_HISTORY
from dq_dagster.monitoring.detectors.timeline import Flags, Floats, Rhythm
from dq_dagster.monitoring.detectors.tuning import Detector, combined_bands
from dq_dagster.monitoring.metrics.builtin import FRESHNESS
from dq_dagster.wording.numbers import Unit

_LONG_OUTAGE = 100


class Anomalies:
    """The verdicts on one segment's reported windows."""

    def __init__(self, subject: SegmentSeries, detectors: Sequence[Detector]) -> None:
        self._subject, self._detectors = subject, detectors
        self._reported = set(subject.reported)
        self._first = first = subject.reported[0]
        grid, measures = subject.grid, subject.grid.plan.measures
        timeline = grid.timeline(subject.values, of_segment=subject.segment is not None)
        self._history = timeline.values
        self._raw = raw = combined_bands(timeline, first, detectors)

        enabled = np.array([detector.enabled for detector in detectors])
        least = np.array([detector.min_change for detector in detectors])
        floor = np.array([-np.inf if measure.unit is Unit.VALUE else 0.0 for measure in measures])
        ceiling = np.array([100.0 if measure.unit is Unit.PERCENT else np.inf for measure in measures])
        low = np.where(least > 0, np.minimum(raw.low, raw.expected - least), raw.low)
        high = np.where(least > 0, np.maximum(raw.high, raw.expected + least), raw.high)
        #: [low or high, window from the first reported, series]
        self._bands = np.where(enabled & raw.ready[:, None], np.clip([low, high], floor, ceiling), np.nan)

        directions = np.array([detector.direction for detector in detectors])
        values = self._history[first:]
        below, above = values < self._bands[0], values > self._bands[1]
        self._outside: Flags = (below & (directions != "up")) | (above & (directions != "down"))

    def is_ready(self, window: int) -> bool:
        """Not where nothing has had a row for the whole look-back: a dead table would pass for a steady one."""
        if not (self._subject.grid.is_history[window] and self._raw.ready[window - self._first]):
            return False
        if self._history[window, 0] > 0:
            return True
        return bool((self._past(window, 0)[:, 0] > 0).any()) and not self._is_known_to_be_silent(window)

    def bands(self, window: int) -> Floats:
        return self._bands[:, window - self._first]

    def findings(self, window: int) -> Iterator[Finding]:
        if not self.is_ready(window):
            return
        if self._history[window, 0] > 0:
            for series in (
                *np.flatnonzero(self._outside[window - self._first]).tolist(),
                *self._lost(window),
            ):
                yield self._finding(window, series, *self.bands(window)[:, series].tolist())
        elif self._detectors[0].enabled and (low := self._fewest_rows_expected(window)) > 0:
            # Every other metric of an empty window follows from its being empty.
            high = float(self.bands(window)[1, 0])
            yield self._finding(window, 0, low, high if high >= low else np.inf)

    def _is_known_to_be_silent(self, window: int) -> bool:
        """After a week of reporting no rows, `auto` cannot tell an outage from a closed season, and says so."""
        grid = self._subject.grid
        if (
            self._detectors[0].name != "auto"
            or self._subject.segment is not None
            or grid.plan.table.settings.blocking
        ):
            return False
        earlier = range(window - (168 if grid.schedule.grain == "hour" else 7), window)
        return earlier.start >= 0 and all(
            (record := grid.records[at])
            and not record.values[0, 0]
            and (record.status or at in self._reported)
            for at in earlier
        )

    def _fewest_rows_expected(self, window: int) -> float:
        low = float(self._raw.low[window - self._first, 0])
        if low > 0:
            return low
        # A classic band reaches below zero for a noisy table, and any band does after a long outage.
        # Yet if the table was never empty until this outage began, its rows are missing.
        rows = self._past(window, 0)[:, 0]
        before = rows[: np.flatnonzero(rows > 0)[-1] + 1]
        is_long_outage = (rows[len(before) :] == 0).sum() >= _LONG_OUTAGE
        return float(np.nanmin(before)) if self._detectors[0].name != "auto" or is_long_outage else low

    def _lost(self, window: int) -> Iterator[int]:
        """Series that always had a value and now have none, where no count of nulls would say so."""
        measures = self._subject.grid.plan.measures
        candidates = np.isnan(self._history[window]) & ~np.isnan(self.bands(window)[0])
        explained = (
            {m.series.column for m in measures if m.series.metric.startswith("nulls_")}
            if candidates.any()
            else set()
        )
        for series in np.flatnonzero(candidates).tolist():
            column, metric = measures[series].series.column, measures[series].metric
            if metric is None or not (
                column in explained or metric is FRESHNESS or metric.name in ("stddev", "variance")
            ):
                past = self._past(window, series)
                with_rows = past[past[:, 0] > 0, series]
                if len(with_rows) >= MIN_HISTORY and not np.isnan(with_rows).any():
                    explained.add(column)
                    yield series

    def _past(self, window: int, series: int) -> Floats:
        return self._history[max(window - self._detectors[series].look_back, 0) : window]

    def _finding(self, window: int, series: int, low: float, high: float) -> Finding:
        subject = self._subject
        detail = Unusual(
            unit=subject.unit_of(series), rhythm=Rhythm(self._raw.rhythm[window - self._first, series]).label
        )
        kind: FindingKind = (
            "missing_window" if subject.segment is None and self._history[window, 0] == 0 else "anomaly"
        )
        return subject.make_finding(
            window, series, kind, self._detectors[series].severity, detail, (low, high)
        )
