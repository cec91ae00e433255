"""From notices to messages: who hears of what, and when."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from dq_dagster.alerting.destinations.base import Destination
from dq_dagster.alerting.origins import by_lineage
from dq_dagster.history import Transaction
from dq_dagster.history.outbox import STALE_AFTER, Position
from dq_dagster.model.incident import Incident, now
from dq_dagster.model.notice import Notice

#: A run that is under way has its notices among this many of the newest.
_RECENT_NOTICES = 1000

#: Whether the run that wrote a notice may write more.
IsRunning = Callable[[Notice], bool]


class Router:
    """Makes one destination's messages from the notices.

    Works inside one transaction, so that each notice gets into its messages exactly once.
    """

    def __init__(self, tx: Transaction, destination: Destination, is_running: IsRunning) -> None:
        self._tx, self._destination, self._is_running = tx, destination, is_running

    def route(self) -> list[Incident]:
        """Put what is ready into messages. Returns the open incidents that have no address here."""
        self._readdress()
        position = self._tx.outbox.position(self._destination.name) or self._starting_position()
        notices = self._tx.notices.read(after=position.last_notice, also=position.held)
        position.last_notice = max([position.last_notice, *notices])
        position.held = self._held(notices)
        ids = position.owed | {notice.incident_id for notice in notices.values()}
        incidents = {i.id: i for i in self._tx.incidents.read(ids=ids)}

        ready = [notice for number, notice in notices.items() if number not in position.held]
        for run in _by_run([n for n in ready if self._is_due(n, incidents[n.incident_id], position)]):
            self._post(run)
        unaddressed = self._catch_up([incidents[number] for number in sorted(position.owed)], position)
        self._tx.outbox.set_position(self._destination.name, position)
        return unaddressed

    def _readdress(self) -> None:
        """Once an address that failed has been corrected, what was stuck there goes to the new one."""
        waiting = self._tx.outbox.waiting(self._destination.name)
        failing = {message.address for message in waiting if message.error and message.address}
        moved: dict[int, Incident] = {}
        for message in (message for message in waiting if message.address in failing):
            incidents = self._tx.incidents.read(ids=message.incident_ids)
            now_at = [self._addresses(incident) for incident in incidents]
            if all(addresses and message.address not in addresses for addresses in now_at):
                self._tx.outbox.discard(message)
                moved |= {incident.id: incident for incident in incidents if not incident.resolved_at}
        self._post([_as_it_stands(incident) for incident in moved.values()], only_untold=True)

    def _addresses(self, incident: Incident) -> Sequence[str]:
        return self._destination.addresses(incident.subject.told_of(incident.problems or incident.ended))

    def _starting_position(self) -> Position:
        """A new destination hears of what is open, and of nothing that is over."""
        still_open = {i.id for i in self._tx.incidents.read(only_open=True)}
        last = self._tx.notices.newest_id()
        # The news of a run that is under way is sent together, when the run ends.
        recent = self._tx.notices.read(after=last - _RECENT_NOTICES)
        held = self._held(recent)
        opening = {recent[number].incident_id for number in held if recent[number].event == "opened"}
        return Position(last, held, still_open - opening)

    def _held(self, notices: dict[int, Notice]) -> list[int]:
        """The notices that must wait: those of unfinished runs, and of runs with later news of the same incidents."""
        writers = {(notice.run_id, notice.writer): notice for notice in reversed(notices.values())}
        runs = {notice.run_id for notice in writers.values() if self._is_running(notice)}
        before = 0
        while len(runs) > before:
            before, incidents = len(runs), set()
            for notice in notices.values():
                if notice.run_id in runs or notice.incident_id in incidents:
                    runs.add(notice.run_id)
                    incidents.add(notice.incident_id)
        return [number for number, notice in notices.items() if notice.run_id in runs]

    def _is_due(self, notice: Notice, incident: Incident, position: Position) -> bool:
        if notice.event == "resolved":
            return not incident.subject.muted
        if notice.event == "reminder" and incident.resolved_at:
            return False
        if incident.resolved_at and notice.written_at < now() - STALE_AFTER:
            return False
        if (
            incident.is_muted
            or incident.id in position.owed
            or not self._destination.addresses(notice.subject)
        ):
            position.owed.add(incident.id)
            return False
        return not incident.acknowledged_by

    def _catch_up(self, owed: Sequence[Incident], position: Position) -> list[Incident]:
        wanted = [incident for incident in owed if incident.status in ("open", "muted")]
        ready = [i for i in wanted if not i.is_muted and self._addresses(i)]
        self._post([_as_it_stands(incident) for incident in ready])
        position.owed = {incident.id for incident in wanted} - {incident.id for incident in ready}
        return [incident for incident in wanted if incident.id in position.owed and not incident.is_muted]

    def _post(self, notices: Sequence[Notice], *, only_untold: bool = False) -> None:
        """One message for each address; and where there are threads, one in each whose incident has ended."""
        name, outbox = self._destination.name, self._tx.outbox
        numbers: dict[tuple[str, int | None], int] = {}
        contents: dict[int, list[Notice]] = {}

        def add(notice: Notice, address: str, reply_to: int | None = None) -> int:
            if (address, reply_to) not in numbers:
                numbers[address, reply_to] = outbox.add(name, address, reply_to)
            # The lineage was needed only to order the notices, and may be thousands of names.
            slim = replace(notice, subject=notice.subject._replace(upstream=()))
            contents.setdefault(numbers[address, reply_to], []).append(slim)
            return numbers[address, reply_to]

        for notice in by_lineage(notices):
            told = outbox.audience(notice.incident_id, name)
            if notice.event == "resolved":
                for address, first in told.items():
                    add(
                        notice,
                        address,
                        first if self._destination.has_threads and first not in contents else None,
                    )
                continue
            for address in self._destination.addresses(notice.subject):
                if address not in told:
                    outbox.add_to_audience(notice.incident_id, name, address, add(notice, address))
                elif not only_untold:
                    add(notice, address)
        for number, content in contents.items():
            outbox.fill(number, content)


def _as_it_stands(incident: Incident) -> Notice:
    return Notice.about(incident, "ongoing", incident.problems, run_id="")


def _by_run(notices: Sequence[Notice]) -> list[list[Notice]]:
    """Runs that overlapped are split where one message would tell an incident's news out of order."""
    batches: list[list[Notice]] = []
    of_run: dict[str, int] = {}
    of_incident: dict[int, int] = {}
    for notice in notices:
        if of_run.get(notice.run_id, -1) < of_incident.get(notice.incident_id, 0):
            of_run[notice.run_id] = len(batches)
            batches.append([])
        batches[of_run[notice.run_id]].append(notice)
        of_incident[notice.incident_id] = of_run[notice.run_id]
    return batches
