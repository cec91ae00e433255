"""Measuring tables and judging them."""

import logging
import os
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from typing_extensions import Unpack

from dq_dagster.api.options import ProjectOptions, Selectors, words
from dq_dagster.api.run import close_unwatched_incidents, monitor_tables
from dq_dagster.errors import ProjectError, SettingsError
from dq_dagster.model.moments import UTC, Moment, parse_moment
from dq_dagster.model.results import MonitorResult, TableResult
from dq_dagster.model.window import Window
from dq_dagster.monitoring.backtest import run_backtest
from dq_dagster.monitoring.run import Progress
from dq_dagster.monitoring.windows.schedule import WindowRequest, check_moments, parse_interval
from dq_dagster.project.config.tables import BrokenTable, Table
from dq_dagster.project.context import RunContext
from dq_dagster.project.project import PathLike, Project
from dq_dagster.warehouse.execution import DEFAULT_THREADS

if TYPE_CHECKING:
    from dq_dagster.monitoring.dbt_tests import DbtResult

logger = logging.getLogger(__name__)

BACKTEST_DAYS = 90


def monitor(
    *,
    select: Selectors = None,
    exclude: Selectors = None,
    start: Moment | None = None,
    end: Moment | None = None,
    start_date: Moment | None = None,
    end_date: Moment | None = None,
    interval: str | None = None,
    data_interval: tuple[Moment, Moment] | None = None,
    incremental: bool = False,
    as_of: Moment | None = None,
    dry_run: bool = False,
    run_results: PathLike | Sequence[PathLike] | None = None,
    explain: bool = True,
    threads: int = DEFAULT_THREADS,
    fork: bool = False,
    progress: Progress | None = None,
    **options: Unpack[ProjectOptions],
) -> MonitorResult:
    """Measure, judge and store the monitored tables, as `dq run` does.

    Args:
        select: dbt selectors that narrow the monitored tables.
        exclude: dbt selectors of tables to leave out.
        start: Backfill the windows that start at this date or time, or later.
        end: Where that range ends. It is left out.
        start_date: re_data's name for `start`. It defaults to yesterday, and `end_date` to today.
        end_date: re_data's name for `end`.
        interval: Cut the range into windows of this length, such as `hours:6`.
        data_interval: A scheduler's start and end. The windows that end in it are taken. If it has no length,
            the periods settings count back from it.
        incremental: Go back `incremental_time_window_periods` instead of `time_window_periods`.
        as_of: The time that the run takes for now.
        dry_run: Only say what would be read, in each table's `scan` and `sql`.
        run_results: dbt's run_results.json or sources.json, or several. Failed tests and builds, and stale
            sources, become findings.
        explain: False spares the search for the findings' causes.
        threads: How many queries may run at once.
        fork: Share the work on many tables among forked processes, as the command does on Linux.
        progress: Is called with the number of tables that are done, and their total.
        **options: The options that every command takes, such as `project_dir` and `target`.

    Returns:
        Each table's windows and findings. A table that could not be measured has the status `error`.

    Raises:
        DqError: Nothing could be done, for example because the project cannot be read.

    Example:
        result = dq_dagster.monitor(select="orders", start="2026-01-01", end="2026-02-01")
        for finding in result.findings:
            print(finding.window_start, finding.message)
    """
    if (start and start_date) or (end and end_date):
        raise SettingsError("--start-date and --end-date stand for --start and --end. Give one of each pair.")
    context = _context_at(as_of, threads, options, explain=explain, fork=fork)
    project = context.project
    if like_re_data := bool(start_date or end_date or interval):
        today = context.clock.date()
        start, end = start or start_date or today - timedelta(days=1), end or end_date or today
    if end is not None and start is None:
        raise SettingsError("--end needs --start.")
    check_moments(start, end)
    if data_interval and start:
        raise SettingsError("Give a data_interval or a range, not both.")
    request = WindowRequest(
        data_interval=_read_interval(*data_interval) if data_interval else None,
        start=start,
        end=end,
        incremental=incremental,
        interval=parse_interval(interval) if interval else None,
        includes_whole_tables=like_re_data,
    )
    if not (project.tables or run_results or dry_run):
        close_unwatched_incidents(context)
    only_tests = run_results and not project.tables
    result = monitor_tables(
        context,
        [] if only_tests else chosen_tables(project, select, exclude),
        request,
        tests=_test_results(project, run_results),
        repeat_known_tests=bool(run_results),
        dry_run=dry_run,
        progress=progress,
    )
    missing = project.missing_tables
    if select:
        for table in missing:
            logger.warning("%s", table.reason)
        return result
    return MonitorResult((*result.tables, *(TableResult.failed(t.id, t.name, t.reason) for t in missing)))


