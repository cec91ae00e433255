"""A partitioned asset for each monitored table, with its `metrics` and `anomalies` checks.

Tables that share a partitioning share one step, since starting a step costs more than measuring a table.
"""

from collections.abc import Iterator, Sequence
from datetime import date, datetime
from typing import Any

import dagster as dg

from dq_dagster.integrations.dagster.compat import partition_range_tags, preview_allowed
from dq_dagster.integrations.dagster.lookup import MonitoredAsset, Setup, in_steps
from dq_dagster.integrations.dagster.partitioning import partitions_for
from dq_dagster.model.digests import digest_text

GROUP = "dq"
TAG = "dq/monitor"
STEP_PREFIX = "dq_measure_"
CHECKS = {
    "metrics": "Checks that the window can be measured, and that it keeps to the table's rules.",
    "anomalies": "Looks for missing rows and unusual metrics. Skipped while there is too little history.",
}

StartDate = str | date | datetime


def monitoring_assets(setup: Setup, start_date: StartDate) -> list[dg.AssetsDefinition]:
    with preview_allowed():
        return [
            _multi_asset(setup, name, part, partitions_for(partitioning, start_date))
            for partitioning, tables in setup.by_partitioning.items()
            for name, part in in_steps(STEP_PREFIX + partitioning.name, tables).items()
        ]


def request_partitions(
    first: str, last: str, tables: Sequence[MonitoredAsset], cause: object
) -> dg.RunRequest:
    """One run for a range of partitions of tables that share a job. Dagster launches it once for each `cause`."""
    job = tables[0].partitioning.job_name
    return dg.RunRequest(
        run_key=f"{job} {first} {last} {digest_text(repr(cause), 12)}",
        job_name=job,
        asset_selection=[asset.dq_key for asset in tables],
        partition_key=first if first == last else None,
        tags={} if first == last else partition_range_tags(first, last),
    )


def _multi_asset(
    setup: Setup, step: str, tables: Sequence[MonitoredAsset], partitions: dg.TimeWindowPartitionsDefinition
) -> dg.AssetsDefinition:
    @dg.multi_asset(
        name=step,
        specs=[_spec(asset, partitions) for asset in tables],
        check_specs=[
            dg.AssetCheckSpec(name, asset=asset.dq_key, description=description, partitions_def=partitions)
            for asset in tables
            for name, description in CHECKS.items()
        ],
        can_subset=True,
        backfill_policy=dg.BackfillPolicy.single_run(),
        pool=setup.pool,
    )
    def measure_partitions(context: dg.AssetExecutionContext) -> Iterator[Any]:
        from dq_dagster.integrations.dagster.asset_step import run_asset_step

        yield from run_asset_step(context, setup, tables, partitions)

    return measure_partitions


def _spec(asset: MonitoredAsset, partitions: dg.TimeWindowPartitionsDefinition) -> dg.AssetSpec:
    upstream = asset.spec.partitions_def
    mapping: dg.PartitionMapping | None = None
    if isinstance(upstream, dg.TimeWindowPartitionsDefinition) and upstream.timezone == partitions.timezone:
        mapping = dg.TimeWindowPartitionMapping(allow_nonexistent_upstream_partitions=True)
    elif upstream is not None:
        mapping = dg.AllPartitionMapping()
    return dg.AssetSpec(
        asset.dq_key,
        deps=[dg.AssetDep(asset.spec.key, partition_mapping=mapping)],
        description=f"The metrics of `{asset.name}`, one partition for each {asset.settings.time_gradient}.",
        group_name=GROUP,
        owners=asset.spec.owners,
        tags={TAG: ""},
        metadata={"dbt unique id": asset.id},
        partitions_def=partitions,
        skippable=True,
    )
