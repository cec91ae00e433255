"""Sending the alerts that wait in the outbox, or giving up on them."""

from typing import TYPE_CHECKING

from typing_extensions import Unpack

from dq_dagster.api.options import ProjectOptions, context_in_project
from dq_dagster.errors import SettingsError
from dq_dagster.privacy.screened_history import ScreenedHistory

if TYPE_CHECKING:
    from dq_dagster.alerting.delivery import NotifyResult


def notify(*, dry_run: bool = False, **options: Unpack[ProjectOptions]) -> "NotifyResult":
    """Send the messages that are waiting, as `dq notify` does. The environment names the destinations.

    Args:
        dry_run: Return the messages without sending or changing anything.
        options: Where the project and its history are, as for every command.

    Returns:
        Each message and what became of it. One that failed is tried again by the next call.

    Example:
        for failure in dq_dagster.notify().failures:
            print(failure)
    """
    from dq_dagster.alerting.destinations.settings import NO_DESTINATION, AlertSettings
    from dq_dagster.alerting.notifying import drain

    result = drain(context_in_project(options), AlertSettings(), dry_run=dry_run)
    if result.skipped == NO_DESTINATION:
        raise SettingsError(f"{NO_DESTINATION} --dry-run shows the messages without one.")
    return result


def discard_messages(recipient: str, **options: Unpack[ProjectOptions]) -> "NotifyResult":
    """Give up on the messages that wait for a recipient, as `dq notify --discard` does.

    Args:
        recipient: As a failure names it, such as "email:old@example.com" or "webhook".
        options: Where the project and its history are, as for every command.

    Returns:
        The messages that were discarded.

    Example:
        dq_dagster.discard_messages("email:old@example.com")
    """
    from dq_dagster.alerting.delivery import Drain, NotifyResult

    context = context_in_project(options)
    with ScreenedHistory.open(context) as history:
        return NotifyResult(tuple(Drain(history, context.project.target_name, ()).discard(recipient)))
