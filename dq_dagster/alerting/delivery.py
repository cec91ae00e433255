"""Draining the outbox.

A message is sent first and marked as sent after. So none is lost, and one is repeated only if the sender
dies between the two, or the service accepts it and its answer never arrives.
"""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import AliasPath, BaseModel, Field

from dq_dagster.alerting.destinations.base import REQUEST_SECONDS, Destination, Envelope, Undelivered
from dq_dagster.alerting.muting import withdraw_muted
from dq_dagster.alerting.routing import Router
from dq_dagster.history.outbox import Waiting
from dq_dagster.model.incident import now
from dq_dagster.model.notice import Notice
from dq_dagster.privacy.screened_history import ScreenedHistory
from dq_dagster.rendering.messages import Message, shortened
from dq_dagster.warehouse.connection import redact
from dq_dagster.wording import listed

logger = logging.getLogger(__name__)

#: `waiting` was not tried: it is behind a failure, the time ran out, or another drain is at work.
State = Literal["sent", "failed", "waiting", "previewed", "discarded"]


@dataclass(frozen=True)
class Delivery:
    #: Such as "slack:#data" or "email:data@example.com".
    recipient: str
    state: State
    message: Message
    error: str | None = None


@dataclass(frozen=True)
class NotifyResult:
    """What one drain did. `failures` says in words all that went wrong."""

    deliveries: tuple[Delivery, ...] = ()
    #: What is wrong apart from single messages.
    problems: tuple[str, ...] = ()
    #: Why nothing was tried.
    skipped: str | None = None

    @property
    def failures(self) -> list[str]:
        failed = (f"{item.recipient}: {item.error}" for item in self.deliveries if item.error)
        return [*dict.fromkeys(failed), *self.problems]

    def exit_code(self) -> int:
        return 2 if self.failures else 0

    def to_dict(self) -> dict[str, Any]:
        """The result as `dq notify --json` prints it."""
        return _NotifyJson.model_validate(self).model_dump(mode="json")


class _DeliveryJson(BaseModel, from_attributes=True, defer_build=True):
    recipient: str
    state: str
    error: str | None
    title: str = Field(validation_alias=AliasPath("message", "title"))
    text: str = Field(validation_alias=AliasPath("message", "text"))


class _NotifyJson(BaseModel, from_attributes=True, defer_build=True):
    messages: list[_DeliveryJson] = Field(validation_alias="deliveries")
    failures: list[str]
    skipped: str | None


