"""Messages that wait to be sent, the record of those that were, and who has been told of what."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple
from uuid import uuid4

from sqlalchemy import select

from dq_dagster.history import schema
from dq_dagster.history.positions import Positions
from dq_dagster.history.section import Section
from dq_dagster.model.incident import now
from dq_dagster.model.notice import Notice
from dq_dagster.model.serializing import from_json, to_json

#: After a pause this long, a destination counts as new: it is not told of what has ended since.
STALE_AFTER = timedelta(days=7)

_m, _a = schema.messages.c, schema.audiences.c


@dataclass
class Position:
    """How far a destination has got."""

    last_notice: int
    #: Earlier notices that wait for their run to end.
    held: list[int] = field(default_factory=list)
    #: Incidents to tell of as they then stand, if they are still open once they can be told.
    owed: set[int] = field(default_factory=set)


@dataclass
class MessageBody:
    notices: list[Notice] = field(default_factory=list)
    #: The same in every attempt, so that a receiver can drop a repeat.
    key: str = field(default_factory=lambda: uuid4().hex)


class Waiting(NamedTuple):
    id: int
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


class Outbox(Section):
    def position(self, destination: str) -> Position | None:
        """How far a destination has got through the notices. None if it has never been served."""
        body = Positions(self._connection, self._history).read(destination)
        return from_json(Position, body) if body else None

    def positions(self) -> dict[str, Position]:
        """Every destination's position. Other readers keep other things in the same table."""
        rows = self._rows(self._select(schema.positions))
        return {row.reader: from_json(Position, row.body) for row in rows if '"last_notice"' in row.body}

    def set_position(self, destination: str, position: Position) -> None:
        if position != self.position(destination):
            Positions(self._connection, self._history).write(destination, to_json(position))

    def add(self, destination: str, address: str, reply_to: int | None) -> int:
        """Add an empty message and return its id. `fill` completes it in the same transaction."""
        row = {"destination": destination, "address": address, "reply_to": reply_to}
        return self._insert(schema.messages, {**row, "state": "waiting", "body": ""})

    def fill(self, message_id: int, notices: Sequence[Notice]) -> None:
        self._set(message_id, body=to_json(MessageBody(list(notices))))

    def shorten(self, message: Waiting, notices: list[Notice]) -> None:
        """Replace a message's notices by some of them.

        It keeps its key, as a receiver that had it has had these too.
        """
        self._set(message.id, body=to_json(MessageBody(notices, message.content.key)))

    def waiting(self, destination: str | None = None) -> list[Waiting]:
        """The messages that have yet to be sent, oldest first."""
        query = self._select(schema.messages).filter_by(state="waiting").order_by(_m.id)
        return [
            Waiting(
                row.id,
                row.destination,
                row.address,
                from_json(MessageBody, row.body),
                row.reply_to,
                row.not_before,
                row.error,
            )
            for row in self._rows(query.filter_by(destination=destination) if destination else query)
        ]

    def receipt_of(self, message_id: int | None) -> str | None:
        """What the service called a message that it accepted."""
        return self._connection.scalar(select(_m.receipt).filter_by(id=message_id)) if message_id else None

    def mark_sent(self, message_id: int, receipt: str | None) -> None:
        self._set(message_id, state="sent", receipt=receipt, error=None, not_before=None)

    def mark_failed(self, message_id: int, error: str, wait_seconds: float | None) -> None:
        not_before = math.ceil(now().timestamp() + wait_seconds) if wait_seconds else None
        self._set(message_id, error=error, not_before=not_before)

    def discard(self, message: Waiting) -> None:
        """Give up on a message. Its recipient never heard of the incidents, and so is not told when they end."""
        self._set(message.id, state="discarded")
        self._connection.execute(schema.audiences.delete().filter_by(message_id=message.id))

    def audience(self, incident_id: int, destination: str) -> dict[str, int]:
        """The addresses that were told of an incident, each with the id of the first message that did so."""
        query = select(_a.address, _a.message_id).filter_by(incident_id=incident_id, destination=destination)
        return {row.address: row.message_id for row in self._rows(query)}

    def add_to_audience(self, incident_id: int, destination: str, address: str, message_id: int) -> None:
        row = {"incident_id": incident_id, "destination": destination, "address": address}
        self._connection.execute(schema.audiences.insert(), {**row, "message_id": message_id})

    def remove_from_audience(self, incident_id: int, message_id: int) -> bool:
        """Take back that this message was the first to tell of an incident. Returns whether it was."""
        statement = schema.audiences.delete().filter_by(incident_id=incident_id, message_id=message_id)
        return bool(self._connection.execute(statement).rowcount)

    def _set(self, message_id: int, **values: object) -> None:
        self._connection.execute(schema.messages.update().where(_m.id == message_id), values)
