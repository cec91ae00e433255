"""The default detector: a band around each metric, learnt from the table's own past.

docs/detection.md explains the method.
"""

from collections.abc import Iterator
from dataclasses import fields

import numpy as np

from dq_dagster.monitoring.detectors.auto.frame import Frame
from dq_dagster.monitoring.detectors.auto.memory import memory_for
from dq_dagster.monitoring.detectors.auto.table import learn_table
from dq_dagster.monitoring.detectors.auto.tolerances import DEFAULT_THRESHOLD
from dq_dagster.monitoring.detectors.timeline import Bands, Floats, Timeline

__all__ = ["DEFAULT_THRESHOLD", "bands", "default_look_back"]

#: Windows times series (or times the look-back) judged at once, which bounds the memory used.
_BATCH = 400_000


def default_look_back(grain: str | None) -> int:
    """How many earlier windows the detector makes full use of."""
    return memory_for(grain).span


def bands(timeline: Timeline, first: int, look_back: int, thresholds: Floats) -> Bands:
    """The usual range of every series in the windows from `first` on, each from its own look-back."""
    windows, width = timeline.values.shape
    look_back = max(look_back, 1)
    memory = memory_for(timeline.grain, look_back)
    shape = (max(windows - first, 0), width)
    expected, low, high = (np.full(shape, np.nan) for _ in range(3))
    found = Bands(
        expected,
        low,
        high,
        np.zeros(shape, dtype=np.int8),
        np.zeros(shape, dtype=bool),
        np.zeros(shape[0], dtype=bool),
    )
    step = max(_BATCH // max(width, look_back), 1)
    # NaN stands for "unknown" throughout, so numpy need not warn of it. The setting is per thread.
    with np.errstate(all="ignore"):
        for start, stop in _batches(first, windows, step, look_back, memory.span):
            oldest = max(start - look_back, 0)
            frame = Frame.of(timeline.between(oldest, stop), memory, look_back, start - oldest)
            batch = learn_table(frame, thresholds)
            for field in fields(Bands):
                getattr(found, field.name)[start - first : stop - first] = getattr(batch, field.name)
    return found


def _batches(first: int, end: int, step: int, look_back: int, span: int) -> Iterator[tuple[int, int]]:
    """Runs of windows that can be judged together without any of them reading beyond its look-back."""
    while first < end:
        stop = min(first + step, end)
        if look_back < span:
            stop = min(stop, max(first, look_back) + 1)
        yield first, stop
        first = stop
