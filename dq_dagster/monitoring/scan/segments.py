"""Dimension values that a window's scan did not return, though earlier windows had them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from dq_dagster.model.series import Segment
from dq_dagster.model.window import Window, WindowRecord
from dq_dagster.monitoring.detectors.timeline import Floats
from dq_dagster.monitoring.metrics.builtin import FRESHNESS
from dq_dagster.monitoring.metrics.plan import MetricPlan
from dq_dagster.monitoring.scan.measuring import values_of_no_rows

#: For how many windows a value without rows counts as zero, before it is taken to be retired.
_PATIENCE = {"hour": 168, "day": 14}
_DEFAULT_PATIENCE = 7

MeasureOnly = Callable[[Sequence[Window], Sequence[Segment]], list[WindowRecord]]


def patience(grain: str) -> int:
    return _PATIENCE.get(grain, _DEFAULT_PATIENCE)


def add_absent_segments(
    plan: MetricPlan,
    grain: str,
    stored: Sequence[WindowRecord],
    fresh: Sequence[WindowRecord],
    measure_only: MeasureOnly,
) -> list[WindowRecord]:
    """Give each fresh record the values that recent windows had and it lacks.

    Below the cap they have no rows. At the cap they may merely be small now, so those that were
    once well above it are measured in one more query, and the others are let go.
    """
    absent = dict(_absent(plan, patience(grain), stored, fresh))
    capped = [record.window for record in fresh if record.left_out and absent[record.window]]
    wanted = list(dict.fromkeys(segment for window in capped for segment in absent[window]))
    remeasured: dict[tuple[Window, Segment], Floats] = {
        (record.window, segment): values
        for record in (measure_only(capped, wanted) if capped else ())
        for segment, values in zip(record.segments, record.values[1:], strict=True)
    }
    freshness = [at for at, measure in enumerate(plan.measures) if measure.metric is FRESHNESS]

    def values_of(window: Window, segment: Segment) -> Floats:
        if (window, segment) in remeasured:
            return remeasured[window, segment]
        # A segment without rows keeps ageing, so that a rule on its freshness fails.
        last, row = absent[window][segment]
        values = values_of_no_rows(plan)
        for at in freshness:
            if (series := plan.layout.series[at]) in last.layout.series:
                silence = (window.end - last.window.end).total_seconds()
                values[at] = last.values[row, last.layout.series.index(series)] + silence
        return values

    return [
        replace(
            record,
            segments=(*record.segments, *absent[record.window]),
            values=np.vstack(
                [record.values, *(values_of(record.window, key) for key in absent[record.window])]
            ),
        )
        for record in fresh
    ]


def _absent(
    plan: MetricPlan, patience: int, stored: Sequence[WindowRecord], fresh: Sequence[WindowRecord]
) -> Iterator[tuple[Window, dict[Segment, tuple[WindowRecord, int]]]]:
    """Each fresh window's absent segments, with the record and its row in which each last had rows."""
    cap = plan.table.settings.max_dimension_values
    fresh_windows = {record.window for record in fresh}
    records = {r.window: r for r in (*stored, *fresh) if r.layout.dimensions == plan.layout.dimensions}
    #: When each value last had rows, and how many.
    last_seen: dict[Segment, tuple[int, float]] = {}
    last_place: dict[Segment, tuple[WindowRecord, int]] = {}
    for at, window in enumerate(sorted(records)):
        record = records[window]
        rows = dict(zip(record.segments[:cap], record.values[1:, 0].tolist(), strict=False))
        last_seen = {segment: seen for segment, seen in last_seen.items() if at - seen[0] <= patience}
        if window in fresh_windows:
            floor = 2 * min(rows.values()) if record.left_out else 0
            missing = [key for key, (_, count) in last_seen.items() if key not in rows and count >= floor]
            missing.sort(key=lambda key: (-last_seen[key][1], str(key)))
            yield window, {key: last_place[key] for key in missing[:cap]}
        last_seen.update((segment, (at, count)) for segment, count in rows.items() if count)
        last_place.update((segment, (record, row)) for row, segment in enumerate(rows, 1) if rows[segment])
