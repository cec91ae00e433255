"""Making up for the `data_quality` checks that a failed run never reached.

One step builds many dbt models, and a failed test of any of them fails it. Dagster then runs no step after it.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from dq_dagster.integrations.dagster import checks
from dq_dagster.integrations.dagster.compat import partition_range_of
from dq_dagster.integrations.dagster.lookup import Setup

JOB = "dq_missed_checks"
#: The partitions that the failed run built. Dagster's own tags are for partitioned jobs, and this job has none.
BUILT_RANGE_TAGS = ("dq/first_built_partition", "dq/last_built_partition")
_EventType = dg.DagsterEventType


def missed_checks_job(setup: Setup) -> Any:
    return dg.define_asset_job(
        JOB,
        selection=dg.AssetSelection.checks(*_check_keys(setup)),
        description="Checks the tables that a failed run built, but did not check.",
        executor_def=dg.in_process_executor,
    )


def request_missed_checks(
    instance: dg.DagsterInstance, setup: Setup, runs: Sequence[dg.DagsterRun]
) -> Iterator[dg.RunRequest]:
    ours = set(_check_keys(setup))
    for run in runs:
        if run.status == dg.DagsterRunStatus.FAILURE and (missed := _missed_in(instance, run) & ours):
            built = partition_range_of(run)
            yield dg.RunRequest(
                run_key=f"{JOB} {run.run_id}",
                job_name=JOB,
                asset_selection=[],
                asset_check_keys=sorted(missed),
                tags=dict(zip(BUILT_RANGE_TAGS, built, strict=True)) if built else {},
            )


def _check_keys(setup: Setup) -> list[dg.AssetCheckKey]:
    return [dg.AssetCheckKey(asset.spec.key, checks.NAME) for asset in setup.monitored]


def _missed_in(instance: dg.DagsterInstance, run: dg.DagsterRun) -> set[dg.AssetCheckKey]:
    """The checks that the run planned and did not evaluate, of the assets that it built."""
    built, planned, evaluated = set(), set(), set()
    kinds = {
        _EventType.ASSET_MATERIALIZATION,
        _EventType.ASSET_CHECK_EVALUATION_PLANNED,
        _EventType.ASSET_CHECK_EVALUATION,
    }
    for record in instance.get_records_for_run(run.run_id, of_type=kinds).records:
        entry = record.event_log_entry
        if entry.asset_materialization:
            built.add(entry.asset_materialization.asset_key)
        elif entry.asset_check_evaluation:
            evaluated.add(entry.asset_check_evaluation.asset_check_key)
        else:
            planned.add(entry.get_dagster_event().asset_check_planned_data.asset_check_key)
    return {check for check in planned - evaluated if check.asset_key in built}
