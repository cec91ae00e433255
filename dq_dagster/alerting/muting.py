"""A mute also takes back the news that is in a message which has not got through yet."""

from sqlalchemy import Connection

from dq_dagster.alerting.incidents import read_incidents
from dq_dagster.alerting.routing import Position
from dq_dagster.history import outbox, schema
from dq_dagster.history.positions import read_position, write_position
from dq_dagster.model.incident import from_json, to_json


def withdraw_muted(connection: Connection, environment: str, destination: str) -> list[int]:
    """Returns the messages that nothing is left of. Nobody else may be sending to the destination.

    What is still open when the mute ends is told then.
    """
    waiting = outbox.waiting_messages(connection, environment, destination)
    ids = {number for message in waiting for number in message.incident_ids}
    incidents = read_incidents(connection, environment, ids=ids)
    still_open = read_incidents(connection, environment, only_open=True)
    tables = {incident.table_id for incident in still_open if incident.is_muted}
    muted = {incident.id for incident in incidents if incident.is_muted or incident.table_id in tables}
    owed, untold, emptied = set(), set(), []
    for message in waiting:
        kept = []
        for notice in message.content.notices:
            number, is_recovery = notice.incident_id, notice.event == "resolved"
            if number not in muted or (is_recovery and (number, message.address) not in untold):
                kept.append(notice)
                continue
            owed.add(number)
            first_news = schema.audiences.delete().filter_by(incident_id=number, message_id=message.id)
            if connection.execute(first_news).rowcount:
                untold.add((number, message.address))
        if not kept:
            outbox.discard(connection, message)
            emptied.append(message.id)
        elif len(kept) < len(message.content.notices):
            outbox.shorten(connection, message, kept)
    if owed and (stored := read_position(connection, environment, destination)):
        position = from_json(Position, stored)
        position.owed |= owed
        write_position(connection, environment, destination, to_json(position))
    return emptied
