"""The judge stage: holding measured windows to rules and detectors. It reads and writes nothing."""

from collections.abc import Sequence
from datetime import datetime

from dq_dagster.model.results import TableResult
from dq_dagster.monitoring.checks.grid import Grid
from dq_dagster.monitoring.checks.judging import judge
from dq_dagster.monitoring.detectors.tuning import Detector, detectors_for
from dq_dagster.monitoring.metrics.plan import Plan
from dq_dagster.monitoring.scan.segments import patience
from dq_dagster.monitoring.stages.unmeasured import report_unmeasured
from dq_dagster.monitoring.stages.values import Judgement, Measurement
from dq_dagster.monitoring.windows import look_back
from dq_dagster.monitoring.windows.schedule import Schedule
from dq_dagster.project.config.rules import ChangeRule
from dq_dagster.project.config.settings import ProjectSettings


def judge_tables(
    measurements: Sequence[Measurement], settings: ProjectSettings, clock: datetime
) -> list[Judgement]:
    """Judge a group of tables, all of which have been measured. A check that compares tables belongs here."""
    return [_judge_table(measurement, settings, clock) for measurement in measurements]


def history_depth(metrics: Plan, schedule: Schedule, settings: ProjectSettings) -> int:
    """How many earlier windows a verdict rests on."""
    of_total, of_segments = _choose_detectors(metrics, schedule, settings)
    return max(
        *(detector.look_back for detector in (*of_total, *of_segments)),
        *(rule.periods_ago for rule in metrics.rules if isinstance(rule, ChangeRule)),
        patience(schedule.grain) if metrics.dimensions else 0,
    )


def _judge_table(measurement: Measurement, settings: ProjectSettings, clock: datetime) -> Judgement:
    plan = measurement.plan
    table, metrics, schedule = plan.table, plan.metrics, plan.schedule
    records = {**plan.stored, **measurement.look_back, **measurement.to_judge}
    timeline = look_back.lay_out(schedule, sorted(measurement.to_judge), plan.depth, plan.stored)
    of_total, of_segments = _choose_detectors(metrics, schedule, settings)
    judged = judge(
        Grid(metrics, schedule, timeline, records), set(measurement.to_judge), of_total, of_segments, clock
    )
    windows = sorted([*report_unmeasured(schedule), *judged], key=lambda window: window.start.timestamp())
    prunes = settings.history_retention_days is not None
    required = look_back.required_history(table.settings, schedule, plan.depth, clock) if prunes else None
    result = TableResult(
        table.id,
        table.name,
        tuple(windows),
        notes=(*metrics.notes, *plan.policy.notes),
        whole_table=metrics.axis.is_whole,
        baseline=plan.baseline,
        need=required,
    )
    return Judgement(result, plan.shape, plan, tuple(measurement.look_back.values()))


def _choose_detectors(
    metrics: Plan, schedule: Schedule, settings: ProjectSettings
) -> tuple[list[Detector], list[Detector]]:
    """Those of the total, and those of the segments."""
    days = settings.anomaly_detection_look_back_days
    of_segments = detectors_for(metrics, schedule, days, of_segments=True) if metrics.dimensions else []
    return detectors_for(metrics, schedule, days, of_segments=False), of_segments