@dataclass(frozen=True)
class Drain:
    history: ScreenedHistory
    #: The dbt target, which the commands in a message name.
    target: str
    destinations: Sequence[Destination]
    dagster_url: str | None = None
    #: Whether an orchestrator's run of this id has steps to come.
    is_unfinished: Callable[[Notice], bool] = lambda notice: False

    def preview(self) -> NotifyResult:
        """What `deliver` would send. Nothing changes."""
        waiting, problems = self._route(keep=False)
        return NotifyResult(tuple(self._delivery(message, "previewed") for message in waiting), problems)

    def discard(self, recipient: str) -> list[Delivery]:
        with self.history.writing() as tx:
            waiting = tx.outbox.waiting()
            chosen = [message for message in waiting if recipient in (message.recipient, message.destination)]
            for message in chosen:
                tx.outbox.discard(message)
        return [self._delivery(message, "discarded") for message in chosen]

    def deliver(self, seconds: float | None = None) -> NotifyResult:
        """Send the waiting messages.

        Each destination has its own thread, so a dead one holds up no other. With `seconds`, it returns within that
        time, and what is left waits for the next call.
        """
        began = time.monotonic()
        waiting, problems = self._route(keep=True)
        # A message that is started must have time to finish.
        last_start = None if seconds is None else began + max(seconds - 2 * REQUEST_SECONDS, seconds / 2)
        done = {message.id: self._delivery(message, "waiting") for message in waiting}
        busy = [d for d in self.destinations if any(message.destination == d.name for message in waiting)]
        pool = ThreadPoolExecutor(max(len(busy), 1), thread_name_prefix="dq-alerts")
        futures = {
            pool.submit(self._send_all, destination, last_start, done): destination for destination in busy
        }
        finished, late = wait(futures, None if seconds is None else began + seconds - time.monotonic())
        pool.shutdown(wait=False)
        for future in finished:
            future.result()
        problems += tuple(f"{futures[future].name}: it did not answer in time." for future in late)
        return NotifyResult(tuple(delivery for _, delivery in sorted(done.copy().items())), problems)

    def _route(self, *, keep: bool) -> tuple[list[Waiting], tuple[str, ...]]:
        names = {destination.name for destination in self.destinations}
        with self.history.writing(keep=keep) as tx:
            unaddressed = [
                {incident.subject.name for incident in Router(tx, destination, self._is_running).route()}
                for destination in self.destinations
            ]
            for name in () if keep else names:
                withdraw_muted(tx, name)
            waiting = tx.outbox.waiting()
        unheard = sorted(set.intersection(*unaddressed)) if unaddressed else []
        problem = "email: there is nobody to mail about {}. Set the var default_owners, or DQ_MAIL_TO."
        if told_elsewhere := sorted(set().union(*unaddressed).difference(unheard)):
            logger.warning(problem.format(listed(told_elsewhere)))
        problems = (problem.format(listed(unheard)),) if unheard else ()
        return [message for message in waiting if message.destination in names], problems

    def _is_running(self, notice: Notice) -> bool:
        if notice.writer is None:
            return False
        with self.history.claiming(notice.writer, once=True) as has_ended:
            return not has_ended or self.is_unfinished(notice)

    def _send_all(
        self, destination: Destination, last_start: float | None, done: dict[int, Delivery]
    ) -> None:
        with self.history.claiming(f"drain {destination.name}") as is_ours:
            if not is_ours:
                return
            # Read again under the lock: another drain may have sent some since.
            with self.history.writing() as tx:
                withdrawn = withdraw_muted(tx, destination.name)
                waiting = tx.outbox.waiting(destination.name)
            for number in withdrawn:
                done.pop(number, None)
            done.update({message.id: self._delivery(message, "waiting") for message in waiting})
            failed_addresses: set[str] = set()
            # News of an incident never overtakes earlier news of it.
            failed_incidents: set[tuple[str, int]] = set()
            for message in waiting:
                about = {(message.address, number) for number in message.incident_ids}
                if message.address in failed_addresses or about & failed_incidents:
                    failed_incidents |= about
                    continue
                if last_start is not None and time.monotonic() > last_start:
                    return
                failure = self._send(destination, message)
                done[message.id] = self._delivery(message, "failed" if failure else "sent", failure)
                if failure and failure.scope == "destination":
                    return
                if failure:
                    failed_incidents |= about
                    failed_addresses |= {message.address} if failure.scope == "address" else set()

    def _send(self, destination: Destination, message: Waiting) -> Undelivered | None:
        if message.not_before and (left := message.not_before - now().timestamp()) > 0:
            return Undelivered(f"{message.error} The service asked to wait; {left:.0f} seconds are left.")
        with self.history.reading() as tx:
            thread = tx.outbox.receipt_of(message.reply_to)
        try:
            receipt = destination.send(
                Envelope(self._message(message), message.address, thread, self.history)
            )
        except Exception as error:  # noqa: BLE001 - whatever a service does, the others are still served
            failure = as_failure(error, destination)
            with self.history.writing() as tx:
                tx.outbox.mark_failed(message.id, str(failure), failure.wait_seconds)
            return failure
        with self.history.writing() as tx:
            tx.outbox.mark_sent(message.id, receipt)
        return None

    def _message(self, waiting: Waiting) -> Message:
        # A column may have become private while the message waited.
        notices = self.history.privacy.screen(waiting.content.notices)
        return Message(waiting.content.key, self.history.environment, notices, self.target, self.dagster_url)

    def _delivery(self, waiting: Waiting, state: State, failure: Undelivered | None = None) -> Delivery:
        return Delivery(waiting.recipient, state, self._message(waiting), str(failure) if failure else None)


def as_failure(error: Exception, destination: Destination) -> Undelivered:
    """Any error as a failed delivery, in a sentence free of secrets, which a service may have echoed."""
    if isinstance(error, OSError):
        error = Undelivered(f"it could not be reached ({_first_cause(error)})", "destination")
    elif not isinstance(error, Undelivered):
        error = Undelivered(f"an unexpected {type(error).__name__}: {error}", "message")
    text = shortened(redact(str(error), destination.secrets), 300).rstrip(".")
    return Undelivered(f"{text}.", error.scope, error.wait_seconds)


def _first_cause(error: BaseException) -> BaseException:
    """The innermost cause of an error. The errors that an HTTP library wraps around it repeat the URL."""
    earlier = error.__cause__ or error.__context__
    return _first_cause(earlier) if earlier else error
