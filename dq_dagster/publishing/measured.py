"""One table's windows as rows of metrics, scores and anomalies."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import compress
from typing import Any, cast

import numpy as np

from dq_dagster.history.periods import DatedRecord
from dq_dagster.model.finding import Finding, Withheld
from dq_dagster.monitoring.detectors.rolling import Ranked
from dq_dagster.monitoring.detectors.timeline import Floats
from dq_dagster.monitoring.detectors.tuning import CLASSIC_LEAST_WINDOWS
from dq_dagster.monitoring.metrics.builtin import unit_of
from dq_dagster.monitoring.readings import PresentDefinition
from dq_dagster.publishing.alerts import PublishedAlert
from dq_dagster.publishing.subjects import PublishedTable, in_utc, join_key, row_id, row_ids
from dq_dagster.warehouse.blocks import Block
from dq_dagster.warehouse.connection import Row
from dq_dagster.warehouse.writer import Batch
from dq_dagster.wording.numbers import number

#: Older windows have scores only if they have a finding. Scores take five times the room of the values.
SCORED_WINDOWS = 30

#: re_data's constant, by which a flat history gives a huge score and not none.
_TINY = 1e-10
#: The name that stands for a table metric's column, and a metric.
_ColumnAndMetric = tuple[str, str]


class _PublishedSeries:
    """The series that are shown of one layout. Many windows share it."""

    def __init__(self, places: Mapping[_ColumnAndMetric, int]) -> None:
        #: Where each series is among a window's values.
        self.places = places
        self.positions = np.array(list(places.values()), int)
        self.columns = [column for column, _ in places]
        self.metrics = [metric for _, metric in places]
        self.keys = [join_key(*key) for key in places]
        self.digest = _digest(places)


@dataclass(frozen=True)
class _PublishedWindow:
    start: datetime
    end: datetime
    computed_on: datetime
    is_complete: bool
    is_history: bool
    is_judged: bool
    series: _PublishedSeries
    values: Floats
    findings: Sequence[Finding]
    #: A digest of all that its rows of metrics are made from.
    digest: str

    @property
    def seconds(self) -> int:
        return int((self.end - self.start).total_seconds())

    def values_of(self, series: _PublishedSeries) -> Floats:
        """The window's value of each of these series, or NaN where it has none."""
        if series is self.series:
            return self.values.take(series.positions)
        return np.append(self.values, np.nan).take([self.series.places.get(key, -1) for key in series.places])


