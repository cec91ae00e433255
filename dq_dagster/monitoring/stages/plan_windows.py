"""The part of the plan stage that reads the history, to find which windows a run must look at."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from dq_dagster.history.windows import now
from dq_dagster.model.incident import still_wrong
from dq_dagster.model.level import EXPECTATIONS, Expectation
from dq_dagster.model.watch import Watch
from dq_dagster.model.window import Baseline, Window, WindowRecord
from dq_dagster.monitoring.metrics.plan import MetricPlan, definition_of
from dq_dagster.monitoring.stages.judge import history_depth
from dq_dagster.monitoring.stages.values import Bookmark, Records, Run, WindowPlan
from dq_dagster.monitoring.windows import follow_up, look_back
from dq_dagster.monitoring.windows.schedule import FollowUp, Schedule
from dq_dagster.project.config.tables import Table
from dq_dagster.project.deployment import branch_deployment


def read_bookmark(run: Run, table: Table, schedule: Schedule) -> Bookmark:
    baseline = Baseline(table.id, schedule.grain, definition_of(table))
    with run.history.reading() as tx:
        watches = tx.watches.read_keyed(table.id)
        last_verdict_end = tx.windows.last_verdict_end(baseline)
        expectations = tx.table_values(EXPECTATIONS, Expectation).read_keyed(table.id)
        incidents = tx.incidents.read(table_id=table.id, only_open=True)
    # A table whose definition has just changed goes on from where the earlier one had got to.
    others = [w.judged_until for key, w in watches.items() if key.startswith(f"{baseline.grain}/")]
    judged_until = last_verdict_end or max(filter(None, others), default=None)
    watch = watches.get(baseline.watch_key) or Watch(judged_until)
    wrong = still_wrong(p for incident in incidents for p in incident.problems if p.baseline == baseline)
    return Bookmark(baseline, watch, last_verdict_end, tuple(expectations.values()), wrong)


def take_up_missed(run: Run, schedule: Schedule, bookmark: Bookmark) -> Schedule:
    """Add the windows that have had no verdict since the table's first, if this is a run that follows up."""
    judged_until = bookmark.watch.judged_until
    catches_up = schedule.follow_up is not FollowUp.NEVER and _is_newest(schedule, bookmark)
    if not catches_up or judged_until is None or judged_until >= schedule.windows[0].start:
        return schedule
    start = follow_up.start_of_missed(schedule, judged_until)
    stored = _read(run, bookmark.baseline, start, schedule.windows[0].start)
    missed = follow_up.find_missed(schedule, start, stored.values())
    schedule = replace(
        schedule, windows=[*missed, *schedule.windows], judged_before=schedule.windows[0].start
    )
    if start <= judged_until:
        return schedule
    reason = (
        f"More than {follow_up.MOST_MISSED:,} windows were missed. Backfill these with --start and --end."
    )
    return schedule.skipping([Window(judged_until, start)], reason)


def plan_windows(run: Run, metrics: MetricPlan, schedule: Schedule, bookmark: Bookmark) -> WindowPlan:
    context, settings, read_at = run.context, metrics.table.settings, now()
    depth = history_depth(metrics, schedule, context.project.settings)
    is_newest = _is_newest(schedule, bookmark)
    follows_up = is_newest and schedule.follow_up is not FollowUp.NEVER
    periods = settings.watch_periods if follows_up else 0

    # Stored verdicts are made again where a person has since called a finding expected, or taken that back.
    revised = set(bookmark.expectations) ^ set(bookmark.watch.expectations) if is_newest else set()
    revised_from = min((expectation.start for expectation in revised), default=schedule.windows[-1].end)
    first = min(
        revised_from,
        follow_up.start_of_interest(schedule, periods if follows_up else None),
        *(stretch.start for stretch in bookmark.still_wrong if follows_up),
    )
    start = look_back.earliest_needed(schedule, first, depth)
    stored = _read(run, bookmark.baseline, start, schedule.windows[-1].end)

    rechecks = (
        follow_up.find_rechecks(schedule, stored, context.clock, bookmark.still_wrong) if follows_up else []
    )
    to_judge = sorted([*schedule.windows, *rechecks])
    lacking = _find_measurable_look_back(run, metrics, schedule, depth, stored)
    if any(window in stored for window in lacking):
        # They are stored again with more series, and must keep their bands.
        stored |= _read(run, bookmark.baseline, lacking[0].start, lacking[-1].end, with_bands=True)

    known_code, code = bookmark.watch.code, run.code.digest(metrics.table.id)
    return WindowPlan(
        bookmark=bookmark,
        depth=depth,
        stored=stored,
        read_at=read_at,
        is_newest=is_newest,
        follows_up=follows_up,
        to_judge=to_judge,
        look_back=[window for window in lacking if window not in rechecks],
        watched=follow_up.find_watched(schedule, periods, stored, to_judge),
        code=code if follows_up else known_code or code,
        has_new_code=follows_up and known_code not in (None, code),
        to_judge_again=[w for w, record in stored.items() if w.start >= revised_from and record.status],
    )


def _is_newest(schedule: Schedule, bookmark: Bookmark) -> bool:
    """Whether the run is about the table's present, rather than about a part of its past."""
    if not schedule.windows:
        return False
    newest = bookmark.last_verdict_end
    return schedule.follow_up is FollowUp.ALWAYS or newest is None or schedule.windows[-1].end >= newest


def _find_measurable_look_back(
    run: Run, metrics: MetricPlan, schedule: Schedule, depth: int, stored: Records
) -> Sequence[Window]:
    if schedule.span or run.history.environment == branch_deployment():
        return []
    timeline = look_back.lay_out(schedule, schedule.windows, depth, stored)
    lacking = look_back.find_lacking(
        timeline, schedule.windows, depth, stored, metrics.layout, is_profiled=bool(metrics.profile)
    )
    return [window for window in lacking if metrics.axis.can_look_back_at(window, run.context.clock)]


def _read(
    run: Run, baseline: Baseline, start: datetime, end: datetime, *, with_bands: bool = False
) -> dict[Window, WindowRecord]:
    with run.history.reading() as tx:
        records = tx.windows.read(baseline, start, end, with_bands=with_bands)
    return {record.window: record for record in records}
