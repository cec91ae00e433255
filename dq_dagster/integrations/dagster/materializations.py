"""Looking up materializations in Dagster's event log, in few queries."""

from collections.abc import Collection, Mapping, Sequence

import dagster as dg

_PAGE = 1000


def newest_of_assets(
    instance: dg.DagsterInstance, keys: Sequence[dg.AssetKey]
) -> dict[dg.AssetKey, dg.EventLogRecord]:
    """The newest materialization of each asset that has one."""
    entries = (record.asset_entry for record in instance.get_asset_records(keys))
    return {entry.asset_key: newest for entry in entries if (newest := entry.last_materialization_record)}


def newest_of_partitions(
    instance: dg.DagsterInstance, partitions: Mapping[dg.AssetKey, Collection[str]]
) -> dict[dg.AssetKey, dict[str, dg.EventLogRecord]]:
    """The newest materialization of each of these partitions that has one."""
    newest: dict[dg.AssetKey, dict[str, dg.EventLogRecord]] = {key: {} for key in partitions}
    # This takes one query for all the assets, and after a daily run it leaves nothing else to ask.
    for key, record in newest_of_assets(instance, list(partitions)).items():
        newest[key][str(record.partition_key)] = record
    for key, found in newest.items():
        wanted = list(partitions[key])
        while wanted := [partition for partition in wanted if partition not in found]:
            page = wanted[:_PAGE]
            asked = dg.AssetRecordsFilter(key, asset_partitions=page)
            records = instance.fetch_materializations(asked, limit=len(page)).records
            for record in records:
                found.setdefault(str(record.partition_key), record)
            if not records:
                wanted = wanted[_PAGE:]
    return newest
