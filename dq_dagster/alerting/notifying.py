"""One drain of a project's outbox, as `dq notify` and the sensor both do it."""

from collections.abc import Callable
from dataclasses import replace

from dq_dagster.alerting.delivery import Drain, NotifyResult
from dq_dagster.alerting.destinations.base import Preview
from dq_dagster.alerting.destinations.settings import NO_DESTINATION, AlertSettings
from dq_dagster.model.notice import Notice
from dq_dagster.privacy.screened_history import ScreenedHistory
from dq_dagster.project.context import RunContext


def drain(
    context: RunContext,
    settings: AlertSettings,
    *,
    dry_run: bool = False,
    seconds: float | None = None,
    is_unfinished: Callable[[Notice], bool] = lambda notice: False,
) -> NotifyResult:
    settings = settings.completed(context.project.env)
    if settings.reason_for_silence and not dry_run:
        return NotifyResult(skipped=settings.reason_for_silence)
    destinations, problems = settings.destinations(context.project.env)
    if not destinations and not dry_run:
        return NotifyResult(problems=problems, skipped=None if problems else NO_DESTINATION)
    with ScreenedHistory.open(context, create=not dry_run) as history:
        target = context.project.target_name
        work = Drain(history, target, destinations or [Preview()], settings.dagster_url, is_unfinished)
        result = work.preview() if dry_run else work.deliver(seconds)
    return replace(result, problems=(*problems, *result.problems))
