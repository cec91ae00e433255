"""Judging a window that has no rows: it may be usual, part of an outage, or a sign that the table is dead."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import numpy as np

from dq_dagster.model.finding import Dead, Finding, FindingKind, Unusual
from dq_dagster.model.level import Expectation
from dq_dagster.model.results import Outcome
from dq_dagster.monitoring.checks.segment_series import SegmentSeries
from dq_dagster.monitoring.detectors.classic import MIN_HISTORY
from dq_dagster.monitoring.detectors.lasting.change import LASTING
from dq_dagster.monitoring.detectors.timeline import Floats, Rhythm
from dq_dagster.monitoring.detectors.tuning import Detector, WindowBands
from dq_dagster.monitoring.metrics.builtin import FRESHNESS
from dq_dagster.wording.numbers import Unit

#: A table that has never been seen with rows looks dead after this many empty windows.
_LONG_OUTAGE = 100
#: Each empty window is a load to make good, so an outage is news for longer than a lasting change is.
_NEWS = timedelta(weeks=3)
_LONG_AGO = datetime.min.replace(tzinfo=timezone.utc)


class EmptyWindows:
    """Judges the windows that have no rows.

    `values` is [window, series], with NaN for a window that is not history. `detector` is the row count's.
    """

    def __init__(
        self, subject: SegmentSeries, values: Floats, detector: Detector, expectations: Sequence[Expectation]
    ) -> None:
        self._subject, self._grid, self._values, self._detector = subject, subject.grid, values, detector
        self._kind: FindingKind = "missing_window" if subject.segment is None else "anomaly"
        self._expectations = [expectation for expectation in expectations if expectation.is_new_level]

    def judge(self, window: int, bands: WindowBands, before: Finding | None) -> Finding | Outcome | None:
        """A finding, the reason why there is no verdict, or None if the bands allow an empty window.

        `before` is the newest finding about the same run of empty windows.
        """
        oldest = max(window - self._detector.look_back, 0)
        rows = self._values[oldest:window, 0]
        filled = np.flatnonzero(rows > 0)
        if self._subject.segment is not None and len(filled) < MIN_HISTORY:
            # A dimension value that came and went never had a usual number of rows.
            return Outcome("skipped")
        if not len(filled):
            return self._judge_dead(window, int((rows == 0).sum()), before)
        began = oldest + int(filled[-1]) + 1
        third = began + LASTING - 1
        # A person's word on the first window or two of an outage does not excuse the rest of it.
        if third <= window and self._was_called_expected(self._grid.starts[third], window):
            return Outcome("skipped", "The table is still empty, which was called expected.")
        if before is None and self._has_been_ordinary(began, window):
            return Outcome("skipped", "The table has been silent for long, as it has been before.")
        low = self._fewest_rows(bands, rows[: filled[-1] + 1], before)
        if not (bands.is_ready and self._detector.enabled and low > 0):
            return None
        # Every other metric of an empty window follows from its being empty, so this is its one finding.
        high = bands.high[0] if bands.high[0] >= low else math.inf
        detail = Unusual(unit=Unit.COUNT, rhythm=Rhythm(bands.rhythm[0]).label)
        finding = self._subject.make_finding(
            window, 0, self._kind, self._detector.severity, detail, (low, high)
        )
        is_lasting = before is not None and third <= window
        return self._lasting(finding, window, self._grid.starts[began]) if is_lasting else finding

    def _has_been_ordinary(self, began: int, window: int) -> bool:
        """Whether `auto` has let this silence pass for so long that earlier ones are leaving the look-back."""
        passed = self._grid.is_reported[began:window].sum()
        return self._detector.name == "auto" and passed > self._detector.look_back / 3

    def _fewest_rows(self, bands: WindowBands, rows_before: Floats, before: Finding | None) -> float:
        if bands.fewest_rows > 0:
            return bands.fewest_rows
        if before and before.is_repeat:
            # An outage this long does not pause on a day that is often empty.
            return 1.0
        # A classic band reaches below zero for a noisy table. Yet if it was never empty, its rows are missing.
        return 0.0 if self._detector.name == "auto" else float(np.nanmin(rows_before))

    def _lasting(self, finding: Finding, window: int, since: datetime) -> Finding:
        is_repeat = self._grid.starts[window] - since >= _NEWS
        return replace(finding, lasting_since=self._subject.to_local(since), is_repeat=is_repeat)

    def _judge_dead(self, window: int, empty_before: int, before: Finding | None) -> Finding | Outcome | None:
        """Judge an empty window of a table that has no row in its whole look-back."""
        grid, look_back = self._grid, self._detector.look_back
        if grid.plan.axis.is_whole and before is None:
            # A table that is measured whole shows no trace of rows that it once had.
            is_new = grid.may_await_rows(window)
            return (
                Outcome("learning", "The table has no rows yet.")
                if is_new
                else Outcome("skipped", grid.why_no_rows())
            )
        ages = [self._values[window, at] for at, m in enumerate(grid.plan.measures) if m.metric is FRESHNESS]
        age = float(ages[0]) if ages and math.isfinite(ages[0]) else None
        is_long_ago = age is not None and age > look_back * grid.schedule.typical_length.total_seconds()
        if not (before or is_long_ago or empty_before >= min(look_back, _LONG_OUTAGE)):
            return None
        newest_row = _LONG_AGO if age is None else grid.windows[window].end - timedelta(seconds=age)
        if not self._detector.enabled:
            return Outcome("skipped", "The table looks dead, and its row count is not judged.")
        if self._was_called_expected(newest_row, window):
            return Outcome("skipped", "The table looks dead, which was called expected.")
        detail = Dead(age=age, empty_windows=empty_before + 1)
        finding = self._subject.make_finding(
            window, 0, self._kind, self._detector.severity, detail, (1, math.inf)
        )
        since = before and (before.lasting_since or before.window_start)
        return self._lasting(finding, window, since) if since else finding

    def _was_called_expected(self, since: datetime, window: int) -> bool:
        """Whether a person has called it the new normal that there were no rows, in any window since that time."""
        return any(
            expectation.covers_series(self._kind, None, "row_count", since, self._grid.starts[window])
            for expectation in self._expectations
        )
