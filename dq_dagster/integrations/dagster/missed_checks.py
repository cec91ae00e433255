"""Making up for the `data_quality` checks that a failed run never reached.

One step builds many dbt models, and a failed test of any of them fails it. Dagster then runs no step after it.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg
from pydantic import Field

from dq_dagster.integrations.dagster import checks
from dq_dagster.integrations.dagster.lookup import MonitoredAsset, Setup

JOB, _OP = "dq_missed_checks", "dq_missed_checks_op"
_EventType = dg.DagsterEventType


class MissedChecksConfig(dg.Config):
    failed_run_id: str = Field(description="The run that built tables, and failed before it checked them.")


def missed_checks_job(setup: Setup) -> dg.JobDefinition:
    """A job of one op. For a job of the checks themselves, Dagster would copy every dbt asset at each load."""

    @dg.op(name=_OP, out={}, pool=setup.pool)
    def check_missed_tables(context: dg.OpExecutionContext, config: MissedChecksConfig) -> Iterator[Any]:
        from dq_dagster.integrations.dagster.check_step import make_up_checks

        run = context.instance.get_run_by_id(config.failed_run_id)
        if run is None:
            raise dg.Failure(f"There is no run {config.failed_run_id}. Give the failed run's whole ID.")
        if tables := _unchecked_tables(context.instance, setup, run):
            yield from make_up_checks(context, setup, tables, run)
        else:
            context.log.warning(
                f"Run {run.run_id} left no table that it built unchecked, so none was checked."
            )

    @dg.job(
        name=JOB,
        description="Checks the tables that a failed run built, but did not check.",
        executor_def=dg.in_process_executor,
    )
    def job() -> None:
        check_missed_tables()

    return job


def request_missed_checks(
    instance: dg.DagsterInstance, setup: Setup, runs: Sequence[dg.DagsterRun]
) -> Iterator[dg.RunRequest]:
    for run in runs:
        if run.status == dg.DagsterRunStatus.FAILURE and _unchecked_tables(instance, setup, run):
            config = dg.RunConfig(ops={_OP: MissedChecksConfig(failed_run_id=run.run_id)})
            yield dg.RunRequest(run_key=f"{JOB} {run.run_id}", job_name=JOB, run_config=config)


def _unchecked_tables(instance: dg.DagsterInstance, setup: Setup, run: dg.DagsterRun) -> list[MonitoredAsset]:
    """The tables that the run built, and whose check it planned and did not evaluate."""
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
    missed = {check.asset_key for check in planned - evaluated if check.name == checks.NAME} & built
    return [asset for asset in setup.monitored if asset.spec.key in missed]
