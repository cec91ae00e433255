"""Messages that wait to be sent, and the record of those that were."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from uuid import uuid4

from sqlalchemy import Connection, select

from dq_dagster.history import schema
from dq_dagster.model.incident import Notice, from_json, now, to_json

_c = schema.messages.c


@dataclass
class MessageBody:
    notices: list[Notice] = field(default_factory=list)
    #: The same in every attempt, so that a receiver can drop a repeat.
    key: str = field(default_factory=lambda: uuid4().hex)


class Waiting(NamedTuple):
    id: int
    environment: str
    destination: str
    #: A channel or an email address. Empty for a webhook, whose URL is a secret and is stored nowhere.
    address: str
    content: MessageBody
    #: The message whose thread this one belongs in.
    reply_to: int | None
    #: The time, in seconds since 1970, that the service asked to wait for.
    not_before: int | None
    error: str | None

    @property
    def recipient(self) -> str:
        return recipient_name(self.destination, self.address)

    @property
    def incident_ids(self) -> set[int]:
        return {notice.incident_id for notice in self.content.notices}


def recipient_name(destination: str, address: str) -> str:
    return f"{destination}:{address}" if address else destination


def add_message(
    connection: Connection, environment: str, destination: str, address: str, reply_to: int | None
) -> int:
    """An empty message, for `fill_message` to complete in the same transaction."""
    row = {"environment": environment, "destination": destination, "address": address, "reply_to": reply_to}
    insert = schema.messages.insert().returning(_c.id)
    return int(connection.execute(insert, {**row, "state": "waiting", "body": ""}).scalar_one())


def fill_message(connection: Connection, message_id: int, notices: Sequence[Notice]) -> None:
    _update(connection, message_id, body=to_json(MessageBody(list(notices))))


def shorten(connection: Connection, message: Waiting, notices: list[Notice]) -> None:
    """It keeps its key: a receiver that has had it already has had all of this."""
    _update(connection, message.id, body=to_json(MessageBody(notices, message.content.key)))


def waiting_messages(
    connection: Connection, environment: str, destination: str | None = None
) -> list[Waiting]:
    """Oldest first."""
    query = (
        select(schema.messages).where(_c.environment == environment, _c.state == "waiting").order_by(_c.id)
    )
    return [
        Waiting(
            row.id,
            environment,
            row.destination,
            row.address,
            from_json(MessageBody, row.body),
            row.reply_to,
            row.not_before,
            row.error,
        )
        for row in connection.execute(query.where(_c.destination == destination) if destination else query)
    ]


def receipt_of(connection: Connection, message_id: int | None) -> str | None:
    """What the service called a message that it accepted."""
    return connection.scalar(select(_c.receipt).where(_c.id == message_id)) if message_id else None


def mark_sent(connection: Connection, message_id: int, receipt: str | None) -> None:
    _update(connection, message_id, state="sent", receipt=receipt, error=None, not_before=None)


def mark_failed(connection: Connection, message_id: int, error: str, wait_seconds: float | None) -> None:
    not_before = math.ceil(now().timestamp() + wait_seconds) if wait_seconds else None
    _update(connection, message_id, error=error, not_before=not_before)


def discard(connection: Connection, message: Waiting) -> None:
    """Its address was never told, and so is owed no recovery."""
    _update(connection, message.id, state="discarded")
    connection.execute(schema.audiences.delete().filter_by(message_id=message.id))


def _update(connection: Connection, message_id: int, **values: object) -> None:
    connection.execute(schema.messages.update().where(_c.id == message_id), values)
