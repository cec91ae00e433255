"""One tick of the `dq_alerts` sensor."""

import os
import time
from dataclasses import fields, replace
from datetime import timedelta

import dagster as dg

from dq_dagster.alerting.delivery import NotifyResult
from dq_dagster.alerting.destinations.settings import AlertSettings
from dq_dagster.alerting.notifying import drain
from dq_dagster.errors import DqError
from dq_dagster.integrations.dagster.assets import STEP_PREFIX
from dq_dagster.integrations.dagster.compat import partition_range_of
from dq_dagster.integrations.dagster.dbt_test_job import request_for
from dq_dagster.integrations.dagster.finished_runs import RunReader
from dq_dagster.integrations.dagster.lookup import Setup
from dq_dagster.integrations.dagster.missed_checks import request_missed_checks
from dq_dagster.integrations.dagster.resource import DqResource
from dq_dagster.model.incident import now
from dq_dagster.model.notice import Notice
from dq_dagster.wording import counted

#: Dagster ends a tick after 60 seconds.
_SECONDS_FOR_READING, _SECONDS_FOR_A_TICK = 10, 50
#: How long an alert waits for the rest of its run. One that was killed may never be marked as finished.
_LONGEST_WAIT = timedelta(minutes=30)
_UNFINISHED = (dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING)
_Type = dg.DagsterEventType
_STEP_EVENTS = {_Type.STEP_START, _Type.STEP_OUTPUT, _Type.STEP_SUCCESS, _Type.STEP_FAILURE}


def run_alert_tick(
    context: dg.SensorEvaluationContext, setup: Setup, *, makes_up_checks: bool
) -> dg.SensorResult:
    began, deadline = now(), time.monotonic() + _SECONDS_FOR_A_TICK
    # Parsing could take the whole tick.
    run_context = setup.context_as_loaded()
    # Listed first, so that a run which ends during the tick waits until its tests have been read.
    going = context.instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED))
    unfinished = {run.run_id for run in going if not _is_only_recording(context.instance, run)}
    reader, failures = RunReader(setup, run_context, context.instance), []
    try:
        reader.read(_SECONDS_FOR_READING)
    except DqError as error:
        failures.append(f"dbt's results were not read: {error}")

    def is_unfinished(notice: Notice) -> bool:
        has_more = notice.run_id in unfinished or notice.run_id in reader.unread or notice.written_at > began
        return has_more and notice.written_at > began - _LONGEST_WAIT

    settings = _alert_settings(setup.resource())
    result = drain(run_context, settings, seconds=deadline - time.monotonic(), is_unfinished=is_unfinished)
    for delivery in result.deliveries:
        context.log.info(f"{delivery.state}: {delivery.recipient} {delivery.message.title}")
    requests = [request_for(run_id, results) for run_id, results in reader.wanting_rows.items()]
    if makes_up_checks:
        requests += request_missed_checks(context.instance, setup, reader.finished)
    if failures := [*failures, *result.failures]:
        report = f"Not delivered, and tried again on the next tick. {' '.join(failures)}"
        # A failed tick launches no run, so the failure is left for the next one to raise.
        if not requests:
            raise dg.Failure(report)
        context.log.error(report)
    return dg.SensorResult(requests, skip_reason=None if requests else _summary(result))


def _is_only_recording(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """Whether a backfill has stored its results, and is now writing Dagster's events, which can take minutes.

    A step of ours gives its first output only after it has stored everything.
    """
    partitions = partition_range_of(run)
    if partitions is None or partitions[0] == partitions[1]:
        return False
    has_output: dict[str, bool] = {}
    for record in instance.get_records_for_run(run.run_id, of_type=_STEP_EVENTS).records:
        step = str(record.event_log_entry.step_key)
        if record.event_type in (_Type.STEP_START, _Type.STEP_OUTPUT):
            has_output[step] = record.event_type == _Type.STEP_OUTPUT
        else:
            has_output.pop(step, None)
    return bool(has_output) and all(has_output[step] and step.startswith(STEP_PREFIX) for step in has_output)


def _alert_settings(resource: DqResource) -> AlertSettings:
    settings = AlertSettings(**{entry.name: getattr(resource, entry.name) for entry in fields(AlertSettings)})
    if os.environ.get("DAGSTER_IS_DEV_CLI") and not (
        settings.dagster_url or os.environ.get("DQ_DAGSTER_URL")
    ):
        return replace(settings, dagster_url="http://localhost:3000")
    return settings


def _summary(result: NotifyResult) -> str:
    """Dagster calls every tick that launches no run skipped, and shows this as the reason."""
    sent = sum(delivery.state == "sent" for delivery in result.deliveries)
    left = len(result.deliveries) - sent
    if not result.deliveries:
        return result.skipped or "No message is waiting."
    return f"No run was needed. Sent {counted(sent, 'message')}" + (
        f"; {left} wait for the next tick." if left else "."
    )
