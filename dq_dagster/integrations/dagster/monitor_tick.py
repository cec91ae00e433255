"""One tick of the `dq_monitor` sensor."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import dagster as dg

from dq_dagster.integrations.dagster.assets import StartDate, request_partitions
from dq_dagster.integrations.dagster.compat import current_time
from dq_dagster.integrations.dagster.lookup import MonitoredAsset, Setup
from dq_dagster.integrations.dagster.materializations import newest_of_assets
from dq_dagster.integrations.dagster.outdated_partitions import request_outdated_partitions
from dq_dagster.integrations.dagster.partitioning import Partitioning, partitions_for
from dq_dagster.model.moments import UTC
from dq_dagster.model.window import Window
from dq_dagster.monitoring.windows.schedule import calendar_of, periods_windows

#: A run that has been going for longer is taken to be stuck, and no longer waited for.
_LONGEST_BUILD = timedelta(hours=6)
#: The cursor's key for how far the history's verdicts have been read. Its other keys are tables.
_READ_UNTIL = "verdicts read until"
_IN_PROGRESS = (dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED)


def run_monitor_tick(
    context: dg.SensorEvaluationContext, setup: Setup, start_date: StartDate
) -> dg.SensorResult:
    now = current_time()
    if setup.locks_dbt_out and _is_dbt_running(context.instance, setup, now):
        return dg.SensorResult(skip_reason="A run may be building with dbt, and reading would lock it out.")
    cursor = json.loads(context.cursor or "{}")
    due, progress = _request_due(context.instance, setup, start_date, cursor, now)
    reruns, read_until = request_outdated_partitions(context, setup, start_date, cursor.get(_READ_UNTIL, 0))
    requests = [*due, *reruns]
    return dg.SensorResult(
        run_requests=requests,
        skip_reason=None if requests else "Each table is up to date, or is waiting to be built.",
        cursor=json.dumps({**progress, _READ_UNTIL: read_until}),
    )


def _request_due(
    instance: dg.DagsterInstance,
    setup: Setup,
    start_date: StartDate,
    cursor: Mapping[str, Any],
    now: datetime,
) -> tuple[list[dg.RunRequest], dict[str, "_RequestedSoFar"]]:
    """Tables that are due for the same partitions share a run."""
    builds, progress = _Builds(instance, setup.monitored), {}
    runs: dict[tuple[Partitioning, float, float], dict[str, MonitoredAsset]] = {}
    for asset in setup.monitored:
        partitions = partitions_for(asset.partitioning, start_date)
        name = f"{asset.id} {asset.partitioning.name}"
        due, progress[name] = _due(
            asset, _RequestedSoFar(*cursor[name]) if name in cursor else None, builds, now
        )
        if starts := [window.start.timestamp() for window in due if window.start >= partitions.start]:
            runs.setdefault((asset.partitioning, starts[0], starts[-1]), {})[name] = asset
    requests = []
    for (partitioning, *span), tables in runs.items():
        first, last = map(partitions_for(partitioning, start_date).get_partition_key_for_timestamp, span)
        cause = [(name, progress[name]) for name in tables]
        requests.append(request_partitions(first, last, list(tables.values()), cause))
    return requests, progress


class _RequestedSoFar(NamedTuple):
    """How far a table's windows have been requested."""

    #: The start of the oldest window that has not been requested since it ended.
    next_start: float
    #: The build, or else the window start, for which the open window was last requested.
    open_stamp: float = 0.0


class _Builds:
    def __init__(self, instance: dg.DagsterInstance, tables: Sequence[MonitoredAsset]) -> None:
        self._instance = instance
        newest = newest_of_assets(instance, [table.spec.key for table in tables])
        self._latest = {key: record.timestamp for key, record in newest.items()}

    def latest(self, asset: MonitoredAsset) -> float:
        return self._latest.get(asset.spec.key, 0.0)

    def has_covered(self, asset: MonitoredAsset, window: Window) -> bool:
        """Whether the table was built after the window's end. Of a partitioned one, only the right partition counts."""
        end, partitions = window.end.timestamp(), asset.spec.partitions_def
        if self.latest(asset) < end or not isinstance(partitions, dg.TimeWindowPartitionsDefinition):
            return self.latest(asset) >= end
        key = partitions.get_partition_key_for_timestamp(end - 1)
        wanted = dg.AssetRecordsFilter(asset.spec.key, asset_partitions=[key], after_timestamp=end)
        return bool(self._instance.fetch_materializations(wanted, limit=1).records)


def _due(
    asset: MonitoredAsset, progress: _RequestedSoFar | None, builds: _Builds, now: datetime
) -> tuple[list[Window], _RequestedSoFar]:
    """The consecutive windows to request now, and what to remember."""
    settings, calendar = asset.settings, calendar_of(asset.settings)
    windows = periods_windows(settings, now)
    progress = progress or _RequestedSoFar(windows[0].start.timestamp())
    start = datetime.fromtimestamp(progress.next_start, UTC)
    ready = [
        window
        for window in ([] if settings.whole_table else calendar.starting_in(start, windows[-1].end))
        if window.end + settings.max_delay <= now or builds.has_covered(asset, window)
    ]
    due = []
    if ready:
        due = calendar.starting_in(min(start, windows[0].start), ready[-1].end)
        progress = _RequestedSoFar(ready[-1].end.timestamp(), progress.open_stamp)
    if settings.measures_open_period:
        # The open window is measured after each build, and once without one before it is half over.
        current = windows[-1]
        stamp = max(builds.latest(asset), current.start.timestamp())
        waited = now - current.start >= min(settings.max_delay, (current.end - current.start) / 2)
        if stamp > progress.open_stamp and (waited or stamp > current.start.timestamp()):
            return calendar.starting_in((due or windows)[0].start, current.end), _RequestedSoFar(
                progress.next_start, stamp
            )
    return due, progress


def _is_dbt_running(instance: dg.DagsterInstance, setup: Setup, now: datetime) -> bool:
    dbt_keys = {key for assets in setup.dbt_assets for key in assets.keys}
    runs = instance.get_runs(dg.RunsFilter(statuses=_IN_PROGRESS, created_after=now - _LONGEST_BUILD))
    return any(
        (
            record := instance.get_records_for_run(
                run.run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED
            )
        )
        and any(planned.asset_key in dbt_keys for planned in record.records)
        for run in runs
    )
