"""A trial: judging another build of a table in the place of production's, with nothing stored.

Each window is judged by itself, on top of production's earlier windows. The other build therefore never teaches
the detectors, and a change to all of its past alike stands out.
"""

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, partial

from dq_dagster.errors import DqError
from dq_dagster.model.finding import Finding
from dq_dagster.model.results import WindowResult
from dq_dagster.model.series import Segment
from dq_dagster.model.window import Window
from dq_dagster.monitoring.checks.grid import Grid
from dq_dagster.monitoring.checks.segment_series import SegmentSeries
from dq_dagster.monitoring.detectors.timeline import Timeline
from dq_dagster.monitoring.detectors.tuning import Detector, WindowBands, learn_bands
from dq_dagster.monitoring.metrics.plan import MetricPlan
from dq_dagster.monitoring.stages.judge import judge_table
from dq_dagster.monitoring.stages.measure import measure_table
from dq_dagster.monitoring.stages.plan import plan_table
from dq_dagster.monitoring.stages.values import Judgement, Measurement, Records, Run, TablePlan
from dq_dagster.monitoring.windows.look_back import lay_out
from dq_dagster.project.config.tables import Table
from dq_dagster.project.time_filter import enclosed

#: A known finding counts as new if it lies this many times further beyond its limit, and by this share of its value.
_FAR_WORSE, _LEAST_WORSENING = 3, 0.1
#: Judging waits for nothing, so threads that judge at once would only take the interpreter from each other.
_JUDGING = threading.Lock()


class TrialFailed(DqError):
    """One of the two tables could not be measured. The message is the reason."""


@dataclass(frozen=True)
class Entrant:
    """One of a trial's two tables, with the run that reads it."""

    run: Run
    table: Table
    #: Its rows from this time on are left out.
    until: datetime | None = None


@dataclass(frozen=True)
class WindowTrial:
    #: The verdict on the other build's window.
    verdict: WindowResult
    #: Those of its findings that production's window does not raise, or raises far less badly.
    new_findings: tuple[Finding, ...]


def run_trial(production: Entrant, candidate: Entrant) -> list[WindowTrial]:
    """Judge both tables in the windows that their runs ask for, newest first.

    Raises:
        TrialFailed: A table could not be measured, or its settings do not suit it.
    """
    usual = _measure(production, _plan(production))
    past = _collect_past(usual)
    first = usual.plan.schedule.windows[0]
    tried = _measure(candidate, _on_top_of(_plan(candidate), usual.plan, past, first))

    windows = sorted(usual.to_judge.keys() & tried.to_judge.keys(), reverse=True)
    of_candidate = _BuildJudge(candidate.run, tried, usual.plan, past)
    of_production = _BuildJudge(production.run, usual, usual.plan, past)

    def try_window(window: Window) -> WindowTrial:
        verdict = of_candidate.judge(window)
        known = of_production.judge(window).findings if verdict.findings else ()
        return WindowTrial(verdict, _find_new(verdict.findings, known))

    with _JUDGING:
        return list(map(try_window, windows))


class _BuildJudge:
    """Judges any of one build's measured windows on top of production's earlier ones."""

    def __init__(self, run: Run, measurement: Measurement, production: TablePlan, past: Records) -> None:
        self._context, self._measurement, self._production, self._past = (
            run.context,
            measurement,
            production,
            past,
        )
        self._bands: dict[Segment | None, dict[Window, WindowBands]] = {}

    def judge(self, window: Window) -> WindowResult:
        measurement = self._measurement
        plan = _on_top_of(measurement.plan, self._production, self._past, window)
        plan = replace(plan, schedule=replace(plan.schedule, windows=[window], skipped={}))
        part = replace(
            measurement, plan=plan, to_judge={window: measurement.to_judge[window]}, look_back={}, purged={}
        )
        learn = partial(self._bands_in, window)
        judgement = judge_table(part, self._context.project.settings, self._context.clock, learn)
        [verdict] = judgement.result.windows
        return verdict

    def _bands_in(
        self, window: Window, subjects: Sequence[SegmentSeries], detectors: Sequence[Detector]
    ) -> list[list[WindowBands]]:
        """A segment's bands are learnt for all the windows at once, which costs little more than for one."""
        if new := [subject.segment for subject in subjects if subject.segment not in self._bands]:
            grid, _ = self._grids
            first = grid.to_judge[0]
            learnt = learn_bands(list(map(self._timeline, new)), first, detectors)
            for segment, bands in zip(new, learnt, strict=True):
                self._bands[segment] = dict(zip(grid.windows[first:], bands, strict=True))
        return [[self._bands[subject.segment][window]] for subject in subjects]

    def _timeline(self, segment: Segment | None) -> Timeline:
        """The build's values are judged, and production's are learnt from."""
        expectations = self._production.windows.bookmark.expectations
        own, usual = (grid.timeline(segment, grid.values(segment), expectations) for grid in self._grids)
        return replace(own, taught=usual.history)

    @cached_property
    def _grids(self) -> tuple[Grid, Grid]:
        """The same windows with the build's measurements in them, and with production's past alone."""
        plan, measured = self._measurement.plan, self._measurement.to_judge
        windows = lay_out(plan.schedule, sorted(measured), self._production.windows.depth, sorted(self._past))
        return (
            Grid(plan.metrics, plan.schedule, windows, {**self._past, **measured}, measured),
            Grid(plan.metrics, plan.schedule, windows, self._past, ()),
        )


