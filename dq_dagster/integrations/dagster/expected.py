"""The job with which a person calls an incident expected from Dagster's UI, or takes that back."""

import dagster as dg
from pydantic import Field

from dq_dagster.errors import DqError
from dq_dagster.integrations.dagster.lookup import Setup

JOB, OP = "dq_expected", "dq_expected_op"


class ExpectedConfig(dg.Config):
    incident: str = Field(description="The incident's number, or the name of its table.")
    note: str = Field(default="", description="Why it was expected. The table's owners are told.")
    by: str = Field(default="", description="Who says so. By default it is the user that Dagster+ names.")
    undo: bool = Field(default=False, description="Take it back, and open the incident again.")


def expected_job(setup: Setup) -> dg.JobDefinition:
    @dg.op(name=OP)
    def mark_expected(context: dg.OpExecutionContext, config: ExpectedConfig) -> None:
        from dq_dagster.alerting import actions
        from dq_dagster.history import History

        by = config.by or context.run.tags.get("user") or "a Dagster user"
        try:
            with History.open(setup.context_as_loaded()) as history, history.writing() as tx:
                if config.undo:
                    incidents = actions.reopen(tx, [config.incident], by)
                else:
                    incidents = actions.expect(tx, [config.incident], by, config.note or None)
        except DqError as error:
            raise dg.Failure(str(error)) from None
        for incident in incidents:
            outcome = f"has ended: {incident.resolution}" if incident.ended_as else "is open again"
            told = f"Incident {incident.id} of {incident.subject.name} {outcome}."
            context.log.info(f"{told} Its checks follow when the table is next measured.")

    @dg.job(
        name=JOB,
        description="Ends an incident as expected, like `dq incidents expected`. With `undo` it opens it again.",
        executor_def=dg.in_process_executor,
    )
    def job() -> None:
        mark_expected()

    return job
