"""One drain of a project's outbox, as `dq notify` and the sensor both do it."""

from collections.abc import Callable
from dataclasses import replace

from dq_dagster.alerting.delivery import Drain, NotifyResult
from dq_dagster.alerting.destinations.base import Preview
from dq_dagster.alerting.destinations.settings import NO_DESTINATION, AlertSettings
from dq_dagster.history.store import Store
from dq_dagster.model.incident import Notice
from dq_dagster.project.project import Project


def drain(
    project: Project,
    settings: AlertSettings,
    *,
    dry_run: bool = False,
    seconds: float | None = None,
    is_unfinished: Callable[[Notice], bool] = lambda notice: False,
) -> NotifyResult:
    settings = settings.completed()
    if settings.reason_for_silence and not dry_run:
        return NotifyResult(skipped=settings.reason_for_silence)
    destinations, problems = settings.destinations()
    if not destinations and not dry_run:
        return NotifyResult(problems=problems, skipped=None if problems else NO_DESTINATION)
    with Store(project.store_url) as store:
        if not store.prepare(create=not dry_run):
            return NotifyResult(problems=problems)
        work = Drain(
            store, project.environment, destinations or [Preview()], settings.dagster_url, is_unfinished
        )
        result = work.preview() if dry_run else work.deliver(seconds)
    return replace(result, problems=(*problems, *result.problems))
