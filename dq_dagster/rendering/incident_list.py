"""The list that `dq incidents` prints."""

from collections.abc import Iterator, Sequence
from zoneinfo import ZoneInfo

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from dq_dagster.model.incident import Incident
from dq_dagster.model.sentences.incidents import word_remarks
from dq_dagster.rendering.commands import commands_for
from dq_dagster.rendering.messages import describe
from dq_dagster.rendering.text import printable

_MOST_PROBLEMS = 6
_COLOURS = {"mended": "green", "error": "red", "warn": "yellow"}
_TIME = "%Y-%m-%d %H:%M UTC"


def incident_list(incidents: Sequence[Incident], target: str | None) -> RenderableType:
    return Group(*(part for incident in incidents for part in _incident(incident, target)))


def word_related(changed: Sequence[Incident], still_open: Sequence[Incident]) -> Iterator[str]:
    """A line for each incident upstream or downstream that an action on these has left open and unmuted."""
    for other in still_open:
        if other.is_muted or any(other.table_id == incident.table_id for incident in changed):
            continue
        relations = [
            *(f"is built from {i.subject.name}" for i in changed if i.table_id in other.subject.upstream),
            *(f"feeds {i.subject.name}" for i in changed if other.table_id in i.subject.upstream),
        ]
        if relations:
            yield printable(
                f"{other.subject.name} {relations[0]}, and its own incident {other.id} is still open. "
                f"If the cause is the same, repeat this command for {other.id}."
            )


def _incident(incident: Incident, target: str | None) -> Iterator[RenderableType]:
    colour = _COLOURS.get(incident.ended_as or incident.severity, "default")
    owners = ", ".join(member.label for member in incident.subject.told_of(incident.problems).every_owner)
    facts = [
        f"opened {incident.opened_at:{_TIME}}",
        *_state(incident),
        *([f"owners: {owners}"] if owners else []),
    ]
    yield Text.assemble(
        (f"{incident.id}  {printable(incident.subject.name)}  ", "bold"),
        ((incident.ended_as or incident.severity).replace("_", " "), colour),
        (f"  {printable('; '.join(facts))}", "dim"),
    )
    problems, zone = incident.problems or incident.ended, ZoneInfo(incident.subject.time_zone)
    lines = [text for problem in problems[:_MOST_PROBLEMS] for text in describe(problem, zone).indented]
    lines += [f"and {len(problems) - _MOST_PROBLEMS} more"] if problems[_MOST_PROBLEMS:] else []
    lines += map(printable, word_remarks(incident.ending, problems, zone))
    commands = commands_for([incident.id], incident.ending, problems, target)
    lines += [f"{purpose}: {command}" for purpose, command in commands if incident.resolved_at]
    yield Padding(Text("\n".join(lines)), (0, 0, 0, 4), expand=False)


def _state(incident: Incident) -> Iterator[str]:
    if incident.resolved_at:
        yield f"ended {incident.resolved_at:{_TIME}}: {incident.resolution}"
        return
    if incident.acknowledged_by:
        yield f"acknowledged by {incident.acknowledged_by}"
    if incident.is_muted:
        yield "muted by dq_muted" if incident.subject.muted else f"muted until {incident.muted_until:{_TIME}}"
