"""The judge stage: holding measured windows to rules and detectors. It reads and writes nothing."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime

from dq_dagster.model.results import Outcome, TableResult
from dq_dagster.model.window import Window
from dq_dagster.monitoring.checks.anomalies import LearnBands
from dq_dagster.monitoring.checks.grid import Grid
from dq_dagster.monitoring.checks.judging import judge
from dq_dagster.monitoring.detectors.tuning import Detector, detectors_for
from dq_dagster.monitoring.metrics.plan import MetricPlan
from dq_dagster.monitoring.scan.measuring import without_infinities
from dq_dagster.monitoring.scan.segments import patience
from dq_dagster.monitoring.stages.judge_past import PastReview
from dq_dagster.monitoring.stages.unmeasured import report_unmeasured
from dq_dagster.monitoring.stages.values import Judgement, Measurement
from dq_dagster.monitoring.windows import look_back
from dq_dagster.monitoring.windows.schedule import Schedule
from dq_dagster.project.config.rules import ChangeRule
from dq_dagster.project.config.settings import ProjectSettings
from dq_dagster.wording import counted
from dq_dagster.wording.windows import window_label

_PURGED = "The window's rows have been purged. What was stored is kept."


def history_depth(metrics: MetricPlan, schedule: Schedule, settings: ProjectSettings) -> int:
    """How many earlier windows a verdict rests on."""
    of_total, of_segments = _choose_detectors(metrics, schedule, settings)
    return max(
        *(detector.look_back for detector in (*of_total, *of_segments)),
        *(rule.periods_ago for rule in metrics.rules if isinstance(rule, ChangeRule)),
        patience(schedule.grain) if metrics.dimensions else 0,
    )


def judge_table(
    measurement: Measurement, settings: ProjectSettings, clock: datetime, learn: LearnBands | None = None
) -> Judgement:
    """Give a verdict to each window that was measured for one. A trial supplies its own bands by `learn`."""
    plan = measurement.plan
    table, metrics, schedule, windows = plan.table, plan.metrics, plan.schedule, plan.windows
    of_total, of_segments = _choose_detectors(metrics, schedule, settings)
    past, verdicts = PastReview(measurement, of_total, clock), []
    if past.to_judge:
        timeline = look_back.lay_out(schedule, past.to_judge, windows.depth, windows.stored)
        grid = Grid(metrics, schedule, timeline, past.records, set(past.to_judge))
        verdicts = judge(grid, of_total, of_segments, clock, windows.bookmark.expectations, learn)

    kept = dict.fromkeys(schedule.asked & past.purged.keys(), Outcome("skipped", _PURGED))
    reported = [*report_unmeasured(schedule, kept), *map(past.complete, verdicts)]
    purged = {w: rows for w, rows in past.purged.items() if rows != windows.stored[w].rows_after_purge}
    prunes = settings.history_retention_days is not None
    required = look_back.required_history(table.settings, schedule, windows.depth, clock) if prunes else None
    result = TableResult(
        table.id,
        table.name,
        tuple(sorted(reported, key=lambda window: window.start.timestamp())),
        notes=(
            *metrics.notes,
            *plan.policy.notes,
            *_note_undated(measurement),
            *_note_purge(schedule, purged),
        ),
        whole_table=metrics.axis.is_whole,
        baseline=windows.bookmark.baseline,
        last_verdict_end=windows.bookmark.last_verdict_end,
        required_history=required,
    )
    unreported = [
        replace(record, values=without_infinities(record.values))
        for window, record in measurement.look_back.items()
        if window not in past.to_judge
    ]
    sound = (window.record.window for window in result.windows if window.record and not window.findings)
    return Judgement(
        result,
        plan.shape,
        bookmark=windows.bookmark,
        read_at=windows.read_at,
        unreported=unreported,
        purged=purged,
        mended=[window for window in sound if window in windows.stored and windows.stored[window].findings],
        watch=past.next_watch(),
    )


def _note_undated(measurement: Measurement) -> Iterator[str]:
    counts = [r.undated_rows for r in measurement.to_judge.values() if r.undated_rows is not None]
    if counts and counts[-1]:
        time_filter = measurement.plan.table.settings.time_filter
        yield f"{time_filter} is null in {counted(counts[-1], 'row')}, which no window holds and no check reads."


def _note_purge(schedule: Schedule, purged: Collection[Window]) -> Iterator[str]:
    if purged:
        newest = window_label(*(edge.astimezone(schedule.calendar.zone) for edge in max(purged)))
        yield f"Old rows have been purged, up to {newest}. What was stored for them is kept."


def _choose_detectors(
    metrics: MetricPlan, schedule: Schedule, settings: ProjectSettings
) -> tuple[list[Detector], list[Detector]]:
    """The detectors for the total's series, and those for the segments' series."""
    days = settings.anomaly_detection_look_back_days
    of_segments = detectors_for(metrics, schedule, days, of_segments=True) if metrics.dimensions else []
    return detectors_for(metrics, schedule, days, of_segments=False), of_segments
