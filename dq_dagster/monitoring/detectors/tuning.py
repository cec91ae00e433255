"""Each series' detector, as the table's settings and rules leave it, and the bands that they give together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dq_dagster.monitoring.detectors import auto, classic
from dq_dagster.monitoring.detectors.timeline import Bands, Flags, Floats, Timeline
from dq_dagster.monitoring.metrics.plan import MetricPlan
from dq_dagster.monitoring.windows.schedule import Schedule
from dq_dagster.project.config.rules import TuningRule

CLASSIC_LOOK_BACK = timedelta(days=30)
CLASSIC_LEAST_WINDOWS = 12
#: The parts of bands that have a value for each series.
_BY_SERIES = ("expected", "low", "high", "rhythm", "excused")


@dataclass(frozen=True)
class Detector:
    name: str
    threshold: float
    direction: str
    #: The smallest change to report, in the metric's units. None leaves that to the detector.
    min_change: float | None
    severity: str
    look_back: int
    #: False for a series that is measured but not judged.
    enabled: bool


class WindowBands(NamedTuple):
    """[series] The bands of one window, as the settings leave them. They are NaN where a series is not judged."""

    expected: Floats
    low: Floats
    high: Floats
    rhythm: NDArray[np.int8]
    excused: Flags
    #: The row count's lower bound before `min_change` is applied, which excuses no empty window.
    fewest_rows: float
    is_ready: bool

    def narrowed(self, series: int, bound: float, *, is_upper: bool) -> "WindowBands":
        """The same bands, with one side of one of them no further out than `bound`."""
        low, high = self.low.copy(), self.high.copy()
        if is_upper:
            high[series] = min(high[series], bound)
        else:
            low[series] = max(low[series], bound)
        return self._replace(low=low, high=high)

    def overlaid(self, places: Sequence[int], others: "WindowBands") -> "WindowBands":
        """The same bands, with `others` for the series at these places."""
        parts = {name: getattr(self, name).copy() for name in _BY_SERIES}
        for name, part in parts.items():
            part[places] = getattr(others, name)
        return self._replace(**parts)


def detectors_for(
    plan: MetricPlan, schedule: Schedule, look_back_days: int | None, *, of_segments: bool
) -> list[Detector]:
    """A detector for each of the plan's series."""
    tuning: dict[int, list[TuningRule]] = {}
    for rule in plan.rules:
        if isinstance(rule, TuningRule) and (of_segments or not rule.per_dimension):
            for at in plan.covered_by(rule):
                tuning.setdefault(at, []).append(rule)
    tune = cache(partial(_tune, plan, schedule, look_back_days))
    detectors = {m.series[:2]: tune(*tuning.get(at, ())) for at, m in enumerate(plan.measures)}
    # "Null or empty" includes the NULLs, so it would report the very change that the rule on them lets pass.
    for (column, metric), detector in detectors.items():
        of_nulls = detectors.get((column, "nulls_percent")) if metric == "missing_percent" else None
        if of_nulls and of_nulls.min_change and detector.name == "auto" and detector.min_change is None:
            detectors[column, metric] = replace(detector, min_change=of_nulls.min_change)
    return list(detectors.values())


def detector_of_share(plan: MetricPlan, schedule: Schedule, column: str, metric: str) -> Detector:
    """The settings for a share of a column. Shares have a model of their own, whichever detector this names."""
    rules = (
        rule
        for rule in plan.rules
        if isinstance(rule, TuningRule) and not rule.per_dimension
        if rule.metric in (None, metric) and rule.column in (None, column)
    )
    return _tune(plan, schedule, None, *rules)


def _tune(plan: MetricPlan, schedule: Schedule, look_back_days: int | None, *rules: TuningRule) -> Detector:
    """The table's detector as these rules leave it. Later rules override earlier ones."""
    table = plan.table.settings
    settings = table.anomaly_detector
    for rule in rules:
        settings = settings.overridden_by(rule.detector) if rule.detector else settings
    name = settings.name or "auto"
    threshold = settings.whisker_boundary_multiplier if name == "boxplot" else settings.threshold
    return Detector(
        name,
        classic.DEFAULT_THRESHOLDS.get(name, auto.DEFAULT_THRESHOLD) if threshold is None else threshold,
        settings.direction or "both",
        settings.min_change,
        settings.severity or ("error" if table.blocking else "warn"),
        _look_back(name, schedule, look_back_days),
        enabled=not rules or rules[-1].detector is not None,
    )


def learn_bands(
    timelines: Sequence[Timeline], first: int, detectors: Sequence[Detector]
) -> list[list[WindowBands]]:
    """For each of some segments of a table, the bands of each window from `first` on."""
    least = np.array([detector.min_change or 0.0 for detector in detectors])
    is_enabled = np.array([detector.enabled for detector in detectors])

    def by_window(raw: Bands) -> list[WindowBands]:
        is_judged = is_enabled & raw.ready[:, None]
        low = np.where(is_judged, np.minimum(raw.low, raw.expected - least), np.nan)
        high = np.where(is_judged, np.maximum(raw.high, raw.expected + least), np.nan)
        parts = (raw.expected, low, high, raw.rhythm, raw.excused, raw.low[:, 0].tolist(), raw.ready.tolist())
        return list(map(WindowBands._make, zip(*parts, strict=True)))

    return list(map(by_window, _combine_detectors(timelines, first, detectors)))


def _combine_detectors(
    timelines: Sequence[Timeline], first: int, detectors: Sequence[Detector]
) -> list[Bands]:
    """Each series' band from its own detector. Whether a window is ready is for row_count's detector to say."""
    combined: list[Bands] = []
    for name, look_back in dict.fromkeys((detector.name, detector.look_back) for detector in detectors):
        mine = np.array([detector.name == name for detector in detectors])
        default = classic.DEFAULT_THRESHOLDS.get(name, auto.DEFAULT_THRESHOLD)
        thresholds = np.where(mine, [detector.threshold for detector in detectors], default)
        if name == "auto":
            has_min_change = np.array([detector.min_change is not None for detector in detectors])
            learnt = auto.bands_of_segments(timelines, first, look_back, thresholds, has_min_change)
        else:
            learnt = [classic.bands(name, timeline, first, look_back, thresholds) for timeline in timelines]
        for so_far, bands in zip(combined, learnt, strict=False):
            for part in _BY_SERIES:
                np.copyto(getattr(so_far, part), getattr(bands, part), where=mine)
        combined = combined or learnt
    return combined


def _look_back(name: str, schedule: Schedule, days: int | None) -> int:
    if days is not None:
        return math.ceil(timedelta(days=days) / schedule.typical_length)
    if name == "auto":
        return auto.default_look_back(None if schedule.span else schedule.calendar.grain)
    return max(math.ceil(CLASSIC_LOOK_BACK / schedule.typical_length), CLASSIC_LEAST_WINDOWS)