def _find_new(findings: Iterable[Finding], known: Iterable[Finding]) -> tuple[Finding, ...]:
    by_id: dict[str, list[Finding]] = defaultdict(list)
    for finding in known:
        by_id[finding.id].append(finding)
    return tuple(each for each in findings if not any(_is_as_known(each, other) for other in by_id[each.id]))


def _is_as_known(finding: Finding, known: Finding) -> bool:
    """Whether a finding says what production's finding of the same id does, and is not far worse."""
    # Findings about two values of one column have the same id.
    if finding.share and known.share and not known.share.overlaps(finding.share):
        return False
    if finding.value is None or known.value is None:
        return finding.value == known.value
    excess, known_excess = finding.excess, known.excess
    if excess * known_excess < 0:
        return False
    least = _LEAST_WORSENING * abs(known.value)
    return abs(excess) <= max(_FAR_WORSE * abs(known_excess), abs(known_excess) + least)


def _plan(entrant: Entrant) -> TablePlan:
    plan = plan_table(entrant.run, entrant.table)
    if isinstance(plan, Judgement):
        raise _failure(plan)
    return replace(plan, metrics=_cut_off(plan.metrics, entrant.until)) if entrant.until else plan


def _cut_off(metrics: MetricPlan, until: datetime) -> MetricPlan:
    """The same series without the rows from that time on, also in the tables that they are matched with."""
    time, table = metrics.axis.time, metrics.table
    if time is None:
        return metrics
    conditions = filter(None, (table.settings.where, time.not_since(until)))
    settings = table.settings.model_copy(update={"where": " and ".join(map(enclosed, conditions))})
    counterparts = {
        rule: replace(other, plan=other.plan and _cut_off(other.plan, until))
        for rule, other in metrics.counterparts.items()
    }
    return replace(metrics, table=replace(table, settings=settings), counterparts=counterparts)


def _measure(entrant: Entrant, plan: TablePlan) -> Measurement:
    measurement = measure_table(entrant.run, plan)
    if isinstance(measurement, Judgement):
        raise _failure(measurement)
    return measurement


def _failure(judgement: Judgement) -> TrialFailed:
    result = judgement.result
    return TrialFailed((result.reason or "no window is due").removeprefix(f"{result.name}: "))


def _collect_past(usual: Measurement) -> Records:
    """Production's windows: as they were stored, or else as its table has them now."""
    plan = usual.plan
    measured = dict(usual.to_judge)
    if plan.metrics.axis.is_whole:
        # Such a table has no past to measure, but as it stands it is what the next period will be compared with.
        [(window, record)], calendar = measured.items(), plan.schedule.calendar
        earlier = calendar.window_at(calendar.shift(window.start, -1))
        measured = {earlier: replace(record, window=earlier)}
    stored = {window: record for window, record in plan.windows.stored.items() if record.is_history}
    return {**measured, **stored, **usual.look_back}


def _on_top_of(plan: TablePlan, production: TablePlan, past: Records, first: Window) -> TablePlan:
    """A plan for the windows from `first` on, in which production's earlier windows are all that is stored."""
    stored = {window: past[window] for window in sorted(past) if window < first}
    windows = replace(production.windows, stored=stored, look_back=(), to_judge_again=())
    return replace(plan, windows=windows)
