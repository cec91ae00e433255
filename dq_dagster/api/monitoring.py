"""Measuring tables, and reading what was measured."""

import logging
import tempfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from typing_extensions import Unpack

from dq_dagster.alerting.recording import Recorder
from dq_dagster.api.options import ProjectOptions, Selectors, selected_ids, words
from dq_dagster.errors import ProjectError, SettingsError
from dq_dagster.history.store import Store
from dq_dagster.model.results import MonitorResult
from dq_dagster.model.window import Window
from dq_dagster.monitoring.readings import MetricValue, MetricValues, stored_metrics
from dq_dagster.monitoring.run import Progress, run_monitoring
from dq_dagster.monitoring.windows.calendar import UTC, Moment, parse_moment
from dq_dagster.monitoring.windows.schedule import WindowRequest, parse_interval, read_range
from dq_dagster.project.config.tables import BrokenTable, Table
from dq_dagster.project.context import RunContext
from dq_dagster.project.project import PathLike, Project
from dq_dagster.warehouse.execution import DEFAULT_THREADS

if TYPE_CHECKING:
    from dq_dagster.history.dbt_tests import DbtTestResult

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
    run_results: PathLike | None = None,
    threads: int = DEFAULT_THREADS,
    progress: Progress | None = None,
    **options: Unpack[ProjectOptions],
) -> MonitorResult:
    """Measure, judge and store the monitored tables, as `dq run` does.

    With a scheduler's `data_interval`, the windows that end in it are taken. If it has no length, the periods
    settings count back from it.

    A table that fails is in the result with the status `error`. `DqError` is raised only if nothing could be done.
    """
    if (start and start_date) or (end and end_date):
        raise SettingsError("--start-date and --end-date stand for --start and --end. Give one of each pair.")
    project = _project_at(as_of, threads, options)
    if like_re_data := bool(start_date or end_date or interval):
        today = project.clock.date()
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
    with Recorder(project) as recorder:
        only_tests = run_results and not project.tables
        tables = [] if only_tests else recorder.owners.checked(chosen_tables(project, select, exclude))
        tests = _test_results(project, run_results, options)
        result = run_monitoring(
            project,
            tables,
            request,
            dry_run=dry_run,
            progress=progress,
            on_stored=recorder.record_measurement,
        )
        if dry_run or not tests:
            return result
        from dq_dagster.alerting.dbt_tests import record_test_results
        from dq_dagster.monitoring.dbt_tests import with_test_findings

        with Store(project.store_url) as store:
            new = record_test_results(recorder, store, tests, fetch_rows=True)
        return with_test_findings(result, tests if run_results else new)


def backtest(
    *,
    select: Selectors = None,
    exclude: Selectors = None,
    start: Moment | None = None,
    end: Moment | None = None,
    as_of: Moment | None = None,
    threads: int = DEFAULT_THREADS,
    progress: Progress | None = None,
    **options: Unpack[ProjectOptions],
) -> MonitorResult:
    """What today's settings would have found, by default over the last 90 days. The history is not touched."""
    check_moments(start, end)
    latest = parse_moment(end or as_of or datetime.now(UTC), UTC, "--as-of")
    with tempfile.TemporaryDirectory(prefix="dq-backtest-") as folder:
        options["store"] = f"sqlite:///{folder}/history.db"
        project = _project_at(as_of, threads, options)
        request = WindowRequest(start=start or latest.date() - timedelta(days=BACKTEST_DAYS), end=end)
        check_moments(request.start, end)
        tables = chosen_tables(project, select, exclude)
        return run_monitoring(project, tables, request, progress=progress, command="backtest")


def read_metrics(
    *,
    select: Selectors = None,
    exclude: Selectors = None,
    start: Moment | None = None,
    end: Moment | None = None,
    **options: Unpack[ProjectOptions],
) -> MetricValues:
    """The chosen target's stored metrics, for windows that start in [start, end), as `dq metrics` gives them."""
    return MetricValues(stream_metrics(select=select, exclude=exclude, start=start, end=end, **options))


def stream_metrics(
    *,
    select: Selectors,
    exclude: Selectors,
    start: Moment | None,
    end: Moment | None,
    **options: Unpack[ProjectOptions],
) -> Iterator[MetricValue]:
    check_moments(start, end)
    context = RunContext.of(**options)
    return stored_metrics(context, selected_ids(context.project, select, exclude), start, end)


def _project_at(as_of: Moment | None, threads: int, options: ProjectOptions) -> Project:
    return Project(**options, threads=threads, clock=parse_moment(as_of, UTC, "--as-of") if as_of else None)


def _test_results(project: Project, given: PathLike | None, options: ProjectOptions) -> list["DbtTestResult"]:
    last_build = project.target_path / "run_results.json"
    if not given and not (project.settings.save_test_history and last_build.is_file()):
        return []
    from dq_dagster.monitoring.dbt_tests import read_run_results

    if given:
        return read_run_results(project, Path(given))
    try:
        by_default = options.copy()
        by_default["target"] = None
        return read_run_results(project, last_build, default_target=Project(**by_default).environment)
    except ProjectError as error:
        logger.warning("dbt's test results were left out: %s", error)
        return []


def chosen_tables(project: Project, select: Selectors, exclude: Selectors) -> list[Table | BrokenTable]:
    tables = project.tables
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


def check_moments(start: Moment | None, end: Moment | None) -> None:
    """Refuse a bad range once, rather than once for each table's time zone."""
    if start and end:
        read_range(start, end, UTC)
    elif only := start or end:
        parse_moment(only, UTC, "--start" if start else "--end")


def _read_interval(start: Moment, end: Moment) -> Window:
    interval = Window(*(parse_moment(edge, UTC, "data_interval") for edge in (start, end)))
    if interval.start > interval.end:
        raise SettingsError(f"data_interval ends ({end}) before it starts ({start}).")
    return interval
