"""The measure stage: reading a table's windows from the warehouse, as its plan says.

The watched past is read cheaply: its rows are counted, and a few values of one window are checked.
Only windows that turn out to have changed are measured in full.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from dq_dagster.errors import DqError
from dq_dagster.model.results import Outcome, ScanExtent, TableResult, TimeRange
from dq_dagster.model.series import Segment
from dq_dagster.model.window import Window, WindowRecord
from dq_dagster.monitoring.scan.counterparts import add_counterparts, find_changed_matches
from dq_dagster.monitoring.scan.counts import RowCounter, RowCounts, has_rows_before
from dq_dagster.monitoring.scan.measuring import measure
from dq_dagster.monitoring.scan.orphans import orphans_query
from dq_dagster.monitoring.scan.profile_queries import ProfileScan
from dq_dagster.monitoring.scan.profiles import add_profiles
from dq_dagster.monitoring.scan.queries import Scan
from dq_dagster.monitoring.scan.segments import add_absent_segments
from dq_dagster.monitoring.stages.unmeasured import report_failure, report_unmeasured
from dq_dagster.monitoring.stages.values import Judgement, Measurement, Records, Run, TablePlan
from dq_dagster.monitoring.watching.changes import has_changed
from dq_dagster.monitoring.watching.purges import find_purge
from dq_dagster.monitoring.watching.restatements import is_mending
from dq_dagster.monitoring.watching.spot_check import plan_spot_check, shows_rewrite
from dq_dagster.monitoring.watching.undated import record_undated
from dq_dagster.monitoring.windows import look_back
from dq_dagster.project.time_filter import joined


def measure_table(run: Run, plan: TablePlan) -> Measurement | Judgement:
    """Measure a table's planned windows. If it cannot be read, the result is a judgement that says why."""
    try:
        return _measure(run, plan)
    except DqError as error:
        return Judgement(report_failure(plan.table, plan.schedule, str(error)), plan.shape)


def describe_measuring(plan: TablePlan) -> TableResult:
    """What `measure_table` would read if nothing in the table's past has changed, for a dry run."""
    windows, zone = plan.windows, plan.schedule.calendar.zone

    def ranges(some: Sequence[Window]) -> tuple[TimeRange, ...]:
        return tuple(TimeRange(start.astimezone(zone), end.astimezone(zone)) for start, end in joined(some))

    scan, counter, spot_check = (
        _scan_of(plan, _sure_to_measure(plan)),
        _counter_of(plan),
        _spot_check_of(plan),
    )
    queries = [query.sql for query in (*(spot_check.queries() if spot_check else ()), *scan.queries())]
    if profile_scan := _profile_scan_of(plan, scan):
        queries += profile_scan.queries()
    links = (measure.parent for measure in plan.metrics.measures if measure.parent)
    queries += [orphans_query(scan, link) for link in links if not link.problem]
    for other in filter(None, (counterpart.plan for counterpart in plan.metrics.counterparts.values())):
        queries += [query.sql for query in Scan(other, windows.to_judge).queries()]
    outcomes = dict.fromkeys(windows.to_judge, Outcome("skipped", "This is a dry run."))
    return TableResult(
        plan.table.id,
        plan.table.name,
        report_unmeasured(plan.schedule, outcomes),
        notes=(*plan.metrics.notes, *plan.policy.notes),
        sql=(*filter(None, [counter.sql]), *queries),
        scan=ScanExtent(
            ranges=() if plan.metrics.axis.is_whole else ranges(scan.windows),
            windows=len(scan.windows),
            look_back_windows=len(windows.look_back),
            watched_windows=len(windows.watched),
            counted_ranges=ranges(counter.windows),
            has_new_code=windows.has_new_code,
        ),
    )


def _measure(run: Run, plan: TablePlan) -> Measurement:
    windows, stored, clock = plan.windows, plan.windows.stored, run.context.clock
    counts = _counter_of(plan).count(run.warehouse)
    recounted = {window for window, rows in counts.by_window.items() if rows != stored[window].rows_left}
    rematched = find_changed_matches(plan.metrics, _past_matches(plan), run.warehouse, clock)
    wanted = {*_sure_to_measure(plan), *recounted, *rematched}
    if (spot_check := _spot_check_of(plan)) and spot_check.windows[0] not in wanted:
        [spot] = measure(spot_check, run.warehouse, clock)
        if shows_rewrite(stored[spot.window], spot, plan.habits(clock, spot_check.plan)):
            wanted.update(windows.watched)
    fresh = _with_undated_rows(plan, _scan(run, plan, wanted), counts)
    if also_wrong := _find_windows_with_mended_faults(plan, fresh):
        fresh = _with_undated_rows(plan, fresh | _scan(run, plan, also_wrong), counts)

    purge = find_purge(
        {} if plan.metrics.axis.is_whole else stored,
        {**counts.by_window, **{window: record.rows for window, record in fresh.items()}},
        lambda w: has_rows_before(
            plan.metrics, run.warehouse, w.start, look_back.last_filled(stored, w.start)
        ),
        present=plan.present(clock),
        new_windows=sum(window not in stored for window in plan.schedule.windows),
    )
    changed = [
        window
        for window in fresh.keys() & {*windows.watched, *also_wrong}
        if fresh[window].rows != stored[window].rows_left
        or (window not in purge.rows_left and has_changed(stored[window], fresh[window]))
    ]
    to_judge = {
        window: replace(stored[window], rows_after_purge=0)
        if window in purge.suspect
        else look_back.mark_begun(stored, fresh[window])
        for window in sorted({*windows.to_judge, *changed, *rematched})
        if window in purge.suspect or window not in purge.rows_left
    }
    amended = {
        window: look_back.add_missing_series(stored.get(window), fresh[window])
        for window in windows.look_back
        if window not in to_judge
    }
    purged = {window: rows for window, rows in purge.rows_left.items() if window not in purge.suspect}
    return Measurement(plan, add_counterparts(plan.metrics, to_judge, run.warehouse, clock), amended, purged)


