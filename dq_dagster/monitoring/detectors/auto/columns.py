"""What the metrics of one column tell each other: its mean, its scatter, its sample size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dq_dagster.monitoring.detectors.auto.forecast import Forecast, learn_forecast
from dq_dagster.monitoring.detectors.auto.frame import Frame
from dq_dagster.monitoring.detectors.auto.memory import RECENT
from dq_dagster.monitoring.detectors.rolling import Array, Indices, filled, total
from dq_dagster.monitoring.detectors.timeline import Flags

NUMBER_METRICS = ("min", "avg", "max", "stddev", "variance", "sum")
LENGTH_METRICS = ("min_length", "avg_length", "max_length")
#: A text's standard deviation, as a share of the most that its shortest, mean and longest lengths allow.
_LENGTH_DEVIATION = 0.7
#: A series that rises in this share of its steps is climbing.
_CLIMBING = 0.85


class SizedValues(NamedTuple):
    """[series, window] Values of metrics, and the number of rows that each was taken from."""

    values: Array
    sizes: Array


@dataclass(frozen=True)
class SeriesBatch:
    """Series in a column's units, with what its other metrics say. Arrays are [series, judged window]."""

    metrics: tuple[str, ...]
    #: [series, 1] Whether the column's name says that its numbers are labels.
    labels: Flags
    #: The judged windows' own values.
    values: Array
    forecast: Forecast
    #: [series] The place in this batch of the column's mean and of its minimum; -1 if it is not measured.
    mean_row: Indices
    min_row: Indices
    #: The usual standard deviation among a window's rows, and the window's own; NaN if not measured.
    deviation: Array
    deviation_now: Array
    #: The judged window's rows that are not null, and how much noisier it is for having fewer than usual.
    sample_size: Array
    noise_factor: Array
    #: [judged window] The window's rows as a share of the usual rows.
    fullness: Array
    #: Whether the series nearly always rises, as ids and clocks do.
    climbing: Flags
    #: Whether most of the last few windows gave it no value.
    paused: Flags

    def having(self, *metrics: str) -> Flags:
        """[series, 1] Whether each series is one of these metrics."""
        return np.array([metric in metrics for metric in self.metrics])[:, None]

    def of_mean(self, values: Array) -> Array:
        """For each series, the row of `values` that belongs to its column's mean."""
        return _pick(values, self.mean_row)

    def of_min(self, values: Array) -> Array:
        return _pick(values, self.min_row)


def batch_series(
    frame: Frame, series: Sequence[tuple[str | None, str]], past: SizedValues, judged: SizedValues
) -> SeriesBatch:
    first, rows, values = frame.first, {key: row for row, key in enumerate(series)}, past.values
    noise_factor, judged_noise_factor = frame.noise_factors_of(past.sizes, judged.sizes)
    forecast = learn_forecast(frame, values, noise_factor, relative=True)

    def sibling(of_numbers: str, of_lengths: str) -> Indices:
        names = dict.fromkeys(NUMBER_METRICS, of_numbers) | dict.fromkeys(LENGTH_METRICS, of_lengths)
        return np.array([rows.get((column, names.get(metric, "")), -1) for column, metric in series])

    mean, stddev = sibling("avg", "avg_length"), sibling("stddev", "")
    shortest, longest = sibling("", "min_length"), sibling("", "max_length")

    def deviation(of: Array) -> Array:
        middle = _pick(of, mean)
        widest = np.sqrt(np.maximum((_pick(of, longest) - middle) * (middle - _pick(of, shortest)), 0))
        return np.maximum(filled(_pick(of, stddev), _LENGTH_DEVIATION * widest), 0)

    taught = frame.teaching(values)
    steps = np.diff(taught, prepend=np.nan)
    rises, moves = (total(flags, frame.memory.errors, first) for flags in (steps > 0, ~np.isnan(steps)))
    return SeriesBatch(
        metrics=tuple(metric for _, metric in series),
        labels=np.array(
            [
                [(column or "").lower().endswith("_id") and metric in NUMBER_METRICS]
                for column, metric in series
            ]
        ),
        values=judged.values,
        forecast=forecast,
        mean_row=mean,
        min_row=sibling("min", ""),
        deviation=deviation(forecast.expected),
        deviation_now=deviation(judged.values),
        sample_size=np.maximum(judged.sizes, 1),
        noise_factor=judged_noise_factor,
        fullness=filled(frame.judged_rows / frame.usual_rows[first:], 1.0),
        climbing=(moves >= RECENT) & (rises >= _CLIMBING * moves),
        paused=2 * total(~np.isnan(taught), RECENT, first) < RECENT,
    )


def _pick(values: Array, rows: Indices) -> Array:
    return np.where(rows[:, None] >= 0, values[rows], np.nan)
