"""Holding each reported window to the rules and the detectors. A verdict rests on earlier windows only."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np

from dq_dagster.model.finding import Finding
from dq_dagster.model.level import Departure, Expectation
from dq_dagster.model.results import Outcome, WindowResult, outcome_of
from dq_dagster.model.series import Segment
from dq_dagster.model.window import WindowRecord
from dq_dagster.monitoring.checks.anomalies import Detection, LearnBands, detect
from dq_dagster.monitoring.checks.grid import Grid
from dq_dagster.monitoring.checks.rules import SkippedRule, check_rules, skip_unmeasured_segments
from dq_dagster.monitoring.checks.segment_series import SegmentSeries
from dq_dagster.monitoring.checks.shares import check_shares
from dq_dagster.monitoring.detectors.classic import MIN_HISTORY
from dq_dagster.monitoring.detectors.timeline import Floats
from dq_dagster.monitoring.detectors.tuning import Detector
from dq_dagster.project.config.rules import BoundsRule, ChangeRule, MatchRule
from dq_dagster.wording import counted, listed
from dq_dagster.wording.series import segment_label

#: Segments times windows times series that are judged together, which bounds the memory used.
_VALUES_AT_ONCE = 500_000
_NOT_ENDED = Outcome("skipped", "The window has not ended, so it is held to max rules only.")


@dataclass
class _DraftVerdict:
    """What is known about a window, as its total and its segments are judged one after another."""

    record: WindowRecord
    bands: Floats
    #: What the detectors made of the total.
    of_total: Detection | Outcome | None = None
    broken_rules: list[Finding] = field(default_factory=list)
    skipped_rules: dict[SkippedRule, None] = field(default_factory=dict)
    anomalies: list[Finding] = field(default_factory=list)
    departures: list[Departure] = field(default_factory=list)
    #: The labels of the segments that are too young to judge.
    young_segments: list[str] = field(default_factory=list)


def judge(
    grid: Grid,
    of_total: Sequence[Detector],
    of_segments: Sequence[Detector],
    clock: datetime,
    expectations: Sequence[Expectation] = (),
    learn: LearnBands | None = None,
) -> list[WindowResult]:
    """A verdict on each of the grid's windows to judge, oldest first. There is one detector for each series."""
    records = {at: grid.record_of(at) for at in grid.to_judge}
    verdicts = {
        at: _DraftVerdict(record, np.full((2, *record.values.shape), np.nan))
        for at, record in records.items()
    }
    for subjects in _in_batches(grid, verdicts):
        for subject in subjects:
            _add_rule_results(verdicts, subject, clock, expectations)
        detectors = of_total if subjects[0].segment is None else of_segments
        for subject, at, found in _detect(subjects, detectors, expectations, learn):
            _add_detection(verdicts[at], grid.places(subject.segment)[at], subject, found)
    detected = {at: each.anomalies for at, each in verdicts.items() if isinstance(each.of_total, Detection)}
    for at, findings in check_shares(grid, detected, of_total[0].look_back, expectations):
        verdicts[at].anomalies += findings
    return [_conclude(grid, at, verdict, of_total) for at, verdict in verdicts.items()]