def _past_matches(plan: TablePlan) -> list[WindowRecord]:
    """The past windows that were held to another table, and are watched or still wrong."""
    windows = plan.windows
    if not (plan.metrics.counterparts and windows.follows_up) or plan.metrics.axis.is_whole:
        return []
    return [
        record
        for window, record in sorted(windows.stored.items())
        if window not in windows.to_judge and record.complete and record.rows_after_purge is None
        if window in windows.watched or any(f.detail.type == "mismatch" for f in record.findings)
    ]


def _sure_to_measure(plan: TablePlan) -> set[Window]:
    windows = plan.windows
    return {*windows.look_back, *windows.to_judge, *(windows.watched if plan.measures_past_in_full else ())}


def _counter_of(plan: TablePlan) -> RowCounter:
    windows = plan.windows
    had_undated = any(windows.stored[w].undated_rows for w in windows.to_judge if w in windows.stored)
    with_undated = plan.metrics.may_have_undated_rows and (windows.is_newest or had_undated)
    return RowCounter(plan.metrics, () if plan.measures_past_in_full else windows.watched, with_undated)


def _spot_check_of(plan: TablePlan) -> Scan | None:
    if plan.measures_past_in_full:
        return None
    watched = [plan.windows.stored[window] for window in plan.windows.watched]
    return plan_spot_check(plan.metrics, plan.schedule, watched)


def _scan_of(plan: TablePlan, windows: Iterable[Window]) -> Scan:
    in_order = sorted(windows)
    return Scan(
        plan.metrics, in_order, last_filled=look_back.last_filled(plan.windows.stored, in_order[0].start)
    )


def _profile_scan_of(plan: TablePlan, scan: Scan) -> ProfileScan | None:
    if plan.metrics.profile is None:
        return None
    most_rows = max((record.rows for record in plan.windows.stored.values()), default=0)
    return ProfileScan(scan, plan.metrics.profile, most_rows * len(scan.windows) or None)


def _scan(run: Run, plan: TablePlan, windows: Iterable[Window]) -> dict[Window, WindowRecord]:
    def measure_only(some: Sequence[Window], segments: Sequence[Segment]) -> list[WindowRecord]:
        return measure(Scan(plan.metrics, some, segments), run.warehouse, run.context.clock)

    scan = _scan_of(plan, windows)
    fresh = measure(scan, run.warehouse, run.context.clock)
    if profile_scan := _profile_scan_of(plan, scan):
        fresh = add_profiles(profile_scan, run.warehouse, fresh)
    if plan.metrics.dimensions:
        stored = list(plan.windows.stored.values())
        fresh = add_absent_segments(plan.metrics, plan.schedule.grain, stored, fresh, measure_only)
    is_settled = plan.habits(run.context.clock).is_settled
    return {
        window: replace(record, is_settled=is_settled(window))
        for window, record in zip(scan.windows, fresh, strict=True)
    }


def _find_windows_with_mended_faults(plan: TablePlan, fresh: Records) -> list[Window]:
    """The older windows to measure again, because a fault that they have is being put right in another window."""
    if not plan.windows.follows_up:
        return []
    stored = plan.windows.stored
    mended = {
        (finding.column, finding.metric)
        for window in fresh.keys() & stored.keys()
        for finding in stored[window].findings
        if is_mending(finding, fresh[window])
    }
    return [
        window
        for window, record in stored.items()
        if window not in fresh and record.rows_after_purge is None
        # A change of the row count is seen by counting.
        if not (window in plan.windows.watched and mended == {(None, "row_count")})
        if any((finding.column, finding.metric) in mended for finding in record.findings)
    ]


def _with_undated_rows(plan: TablePlan, fresh: Records, counts: RowCounts) -> dict[Window, WindowRecord]:
    """The count goes to the newest ended window, and any open one. An older one keeps its own, less what is gone."""
    windows, updated = plan.windows, dict(fresh)
    newest = max((w for w in windows.to_judge if fresh[w].complete), default=windows.to_judge[0])
    for window in sorted(fresh):
        count = windows.stored[window].undated_rows if window in windows.stored else None
        if counts.undated is not None and windows.is_newest and window >= newest:
            count = counts.undated
        elif counts.undated is not None and count is not None:
            count = min(count, counts.undated)
        if count is not None:
            records = {**windows.stored, **updated}
            updated[window] = record_undated(records, window, count, plan.metrics.time_column)
    return updated
