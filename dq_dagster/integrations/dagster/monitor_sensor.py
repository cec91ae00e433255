"""The jobs that measure partitions, and the sensor that launches them once a table has been built."""

from collections.abc import Sequence
from typing import Any

import dagster as dg

from dq_dagster.integrations.dagster.assets import StartDate
from dq_dagster.integrations.dagster.lookup import Setup


def monitoring_jobs(setup: Setup) -> list[Any]:
    return [
        dg.define_asset_job(
            partitioning.job_name,
            selection=dg.AssetSelection.assets(*(asset.dq_key for asset in tables)),
            description=f"Measures and judges the monitored tables by {partitioning.grain}.",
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
        description="Measures each table's windows once it has been built after their end, or max_delay has passed, "
        "and runs a partition again when its verdict has changed.",
        jobs=jobs,
        minimum_interval_seconds=60,
        default_status=dg.DefaultSensorStatus.RUNNING if auto_start else dg.DefaultSensorStatus.STOPPED,
    )
    def dq_monitor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        from dq_dagster.integrations.dagster.monitor_tick import run_monitor_tick

        return run_monitor_tick(context, setup, start_date)

    return dq_monitor
