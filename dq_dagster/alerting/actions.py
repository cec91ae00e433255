"""What people can do to incidents. Each action takes numbers or tables' names, and returns what it changed."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from uuid import uuid4

from dq_dagster.alerting.changes import IncidentChange
from dq_dagster.alerting.evidence import series_of, without_variant
from dq_dagster.errors import SettingsError, nearest
from dq_dagster.history import Transaction
from dq_dagster.history.table_values import TableValues
from dq_dagster.model.incident import Incident, Problem, now
from dq_dagster.model.level import EXPECTATIONS, Expectation
from dq_dagster.model.notice import Notice
from dq_dagster.model.share import NEW_VALUES

Wanted = Sequence[int | str]

#: As far as anyone knows, a problem with one of these endings is still in new windows.
_GOING_ON = (None, "resolved")
_UNMENDED = (*_GOING_ON, "moved_on", "settled")
_BY_HAND = ("expected", "resolved")


def acknowledge(tx: Transaction, wanted: Wanted, by: str) -> list[Incident]:
    incidents = _find_open(tx, wanted)
    for incident in incidents:
        incident.acknowledged_by, incident.held_open = by, True
        tx.incidents.write(incident)
    return incidents


def mute(tx: Transaction, wanted: Wanted, until: datetime | None) -> list[Incident]:
    """Silence the incidents' tables, or with None end that."""
    incidents = _find_open(tx, wanted)
    for incident in incidents:
        # One that has ended would hand its own mute on to the table's next incident.
        for earlier in tx.incidents.concerning(incident.table_id):
            tx.incidents.write(replace(earlier, muted_until=now()))
        incident.muted_until = until
        tx.incidents.write(incident)
    return incidents


def resolve(tx: Transaction, wanted: Wanted, by: str, note: str | None = None) -> list[Incident]:
    incidents, run_id = _find_open(tx, wanted), uuid4().hex
    for incident in incidents:
        incident.end("resolved", by, note)
        _write(tx, IncidentChange(incident, has_ended=True), run_id)
    return incidents


def expect(
    tx: Transaction, wanted: Wanted, by: str, note: str | None = None, *, one_off: bool = False
) -> list[Incident]:
    """End incidents as expected, and store what the detectors are to learn from that."""
    every = sorted(tx.incidents.read(), key=lambda incident: incident.resolved_at is None)
    unmended = [i for i in every if i.ending in _UNMENDED or (i.ending == "expected" and i.still_wrong)]
    incidents, run_id = _find(tx, wanted, unmended, "Nothing is left to call expected."), uuid4().hex
    # A lasting change that was resolved by hand goes on in the table's next incident.
    incidents += [
        later for later in unmended if later not in incidents and any(_continues(later, i) for i in incidents)
    ]
    for incident in incidents:
        further = _call_expected(incident, by, note, one_off)
        for at, problem in enumerate(incident.ended):
            if problem.ending == "expected" and problem.is_about_rows and problem.wrong:
                expectation = _expectation(problem, f"{incident.key}/{at}")
                _expectations(tx).write(incident.table_id, expectation, expectation.key)
        _write(tx, IncidentChange(incident, has_ended=True), run_id)
        if further:
            rest = Incident(incident.subject, now(), problems=further, muted_until=incident.muted_until)
            _write(tx, IncidentChange(rest, is_new=True, news=further), run_id)
    return incidents


def reopen(tx: Transaction, wanted: Wanted, by: str) -> list[Incident]:
    """Undo `expect` or `resolve`. If the table has another open incident by now, the problems join that one."""
    by_hand = [incident for incident in tx.incidents.read() if incident.ending in _BY_HAND]
    reopened, run_id = {}, uuid4().hex
    for incident in _find(tx, wanted, by_hand, "Only `expected` and `resolve` can be undone."):
        for key in _expectations(tx).read_keyed(incident.table_id):
            if key.startswith(f"{incident.key}/"):
                _expectations(tx).delete(incident.table_id, key)
        problems = [
            replace(p, ending=None, is_new_level=False) for p in incident.ended if p.ending in _BY_HAND
        ]
        incident.ended = [problem for problem in incident.ended if problem.ending not in _BY_HAND]
        current = next((i for i in tx.incidents.concerning(incident.table_id) if not i.resolved_at), incident)
        if current is incident:
            incident.resolved_at = incident.ending = incident.ended_by = incident.note = None
        else:
            incident.ended += [replace(problem, ending="joined", wrong=[]) for problem in problems]
            incident.end("joined", by)
            tx.incidents.write(incident)
        current.problems, current.acknowledged_by = [*current.problems, *problems], None
        # The notice asks whether a lasting change is expected, so no reminder need follow.
        current.reminded |= any(problem.is_lasting for problem in problems)
        tx.incidents.write(current)
        tx.notices.write(Notice.about(current, "reopened", problems, run_id))
        reopened[current.id] = current
    return list(reopened.values())


