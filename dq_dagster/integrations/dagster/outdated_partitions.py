"""Partitions that Dagster shows as red although the history says they are sound, or the other way round.

The `data_quality` check and `dq run` judge windows too, and so find that one was mended or restated.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta

import dagster as dg

from dq_dagster.errors import DqError
from dq_dagster.history import History
from dq_dagster.history.periods import StoredVerdict
from dq_dagster.integrations.dagster.assets import CHECKS, StartDate, request_partitions
from dq_dagster.integrations.dagster.compat import check_results_by_partition
from dq_dagster.integrations.dagster.lookup import MonitoredAsset, Setup
from dq_dagster.integrations.dagster.materializations import newest_of_assets
from dq_dagster.integrations.dagster.partitioning import partitions_for
from dq_dagster.model.moments import UTC
from dq_dagster.model.state import TROUBLE

#: Verdicts are stamped on different machines, and before they are committed, so each tick reads this far back again.
_OVERLAP = timedelta(minutes=10)


def request_outdated_partitions(
    context: dg.SensorEvaluationContext, setup: Setup, start_date: StartDate, read_until: float
) -> tuple[list[dg.RunRequest], float]:
    """Requests for what has changed since `read_until`, and the time up to which verdicts have now been read."""
    # Not the newest verdict's time: on a quiet day every tick would look up the last run's partitions again.
    read_at = time.time()
    try:
        with History.open(setup.run_context(), create=False) as history, history.reading() as tx:
            verdicts = tx.periods.verdicts_since(datetime.fromtimestamp(read_until, UTC) - _OVERLAP)
    except DqError as error:
        context.log.warning(f"No partition is run again, as the history could not be read: {error}")
        return [], read_until
    by_table: dict[tuple[str, str, str], list[StoredVerdict]] = {}
    for verdict in verdicts:
        by_table.setdefault((verdict.table_id, verdict.grain, verdict.time_zone), []).append(verdict)
    judged = {
        asset: own
        for asset in setup.monitored
        if (own := by_table.get((asset.id, asset.settings.time_gradient, asset.settings.time_zone)))
    }
    last_runs = newest_of_assets(context.instance, [asset.dq_key for asset in judged])
    requests: list[dg.RunRequest] = []
    for asset, own in judged.items():
        if last_run := last_runs.get(asset.dq_key):
            newest = _newest_by_partition(own, partitions_for(asset.partitioning, start_date), last_run)
            requests += _requests(asset, _outdated(context.instance, asset, newest) if newest else {})
    return requests, read_at


def _newest_by_partition(
    verdicts: Sequence[StoredVerdict],
    partitions: dg.TimeWindowPartitionsDefinition,
    last_run: dg.EventLogRecord,
) -> dict[str, StoredVerdict]:
    """Each partition's newest verdict, without the one that the asset's last materialization has shown.

    After a daily run that leaves none, which spares Dagster's storage two slow queries for each table.
    """
    newest = {partitions.get_partition_key_for_timestamp(v.window.start.timestamp()): v for v in verdicts}
    return {
        partition: verdict
        for partition, verdict in newest.items()
        if partition != last_run.partition_key or verdict.measured_at.timestamp() >= last_run.timestamp
        if partitions.has_partition_key(partition)
    }


def _outdated(
    instance: dg.DagsterInstance, asset: MonitoredAsset, verdicts: Mapping[str, StoredVerdict]
) -> dict[str, StoredVerdict]:
    """The stored verdicts that Dagster's checks do not show yet, by partition.

    A verdict that is older than the partition's last run is left out, or each rerun could ask for another.
    """
    is_red: dict[str, bool] = {}
    checks = [dg.AssetCheckKey(asset.dq_key, name) for name in CHECKS]
    for partition, passed in check_results_by_partition(instance, checks, list(verdicts)):
        is_red[partition] = is_red.get(partition, False) or not passed
    return {
        partition: verdict
        for partition, verdict in verdicts.items()
        if partition in is_red and is_red[partition] != (verdict.status in TROUBLE)
        if not _has_run_since(instance, asset, partition, verdict)
    }


def _has_run_since(
    instance: dg.DagsterInstance, asset: MonitoredAsset, partition: str, verdict: StoredVerdict
) -> bool:
    since = verdict.measured_at.timestamp()
    wanted = dg.AssetRecordsFilter(asset.dq_key, asset_partitions=[partition], after_timestamp=since)
    return bool(instance.fetch_materializations(wanted, limit=1).records)


def _requests(asset: MonitoredAsset, outdated: Mapping[str, StoredVerdict]) -> Iterator[dg.RunRequest]:
    """One for each stretch of consecutive partitions."""
    stretches: list[list[str]] = []
    for partition in sorted(outdated, key=lambda partition: outdated[partition].window):
        if stretches and outdated[stretches[-1][-1]].window.end == outdated[partition].window.start:
            stretches[-1].append(partition)
        else:
            stretches.append([partition])
    for stretch in stretches:
        yield request_partitions(stretch[0], stretch[-1], [asset], [outdated[key] for key in stretch])
