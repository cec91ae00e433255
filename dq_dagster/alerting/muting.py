"""A mute also takes back the news that is in a message which has not got through yet."""

from dq_dagster.history import Transaction


def withdraw_muted(tx: Transaction, destination: str) -> list[int]:
    """Take muted incidents out of waiting messages, and return the messages that are then empty.

    The caller must hold the destination's lock. What is still open when the mute ends is announced then.
    """
    waiting = tx.outbox.waiting(destination)
    ids = {number for message in waiting for number in message.incident_ids}
    incidents = tx.incidents.read(ids=ids)
    still_open = tx.incidents.read(only_open=True)
    tables = {incident.table_id for incident in still_open if incident.is_muted}
    muted = {incident.id for incident in incidents if incident.is_muted or incident.table_id in tables}
    owed, untold, emptied = set(), set(), []
    for message in waiting:
        kept = []
        for notice in message.content.notices:
            number, is_ending = notice.incident_id, notice.event == "resolved"
            if number not in muted or (is_ending and (number, message.address) not in untold):
                kept.append(notice)
                continue
            owed.add(number)
            if tx.outbox.remove_from_audience(number, message.id):
                untold.add((number, message.address))
        if not kept:
            tx.outbox.discard(message)
            emptied.append(message.id)
        elif len(kept) < len(message.content.notices):
            tx.outbox.shorten(message, kept)
    if owed and (position := tx.outbox.position(destination)):
        position.owed |= owed
        tx.outbox.set_position(destination, position)
    return emptied