def _call_expected(incident: Incident, by: str, note: str | None, one_off: bool) -> list[Problem]:
    """Returns the faults that arose during a lasting change and go on. Nobody said that those were expected."""
    problems = [*incident.ended, *incident.problems]
    lasting = [p for p in problems if p.is_lasting and p.wrong and p.ending in _GOING_ON]
    began = min((problem.wrong[0].start for problem in lasting), default=None)
    further: list[Problem] = []
    incident.problems, incident.ended = [], []
    for problem in problems:
        is_further = began and not (problem.is_lasting or _came_with_change(problem, began))
        if problem.ending in _UNMENDED and (problem.is_schema_change or not is_further):
            problem.is_new_level = (
                problem.finding.kind in ("anomaly", "missing_window")
                # A new category may come only now and then.
                and (problem.ending in _GOING_ON or problem.finding.metric == NEW_VALUES)
                and not one_off
            )
            problem.ending = "expected"
        (incident.ended if problem.ending else further).append(problem)
    for fault in (p for p in problems if p.finding.kind == "anomaly" and p.finding.variant):
        # From now on the new level is the only one, so the fault is an ordinary anomaly, and must stay one.
        fault.keys, fault.finding = set(map(without_variant, fault.keys)), replace(fault.finding, variant="")
        for problem in lasting if fault.ending != "expected" else ():
            for stretch in fault.wrong:
                problem.mark_right(stretch)
    incident.end("expected", by, note)
    return further


def _came_with_change(problem: Problem, began: datetime) -> bool:
    """A full refresh that brings a lasting change also restates the windows that lead up to it."""
    if problem.finding.kind == "restated":
        return any(start < began <= end for start, end in problem.wrong)
    return bool(problem.wrong) and problem.wrong[0].start == began


def _continues(later: Incident, earlier: Incident) -> bool:
    lasting = {key for p in earlier.ended if p.is_lasting and p.ending == "resolved" for key in p.keys}
    return later.table_id == earlier.table_id and any(
        p.is_lasting and p.keys & lasting for p in later.problems
    )


def _expectation(problem: Problem, key: str) -> Expectation:
    first, *rest = problem.wrong
    since = problem.finding.lasting_since or first.start
    return Expectation(
        key=key,
        kind=problem.finding.kind,
        series=tuple(map(series_of, sorted(problem.keys))),
        stretches=((min(since, first.start), first.end), *rest),
        is_new_level=problem.is_new_level,
    )


def _expectations(tx: Transaction) -> TableValues[Expectation]:
    return tx.table_values(EXPECTATIONS, Expectation)


def _write(tx: Transaction, change: IncidentChange, run_id: str) -> None:
    tx.incidents.write(change.incident)
    for event, problems in change.events():
        tx.notices.write(Notice.about(change.incident, event, problems, run_id))


def _find_open(tx: Transaction, wanted: Wanted) -> list[Incident]:
    return _find(tx, wanted, tx.incidents.read(only_open=True), "This works only on an open incident.")


def _find(tx: Transaction, wanted: Wanted, candidates: Sequence[Incident], refusal: str) -> list[Incident]:
    """A table's name stands for the last of its candidates. `refusal` is said of an incident that is none."""
    found: dict[int, Incident] = {}
    for word in map(str, wanted):
        matches = {incident.table_id: incident for incident in _named(word, candidates)}
        if not matches:
            raise SettingsError(_why_not_found(word, tx.incidents.read(), refusal))
        found |= {incident.id: incident for incident in matches.values()}
    return list(found.values())


def _named(word: str, incidents: Sequence[Incident]) -> list[Incident]:
    return [i for i in incidents if word.removeprefix("#") in (str(i.id), i.subject.name, i.table_id)]


def _why_not_found(word: str, every: Sequence[Incident], refusal: str) -> str:
    if named := _named(word, every):
        last = named[-1]
        state = f"has ended ({last.resolution})" if last.resolved_at else "is open"
        return f"Incident {last.id} of {last.subject.name} {state}. {refusal}"
    number = word.removeprefix("#")
    problem = (
        f"There is no incident {number}." if number.isdigit() else f"No table named '{word}' has an incident."
    )
    if meant := nearest(word, (incident.subject.name for incident in every)):
        return f"{problem} Did you mean '{meant}'?"
    return f"{problem} `dq incidents --all` lists the incidents. Each --target has its own."