def backtest(
    *,
    select: Selectors = None,
    exclude: Selectors = None,
    start: Moment | None = None,
    end: Moment | None = None,
    as_of: Moment | None = None,
    explain: bool = True,
    threads: int = DEFAULT_THREADS,
    fork: bool = False,
    progress: Progress | None = None,
    **options: Unpack[ProjectOptions],
) -> MonitorResult:
    """Find out what today's settings would have found in the past, as `dq backtest` does.

    The history is not touched, and nobody is alerted.

    Args:
        select: dbt selectors that narrow the monitored tables.
        exclude: dbt selectors of tables to leave out.
        start: The first date or time to try. By default that is 90 days before the end.
        end: Where the range ends. It is left out.
        as_of: The time that the run takes for now.
        explain: False spares the search for the findings' causes.
        threads: How many queries may run at once.
        fork: Share the work on many tables among forked processes, as the command does on Linux.
        progress: Is called with the number of tables that are done, and their total.
        **options: The options that every command takes, such as `project_dir` and `target`.

    Returns:
        Each table's windows and findings.

    Example:
        result = dq_dagster.backtest(select="orders")
        print(len(result.findings))
    """
    check_moments(start, end)
    latest = parse_moment(end or as_of or datetime.now(UTC), UTC, "--as-of")
    context = _context_at(as_of, threads, options, explain=explain, fork=fork)
    request = WindowRequest(start=start or latest.date() - timedelta(days=BACKTEST_DAYS), end=end)
    check_moments(request.start, end)
    return run_backtest(context, chosen_tables(context.project, select, exclude), request, progress=progress)


def _context_at(
    as_of: Moment | None, threads: int, options: ProjectOptions, *, explain: bool, fork: bool
) -> RunContext:
    return RunContext.of(
        **options,
        threads=threads,
        explain=explain,
        fork=fork,
        clock=parse_moment(as_of, UTC, "--as-of") if as_of else None,
    )


def _test_results(project: Project, given: PathLike | Sequence[PathLike] | None) -> list["DbtResult"]:
    last_build = project.target_path / "run_results.json"
    if not given and not (project.settings.save_test_history and last_build.is_file()):
        return []
    from dq_dagster.monitoring.dbt_tests import read_run_results

    if given:
        paths = dict.fromkeys(map(Path, [given] if isinstance(given, str | os.PathLike) else given))
        return [result for path in paths for result in read_run_results(project, path, is_given=True)]
    try:
        return read_run_results(
            project, last_build, default_target=project.with_options(target=None).target_name
        )
    except ProjectError as error:
        logger.warning("dbt's test results were left out: %s", error)
        return []


def chosen_tables(project: Project, select: Selectors, exclude: Selectors) -> list[Table | BrokenTable]:
    """The monitored tables that the selectors leave. It is an error if there is none to choose from."""
    tables = project.tables
    if not tables and project.missing_tables:
        raise SettingsError(f"No table is monitored. {project.missing_tables[0].reason}")
    if not tables and project.settings.select:
        raise SettingsError("The var select leaves no table that has dq_monitored: true.")
    if not tables and project.settings.select is None:
        raise SettingsError(
            "No table is monitored. Give a model, seed, snapshot or source "
            "`meta: {dq_monitored: true, dq_time_filter: <its time column>}` in its config."
        )
    if not select and not exclude:
        return tables
    chosen = project.select(words(select), words(exclude))
    tables = [table for table in tables if table.id in chosen]
    if select and not tables:
        raise SettingsError(
            f"--select {' '.join(words(select))} leaves no table that has dq_monitored: true."
        )
    return tables


def _read_interval(start: Moment, end: Moment) -> Window:
    interval = Window(*(parse_moment(edge, UTC, "data_interval") for edge in (start, end)))
    if interval.start > interval.end:
        raise SettingsError(f"data_interval ends ({end}) before it starts ({start}).")
    return interval
