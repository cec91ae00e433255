"""Holding each reported window to the rules and the detectors. A verdict rests on earlier windows only."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import takewhile

import numpy as np

from dq_dagster.model.finding import Finding
from dq_dagster.model.results import Outcome, WindowResult, outcome_of
from dq_dagster.model.series import Segment
from dq_dagster.model.window import Window, WindowRecord
from dq_dagster.monitoring.checks.anomalies import Anomalies
from dq_dagster.monitoring.checks.grid import Grid
from dq_dagster.monitoring.checks.rules import SkippedRule, check_rules
from dq_dagster.monitoring.checks.segment_series import SegmentSeries
from dq_dagster.monitoring.detectors.classic import MIN_HISTORY
from dq_dagster.monitoring.detectors.timeline import Floats
from dq_dagster.monitoring.detectors.tuning import Detector
from dq_dagster.project.config.rules import BoundsRule, ChangeRule
from dq_dagster.wording import counted, listed
from dq_dagster.wording.series import segment_label


@dataclass
class _Verdict:
    """What is known about a window, as its total and its segments are judged one after another."""

    record: WindowRecord
    bands: Floats
    ready: bool = False
    checked_rules: bool = False
    broken_rules: list[Finding] = field(default_factory=list)
    anomalies: list[Finding] = field(default_factory=list)
    skipped_rules: dict[SkippedRule, None] = field(default_factory=dict)
    learning: list[str] = field(default_factory=list)


def judge(
    grid: Grid,
    reported: Collection[Window],
    of_total: Sequence[Detector],
    of_segments: Sequence[Detector],
    clock: datetime,
) -> list[WindowResult]:
    verdicts = {
        at: _Verdict(record, np.full((2, *record.values.shape), np.nan))
        for at, record in enumerate(grid.records)
        if record and record.window in reported
    }
    _judge_segment(grid, None, verdicts, of_total, clock)
    for segment in dict.fromkeys(
        segment for verdict in verdicts.values() for segment in verdict.record.segments
    ):
        _judge_segment(grid, segment, verdicts, of_segments, clock)
    return [_result(grid, at, verdict, of_total[0].look_back) for at, verdict in verdicts.items()]


def _judge_segment(
    grid: Grid,
    segment: Segment | None,
    verdicts: dict[int, _Verdict],
    detectors: Sequence[Detector],
    clock: datetime,
) -> None:
    places = {at: row for at, row in grid.places(segment) if at in verdicts}
    subject = SegmentSeries(grid, segment, grid.values(segment), list(places))
    for at, result in check_rules(subject, clock):
        if isinstance(result, SkippedRule):
            verdicts[at].skipped_rules[result] = None
        else:
            verdicts[at].checked_rules = True
            verdicts[at].broken_rules += filter(None, [result])

    anomalies = Anomalies(subject, detectors) if len(grid.places(segment)) > MIN_HISTORY else None
    for at, row in places.items():
        verdict = verdicts[at]
        if anomalies is None or not anomalies.is_ready(at):
            verdict.learning += [segment_label(subject.dimension)] if subject.dimension else []
            continue
        verdict.bands[:, row] = anomalies.bands(at)
        verdict.ready |= segment is None
        # An empty window gets one finding at most, not one for each dimension value.
        if segment is None or verdict.record.values[0, 0] > 0:
            verdict.anomalies += anomalies.findings(at)


def _result(grid: Grid, at: int, verdict: _Verdict, look_back: int) -> WindowResult:
    record, zone = verdict.record, grid.schedule.calendar.zone
    if not record.complete:
        anomalies = Outcome("skipped", "The window has not ended, so it is held to max rules only.")
    elif grid.is_doubled[at]:
        anomalies = Outcome("skipped", "The clocks went back, so the window holds two hours of rows.")
    elif verdict.ready or verdict.anomalies:
        anomalies = outcome_of(verdict.anomalies)
    else:
        anomalies = Outcome("learning", _why_learning(grid, at, look_back))

    notes = [skipped.note for skipped in verdict.skipped_rules]
    if verdict.learning and verdict.ready:
        notes.append(f"Still learning, and not judged: {listed(verdict.learning)}.")
    if record.left_out:
        cap = grid.plan.table.settings.max_dimension_values
        notes.append(
            f"Dimension values are capped at the {cap:,} largest (max_dimension_values); "
            f"{record.left_out:,} more count in the total only."
        )
    rules = outcome_of(verdict.broken_rules)
    must_wait = any(
        isinstance(rule, ChangeRule) or (isinstance(rule, BoundsRule) and rule.min > -np.inf)
        for rule in grid.plan.rules
    )
    if must_wait and not record.complete and not verdict.broken_rules:
        rules = anomalies
    elif verdict.skipped_rules and not verdict.checked_rules:
        rules = Outcome("skipped", notes[0])
    unchecked = frozenset((skipped.column, skipped.metric) for skipped in verdict.skipped_rules)
    findings = (*verdict.broken_rules, *verdict.anomalies)
    start, end = record.window.start.astimezone(zone), record.window.end.astimezone(zone)
    result = WindowResult(start, end, rules, anomalies, findings, tuple(notes), unchecked)
    stored = replace(record, status=result.status, findings=findings, bands=verdict.bands)
    return replace(result, rechecked=record.window not in grid.schedule.asked, record=stored)


def _why_learning(grid: Grid, at: int, look_back: int) -> str:
    record = grid.records[at]
    if record and not record.begun:
        return "The table has no rows up to the end of this window."
    known = int(grid.is_history[max(at - look_back, 0) : at].sum())
    silence = sum(
        1
        for _ in takewhile(
            lambda r: r and r.begun and not r.values[0, 0], grid.records[at::-1][: look_back + 1]
        )
    )
    if silence > MIN_HISTORY:
        return f"The table has had no rows for {counted(silence, 'window')} or more. It is judged again once it has."
    if known == look_back:
        return (
            f"The look-back holds only {counted(known, 'window')}, too few to judge by. "
            "Raise anomaly_detection_look_back_days."
        )
    return f"The history has {counted(known, 'earlier window')}, too few to judge by."
