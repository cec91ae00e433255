"""The jobs that measure partitions, and the sensor that launches them once a table has been built."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import dagster as dg

from dq_dagster.integrations.dagster.assets import StartDate
from dq_dagster.integrations.dagster.compat import current_time, partition_range_tags
from dq_dagster.integrations.dagster.lookup import MonitoredAsset, Setup
from dq_dagster.integrations.dagster.partitioning import partitions_for
from dq_dagster.model.window import Window
from dq_dagster.monitoring.windows.calendar import UTC
from dq_dagster.monitoring.windows.schedule import calendar_of, periods_windows

#: A run that has been going for longer is taken to be stuck, and no longer waited for.
_LONGEST_BUILD = timedelta(hours=6)
_IN_PROGRESS = (dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED)


def monitoring_jobs(setup: Setup) -> list[Any]:
    return [
        dg.define_asset_job(
            partitioning.job_name,
            selection=dg.AssetSelection.assets(*(asset.dq_key for asset in tables)),
            description=f"Measures and judges the monitored tables by {partitioning.gradient}.",
            # A process for each step would only add seconds.
            executor_def=dg.in_process_executor,
        )
        for partitioning, tables in setup.by_partitioning.items()
    ]


def monitor_sensor(
    setup: Setup, start_date: StartDate, jobs: Sequence[Any], *, auto_start: bool
) -> dg.SensorDefinition:
    @dg.sensor(
        name="dq_monitor",
        description="Measures each table's windows once it has been built after their end, or max_delay has passed.",
        jobs=jobs,
        minimum_interval_seconds=60,
        default_status=dg.DefaultSensorStatus.RUNNING if auto_start else dg.DefaultSensorStatus.STOPPED,
    )
    def dq_monitor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        now = current_time()
        if setup.locks_dbt_out and _is_dbt_running(context.instance, setup, now):
            return dg.SensorResult(
                skip_reason="A run may be building with dbt, and reading would lock it out."
            )
        cursor, builds = json.loads(context.cursor or "{}"), _Builds(context.instance, setup.monitored)
        runs: dict[tuple[str, str, str], list[MonitoredAsset]] = {}
        states = {}
        for asset in setup.monitored:
            partitions = partitions_for(asset.partitioning, start_date)
            name = f"{asset.id} {asset.partitioning.name}"
            due, state = _due(asset, _Progress(*cursor[name]) if name in cursor else None, builds, now)
            states[name] = [state.next_start, state.open_stamp]
            if starts := [window.start.timestamp() for window in due if window.start >= partitions.start]:
                first, last = (
                    partitions.get_partition_key_for_timestamp(at) for at in (starts[0], starts[-1])
                )
                runs.setdefault((asset.partitioning.job_name, first, last), []).append(asset)
        return dg.SensorResult(
            run_requests=[_run_request(*run, tables, states) for run, tables in runs.items()],
            skip_reason=None if runs else "Each table is up to date, or is waiting to be built.",
            cursor=json.dumps(states),
        )

    return dq_monitor


@dataclass(frozen=True)
class _Progress:
    #: The start of the oldest window that has not been requested since it ended.
    next_start: float
    #: The build, or else the window start, for which the open window was last requested.
    open_stamp: float = 0.0


class _Builds:
    def __init__(self, instance: dg.DagsterInstance, tables: Sequence[MonitoredAsset]) -> None:
        self._instance = instance
        entries = (
            record.asset_entry for record in instance.get_asset_records([table.spec.key for table in tables])
        )
        self._latest = {
            e.asset_key: e.last_materialization.timestamp for e in entries if e.last_materialization
        }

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
    asset: MonitoredAsset, state: _Progress | None, builds: _Builds, now: datetime
) -> tuple[list[Window], _Progress]:
    """The consecutive windows to request now, and what to remember."""
    settings, calendar = asset.settings, calendar_of(asset.settings)
    windows = periods_windows(settings, now)
    state = state or _Progress(windows[0].start.timestamp())
    start = datetime.fromtimestamp(state.next_start, UTC)
    ready = [
        window
        for window in ([] if settings.whole_table else calendar.starting_in(start, windows[-1].end))
        if window.end + settings.max_delay <= now or builds.has_covered(asset, window)
    ]
    due = []
    if ready:
        due = calendar.starting_in(min(start, windows[0].start), ready[-1].end)
        state = _Progress(ready[-1].end.timestamp(), state.open_stamp)
    if settings.measures_open_period:
        # The open window is measured after each build, and once without one before it is half over.
        current = windows[-1]
        stamp = max(builds.latest(asset), current.start.timestamp())
        waited = now - current.start >= min(settings.max_delay, (current.end - current.start) / 2)
        if stamp > state.open_stamp and (waited or stamp > current.start.timestamp()):
            return calendar.starting_in((due or windows)[0].start, current.end), _Progress(
                state.next_start, stamp
            )
    return due, state


def _run_request(
    job: str, first: str, last: str, tables: Sequence[MonitoredAsset], states: Mapping[str, Any]
) -> dg.RunRequest:
    reasons = [(asset.id, states[f"{asset.id} {asset.partitioning.name}"]) for asset in tables]
    return dg.RunRequest(
        run_key=f"{job} {first} {last} {hashlib.sha256(repr(reasons).encode()).hexdigest()[:12]}",
        job_name=job,
        asset_selection=[asset.dq_key for asset in tables],
        partition_key=first if first == last else None,
        tags={} if first == last else partition_range_tags(first, last),
    )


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