def _in_batches(grid: Grid, reported: Collection[int]) -> Iterator[list[SegmentSeries]]:
    """The total, and then the segments of the reported windows, as many at a time as memory allows."""
    segments = list(dict.fromkeys(segment for at in reported for segment in grid.record_of(at).segments))
    size = max(_VALUES_AT_ONCE // (len(grid.windows) * len(grid.plan.measures)), 1)
    batches: list[Sequence[Segment | None]] = [
        segments[at : at + size] for at in range(0, len(segments), size)
    ]
    for batch in [[None], *batches]:
        yield [
            SegmentSeries(grid, each, grid.values(each), [at for at in grid.places(each) if at in reported])
            for each in batch
        ]


def _add_rule_results(
    verdicts: Mapping[int, _DraftVerdict],
    subject: SegmentSeries,
    clock: datetime,
    expectations: Sequence[Expectation],
) -> None:
    for at, result in check_rules(subject, clock):
        if isinstance(result, SkippedRule):
            verdicts[at].skipped_rules[result] = None
        elif result and not any(expectation.covers(result) for expectation in expectations):
            verdicts[at].broken_rules.append(result)


def _detect(
    subjects: Sequence[SegmentSeries],
    detectors: Sequence[Detector],
    expectations: Sequence[Expectation],
    learn: LearnBands | None,
) -> Iterator[tuple[SegmentSeries, int, Detection | Outcome | None]]:
    established = []
    for subject in subjects:
        # A table may have thousands of short-lived segments, and none of them is worth the detectors' time.
        if subject.segment is not None and len(subject.grid.places(subject.segment)) <= MIN_HISTORY:
            yield from ((subject, at, None) for at in subject.reported)
        else:
            established.append(subject)
    yield from detect(established, detectors, expectations, learn)


def _add_detection(
    verdict: _DraftVerdict, row: int, subject: SegmentSeries, found: Detection | Outcome | None
) -> None:
    if subject.dimension is None:
        verdict.of_total = found
    elif found is None and verdict.record.values[row, 0]:
        verdict.young_segments.append(segment_label(subject.dimension))
    if isinstance(found, Detection):
        verdict.bands[:, row] = np.nan if found.bands is None else found.bands
        verdict.departures += found.departures
        # An empty window gets one finding at most, not one for each segment.
        if subject.segment is None or verdict.record.rows:
            verdict.anomalies += found.findings


def _conclude(grid: Grid, at: int, verdict: _DraftVerdict, detectors: Sequence[Detector]) -> WindowResult:
    record, zone = verdict.record, grid.schedule.calendar.zone
    skipped = [*verdict.skipped_rules, *skip_unmeasured_segments(grid.plan, record)]
    anomalies = _anomalies_outcome(grid, at, verdict, detectors[0].look_back)
    rules = _rules_outcome(grid, verdict, skipped)
    notes = dict.fromkeys((*(rule.note for rule in skipped), *_note_unjudged(grid, verdict, detectors)))
    findings = (*verdict.broken_rules, *verdict.anomalies)
    start, end = (edge.astimezone(zone) for edge in record.window)
    unchecked = frozenset((rule.column, rule.metric) for rule in skipped)
    result = WindowResult(start, end, rules, anomalies, findings, tuple(notes), unchecked)
    stored = replace(
        record,
        status=result.status,
        reason=result.outcome.reason,
        findings=findings,
        bands=verdict.bands,
        departures=tuple(verdict.departures),
    )
    return replace(result, rechecked=record.window not in grid.schedule.asked, record=stored)


def _rules_outcome(grid: Grid, verdict: _DraftVerdict, skipped: Sequence[SkippedRule]) -> Outcome:
    if verdict.broken_rules:
        return outcome_of(verdict.broken_rules)
    waits_for_the_end = any(
        isinstance(rule, ChangeRule | MatchRule) or (isinstance(rule, BoundsRule) and rule.min is not None)
        for rule in grid.plan.rules
    )
    if waits_for_the_end and not verdict.record.complete:
        return _NOT_ENDED
    unchecked = [rule for rule in skipped if not rule.had_no_rows_to_check]
    return Outcome("skipped", unchecked[0].note) if unchecked else Outcome("pass")


def _anomalies_outcome(grid: Grid, at: int, verdict: _DraftVerdict, look_back: int) -> Outcome:
    record = verdict.record
    if not record.complete:
        return _NOT_ENDED
    if grid.is_doubled[at]:
        return Outcome("skipped", "The clocks went back, so the window holds two hours of rows.")
    if record.profile_problem and not verdict.anomalies:
        return Outcome("skipped", record.profile_problem)
    if verdict.anomalies or isinstance(verdict.of_total, Detection):
        return outcome_of(verdict.anomalies)
    if verdict.of_total:
        return verdict.of_total
    if not record.begun:
        if any(later and later.begun for later in grid.records[at:]) or grid.may_await_rows(at):
            return Outcome("learning", "The table has no rows up to the end of this window.")
        return Outcome("skipped", grid.why_no_rows())
    known = int(grid.is_history[max(at - look_back, 0) : at].sum())
    if known == look_back:
        reason = f"The look-back holds only {counted(known, 'window')}, too few to judge by."
        return Outcome("skipped", f"{reason} Raise anomaly_detection_look_back_days.")
    return Outcome("learning", f"The history has {counted(known, 'earlier window')}, too few to judge by.")


def _note_unjudged(grid: Grid, verdict: _DraftVerdict, detectors: Sequence[Detector]) -> Iterator[str]:
    record = verdict.record
    if isinstance(verdict.of_total, Detection) and (
        young := [*_young_columns(grid, verdict, detectors), *sorted(verdict.young_segments)]
    ):
        yield f"Still learning, and not judged: {listed(young)}."
    if record.profile_problem and verdict.anomalies:
        yield record.profile_problem
    if record.left_out:
        cap = grid.plan.table.settings.max_dimension_values
        yield (
            f"Dimension values are capped at the {cap:,} largest (max_dimension_values); "
            f"{record.left_out:,} more count in the total only."
        )


def _young_columns(grid: Grid, verdict: _DraftVerdict, detectors: Sequence[Detector]) -> Collection[str]:
    """The columns that are to be judged, and none of whose series has a band yet."""
    if not verdict.record.rows:
        return ()
    columns = [series.column for series in grid.plan.layout.series]
    judged = {columns[at] for at in np.flatnonzero(~np.isnan(verdict.bands[0, 0])).tolist()}
    return {
        f"column {column}": None
        for column, detector in zip(columns, detectors, strict=True)
        if column and column not in judged and detector.enabled
    }