class MetricRows:
    def __init__(
        self,
        subject: PublishedTable,
        present: PresentDefinition,
        records: Sequence[DatedRecord],
        look_back: timedelta,
    ) -> None:
        """`records` are oldest first."""
        self._subject, self._name, self._look_back = subject, subject.quoted, look_back
        by_layout: dict[int, _PublishedSeries] = {}
        self._by_grain: dict[str, list[_PublishedWindow]] = defaultdict(list)
        for grain, measured_at, record in records:
            if id(record.layout) not in by_layout:
                shown = present.places_in(record.layout)
                by_layout[id(record.layout)] = _PublishedSeries(
                    {(column or "", metric): at for (column, metric), at in shown.items()}
                )
            series = by_layout[id(record.layout)]
            contents = (record.window, measured_at, record.complete, record.values[0].tobytes().hex())
            window = _PublishedWindow(
                in_utc(record.window.start),
                in_utc(record.window.end),
                in_utc(measured_at),
                record.complete,
                record.is_history,
                record.status is not None,
                series,
                # A copy, so that the segments' numbers can be let go.
                record.values[0].copy(),
                # Findings that differed only in a private segment have become alike.
                list({finding.id: finding for finding in record.findings}.values()),
                _digest(self._name, series.digest, *contents),
            )
            self._by_grain[grain].append(window)

    def metrics(self) -> Iterator[Batch]:
        for window in self._windows():
            yield Batch(window.digest, partial(self._metric_rows, window), len(window.series.places))

    def scores(self) -> Iterator[Batch]:
        for windows in self._by_grain.values():
            for at, window in enumerate(windows):
                if window.is_judged and (window.findings or at >= len(windows) - SCORED_WINDOWS):
                    digest = _digest(*(each.digest for each in (*self._past(windows, at), window)))
                    yield Batch(digest, partial(self._score_rows, windows, at))

    def anomalies(self) -> Iterator[Row]:
        detector = json.dumps(self._subject.detector)
        for windows in self._by_grain.values():
            for at, window in enumerate(windows):
                found = [finding for finding in window.findings if finding.kind != "rule"]
                scored = _as_cells(self._scores(windows, at, window.series)) if found else []
                of_total = dict(zip(window.series.places, scored, strict=False))
                for finding in found:
                    key, dimension = _key_of(finding), finding.dimension and json.dumps(finding.dimension)
                    if _is_about_the_total(finding) and key in of_total:
                        scores = self._score_row(window, key, of_total[key])
                    else:
                        scores = self._score_row(
                            window, key, [None, None, finding.value, *[None] * 8], finding.id
                        )
                    yield (
                        *scores,
                        *(detector, finding.expected_low, finding.expected_high, finding.message),
                        *(_value_text(finding), finding.kind, finding.severity, dimension, finding.id),
                    )

    def alerts(self) -> Iterator[PublishedAlert]:
        for window in self._windows():
            for finding in window.findings:
                yield PublishedAlert(self._subject, finding, _value_text(finding), window.end)

    def _windows(self) -> Iterator[_PublishedWindow]:
        return (window for windows in self._by_grain.values() for window in windows)

    def _metric_rows(self, window: _PublishedWindow) -> Block:
        series = window.series
        ids = row_ids([f"{self._name} {window.start} {window.end}"], series.keys)
        values = _as_cells(window.values[series.positions])
        shared = (window.start, window.end, window.seconds, window.computed_on, window.is_complete)
        return Block(len(values), (ids, self._name, series.columns, series.metrics, values, *shared))

    def _score_rows(self, windows: Sequence[_PublishedWindow], at: int) -> Block:
        window, series = windows[at], windows[at].series
        scores = self._scores(windows, at, series)
        is_scored = np.isfinite(scores[:, 0]).tolist()
        columns, metrics, keys = (
            list(compress(names, is_scored)) for names in (series.columns, series.metrics, series.keys)
        )
        ids = row_ids([self._name], keys, [window.end, window.seconds, None])
        shared = (window.end, window.seconds, window.computed_on)
        return Block(len(keys), (ids, self._name, columns, metrics, *_as_cells(scores[is_scored].T), *shared))

    def _past(self, windows: Sequence[_PublishedWindow], at: int) -> list[_PublishedWindow]:
        """The earlier windows of the look-back."""
        length = windows[at].end - windows[at].start
        depth = max(math.ceil(self._look_back / length), CLASSIC_LEAST_WINDOWS)
        since = windows[at].start - depth * length
        return [w for w in windows[max(at - depth, 0) : at] if w.is_history and w.end > since]

    def _score_row(
        self,
        window: _PublishedWindow,
        key: _ColumnAndMetric,
        scores: Sequence[float | None],
        finding_id: str | None = None,
    ) -> Row:
        identity = row_id(self._name, *key, window.end, window.seconds, finding_id)
        return (identity, self._name, *key, *scores, window.end, window.seconds, window.computed_on)

    def _scores(self, windows: Sequence[_PublishedWindow], at: int, series: _PublishedSeries) -> Floats:
        """[series, column] re_data's scores of a window against its look-back, whichever detector gave the verdict."""
        *past, current = (window.values_of(series) for window in (*self._past(windows, at), windows[at]))
        # The last column holds no value, so that there is one even without a past.
        with np.errstate(all="ignore"):
            return _statistics(current, np.column_stack([*past, np.full(len(current), np.nan)]))


def _as_cells(numbers: Floats) -> list[Any]:
    """The numbers as nested lists, with None for those that are not finite."""
    return cast(list[Any], np.where(np.isfinite(numbers), numbers, np.array(None)).tolist())


def _statistics(value: Floats, past: Floats) -> Floats:
    """[series, column], from z_score_value to last_third_quartile."""
    count = (~np.isnan(past)).sum(axis=-1)
    first, median, third = map(Ranked(past, count).quantile, (0.25, 0.5, 0.75))
    mean = median + np.nansum(past - median[:, None], axis=-1) / count
    from_mean = np.abs(past - mean[:, None])
    stddev = np.sqrt(np.nansum(from_mean**2, axis=-1) / (count - 1))
    mad = Ranked(np.abs(past - median[:, None]), count).median()
    mean_ad = np.nansum(from_mean, axis=-1) / count
    spread = np.where(mad > 0, (mad + _TINY) / 0.6745, 1.253314 * (mean_ad + _TINY))
    scores = np.where(count > 1, [(value - mean) / (stddev + _TINY), (value - median) / spread], np.nan)
    stddev[count < 2] = np.nan
    return np.column_stack([*scores, value, mean, median, stddev, mad, mean_ad, third - first, first, third])


def _digest(*parts: object) -> str:
    return row_id(*parts)[:16]


def _key_of(finding: Finding) -> _ColumnAndMetric:
    return finding.column or "", finding.metric or ""


def _is_about_the_total(finding: Finding) -> bool:
    """Whether an anomaly is about a value in re_data_z_score, and so takes that row's scores and id."""
    is_shown = not isinstance(finding.detail, Withheld)
    return is_shown and finding.kind != "restated" and not finding.dimension and not finding.variant


def _value_text(finding: Finding) -> str | None:
    return (
        None
        if finding.value is None
        else number(finding.value, unit_of(finding.metric, finding.series_definition))
    )
