"""The default detector: a band around each metric, learnt from the table's own past.

docs/detection.md explains the method.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from dq_dagster.monitoring.detectors.auto.cast import cast_of, without_repeats
from dq_dagster.monitoring.detectors.auto.frame import Frame
from dq_dagster.monitoring.detectors.auto.memory import memory_for
from dq_dagster.monitoring.detectors.auto.parameters import DEFAULT_THRESHOLD, DEFAULTS, Parameters
from dq_dagster.monitoring.detectors.auto.table import learn_table
from dq_dagster.monitoring.detectors.timeline import Bands, Flags, Floats, Timeline

__all__ = ["DEFAULT_THRESHOLD", "bands", "bands_of_segments", "default_look_back"]

#: Segments times windows times series (or times the look-back) judged at once, which bounds the memory used.
_BATCH = 100_000


def default_look_back(grain: str | None) -> int:
    """How many earlier windows the detector makes full use of."""
    return memory_for(grain).span


def bands(
    timeline: Timeline, first: int, look_back: int, thresholds: Floats, parameters: Parameters = DEFAULTS
) -> Bands:
    """The usual range of every series in the windows from `first` on, each from its own look-back."""
    has_min_change = np.zeros(len(thresholds), bool)
    return bands_of_segments([timeline], first, look_back, thresholds, has_min_change, parameters)[0]


def bands_of_segments(
    timelines: Sequence[Timeline],
    first: int,
    look_back: int,
    thresholds: Floats,
    has_min_change: Flags,
    parameters: Parameters = DEFAULTS,
) -> list[Bands]:
    """The same for several segments of a table at once. A series with a `min_change` gets no other floor."""
    series, windows, look_back = timelines[0].series, len(timelines[0].starts), max(look_back, 1)
    kept = without_repeats(series, has_min_change)
    cast = cast_of(tuple(series[at] for at in kept.tolist()), parameters)
    shape = (len(timelines), max(windows - first, 0), len(series))
    parts = (*np.full((3, *shape), np.nan), np.zeros(shape, np.int8), np.zeros(shape, bool))
    ready = np.zeros(shape[:2], bool)
    span = memory_for(timelines[0].grain, look_back).span
    # NaN stands for "unknown" throughout, so numpy need not warn of it. The setting is per thread.
    with np.errstate(all="ignore"):
        for start, stop in _batches(first, windows, max(_BATCH // len(kept), look_back), look_back, span):
            oldest, judged = max(start - look_back, 0), slice(start - first, stop - first)
            step = max(_BATCH // max((stop - oldest) * len(kept), (stop - start) * look_back), 1)
            for some in (slice(at, at + step) for at in range(0, len(timelines), step)):
                cut = [timeline.between(oldest, stop) for timeline in timelines[some]]
                frame = Frame(cut, kept, look_back, start - oldest, parameters)
                *learnt, ready[some, judged] = learn_table(
                    frame, cast, thresholds[kept], has_min_change[kept]
                )
                for part, values in zip(parts, learnt, strict=True):
                    part[some, judged, kept] = np.asarray(values).swapaxes(1, 2)
    return list(map(Bands._make, zip(*parts, ready, strict=True)))


def _batches(first: int, end: int, step: int, look_back: int, span: int) -> Iterator[tuple[int, int]]:
    """Runs of windows that can be judged together without any of them reading beyond its look-back."""
    while first < end:
        stop = min(first + step, end)
        if look_back < span:
            stop = min(stop, max(first, look_back) + 1)
        yield first, stop
        first = stop
