"""One table's windows as rows of metrics, scores and anomalies."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import repeat

import numpy as np

from dq_dagster.history.periods import DatedRecord
from dq_dagster.model.finding import Finding, Withheld
from dq_dagster.monitoring.detectors.rolling import Ranked
from dq_dagster.monitoring.detectors.timeline import Floats
from dq_dagster.monitoring.detectors.tuning import CLASSIC_LEAST_WINDOWS
from dq_dagster.monitoring.metrics.builtin import unit_of
from dq_dagster.monitoring.readings import PresentDefinition
from dq_dagster.publishing.alerts import PublishedAlert
from dq_dagster.publishing.subjects import PublishedTable, in_utc, row_id, row_ids
from dq_dagster.warehouse.connection import Row
from dq_dagster.warehouse.writer import Batch
from dq_dagster.wording.numbers import number

#: Older windows have scores only if they have a finding. Scores take five times the room of the values.
SCORED_WINDOWS = 30

#: re_data's constant, by which a flat history gives a huge score and not none.
_TINY = 1e-10
#: The name that stands for a table metric's column, and a metric.
_ColumnAndMetric = tuple[str, str]


@dataclass(frozen=True)
class _PublishedWindow:
    start: datetime
    end: datetime
    computed_on: datetime
    is_complete: bool
    is_history: bool
    is_judged: bool
    #: Where each series is in `values`.
    places: Mapping[_ColumnAndMetric, int]
    values: Floats
    findings: Sequence[Finding]
    #: A digest of all that its rows of metrics are made from.
    digest: str

    @property
    def seconds(self) -> int:
        return int((self.end - self.start).total_seconds())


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
        places: dict[int, Mapping[_ColumnAndMetric, int]] = {}
        digests: dict[int, str] = {}
        self._by_grain: dict[str, list[_PublishedWindow]] = defaultdict(list)
        for grain, measured_at, record in records:
            if id(record.layout) not in places:
                shown = present.places_in(record.layout)
                places[id(record.layout)] = {
                    (column or "", metric): at for (column, metric), at in shown.items()
                }
                digests[id(record.layout)] = _digest(self._name, places[id(record.layout)])
            contents = (record.window, measured_at, record.complete, record.values[0].tobytes().hex())
            window = _PublishedWindow(
                in_utc(record.window.start),
                in_utc(record.window.end),
                in_utc(measured_at),
                record.complete,
                record.is_history,
                record.status is not None,
                places[id(record.layout)],
                # A copy, so that the segments' numbers can be let go.
                record.values[0].copy(),
                # Findings that differed only in a private segment have become alike.
                list({finding.id: finding for finding in record.findings}.values()),
                _digest(digests[id(record.layout)], *contents),
            )
            self._by_grain[grain].append(window)

    def metrics(self) -> Iterator[Batch]:
        for window in self._windows():
            yield Batch(window.digest, partial(self._metric_rows, window), len(window.places))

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
                of_total = self._scores(windows, at, list(map(_key_of, found))) if found else {}
                for finding in found:
                    key, dimension = _key_of(finding), finding.dimension and json.dumps(finding.dimension)
                    if _is_about_the_total(finding):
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

    def _metric_rows(self, window: _PublishedWindow) -> Iterator[Row]:
        values = window.values[list(window.places.values())]
        cells = np.where(np.isnan(values), np.array(None), values).tolist()
        ids = row_ids(f"{self._name} {window.start} {window.end}", window.places)
        shared = (window.start, window.end, window.seconds, window.computed_on, window.is_complete)
        columns, metrics = ([key[part] for key in window.places] for part in (0, 1))
        return zip(ids, repeat(self._name), columns, metrics, cells, *map(repeat, shared), strict=False)

    def _score_rows(self, windows: Sequence[_PublishedWindow], at: int) -> Iterator[Row]:
        for key, scores in self._scores(windows, at, list(windows[at].places)).items():
            if scores[0] is not None:
                yield self._score_row(windows[at], key, scores)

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

    def _scores(
        self, windows: Sequence[_PublishedWindow], at: int, keys: Sequence[_ColumnAndMetric]
    ) -> dict[_ColumnAndMetric, list[float | None]]:
        """re_data's scores of a window against its look-back, whichever detector gave the verdict."""
        current, past = windows[at], self._past(windows, at)
        columns = {
            identity: np.array([places.get(key, -1) for key in keys], int)
            for identity, places in {id(w.places): w.places for w in (*past, current)}.items()
        }
        values = [np.append(w.values, np.nan)[columns[id(w.places)]] for w in (*past, current)]
        # The last column holds no value, so that there is one even without a past.
        with np.errstate(all="ignore"):
            table = _statistics(values[-1], np.column_stack([*values[:-1], np.full(len(keys), np.nan)]))
        return dict(zip(keys, np.where(np.isfinite(table), table, np.array(None)).tolist(), strict=True))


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
    return None if finding.value is None else number(finding.value, unit_of(finding.metric))
