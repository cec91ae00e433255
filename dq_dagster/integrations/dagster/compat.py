"""Everything taken from Dagster that it does not promise to keep. The tests on partition status guard it."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData,
)
from dagster._time import get_current_datetime as current_time

__all__ = ["current_time", "events_in_batches", "partition_range_tags", "preview_allowed"]

DBT_UNIQUE_ID = "dagster_dbt/unique_id"
DBT_TRANSLATOR = "dagster_dbt/dagster_dbt_translator"
DBT_MANIFEST = "dagster_dbt/manifest"
DBT_PROJECT = "dagster_dbt/project"
_BATCH_SIZE = "DAGSTER_EVENT_BATCH_SIZE"
_PARTITION_TAG = "dagster/partition"
_PARTITION_RANGE_TAGS = ("dagster/asset_partition_range_start", "dagster/asset_partition_range_end")


def partition_range_tags(first: str, last: str) -> dict[str, str]:
    """The run tags that make one run cover a range of partitions, both ends included."""
    return dict(zip(_PARTITION_RANGE_TAGS, (first, last), strict=True))


def partition_range_of(run: dg.DagsterRun) -> tuple[str, str] | None:
    """The first and last partition of a run, if it names any."""
    first, last = (run.tags.get(tag, run.tags.get(_PARTITION_TAG)) for tag in _PARTITION_RANGE_TAGS)
    return (first, last) if first and last else None


def check_target(record: dg.EventLogRecord | None) -> AssetCheckEvaluationTargetMaterializationData | None:
    """The materialization that a check's evaluation is about. Dagster's grid ignores one that names none."""
    if record is None:
        return None
    return AssetCheckEvaluationTargetMaterializationData(
        storage_id=record.storage_id, run_id=record.run_id, timestamp=record.timestamp
    )


def check_results_by_partition(
    instance: dg.DagsterInstance, checks: Sequence[dg.AssetCheckKey], partitions: Sequence[str]
) -> Iterator[tuple[str, bool]]:
    """The partition and whether it passed, for each check and partition whose last run gave a result."""
    for info in instance.event_log_storage.get_asset_check_partition_info(checks, partition_keys=partitions):
        status = info.latest_execution_status.value
        if info.partition_key and status in ("SUCCEEDED", "FAILED"):
            yield info.partition_key, status == "SUCCEEDED"


@contextmanager
def events_in_batches() -> Iterator[None]:
    """Have Dagster write the materializations of an asset's partitions together, unless a deployment has chosen.

    Dagster does so on Postgres, and only if this variable is set. It writes a check's results one by one.
    """
    is_chosen = _BATCH_SIZE in os.environ
    os.environ.setdefault(_BATCH_SIZE, "100")
    try:
        yield
    finally:
        if not is_chosen:
            os.environ.pop(_BATCH_SIZE, None)


@contextmanager
def preview_allowed() -> Iterator[None]:
    """Partitioned checks are a preview API. The risk is ours to manage, so users are not warned."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.PreviewWarning)
        warnings.simplefilter("ignore", dg.BetaWarning)
        yield
