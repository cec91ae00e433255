"""What one run does to one incident, and which news that makes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dq_dagster.model.ending import Ending
from dq_dagster.model.incident import Incident, Problem
from dq_dagster.model.notice import Event

#: Of the problems that have nothing left to mend, an incident remembers this many.
_MENDED_KEPT = 10


@dataclass
class IncidentChange:
    incident: Incident
    is_new: bool = False
    #: Problems that are new, or worse than they were.
    news: list[Problem] = field(default_factory=list)
    #: The lasting changes to ask about.
    reminders: list[Problem] = field(default_factory=list)
    has_ended: bool = False

    def events(self) -> Iterator[tuple[Event, list[Problem]]]:
        incident = self.incident
        if self.news:
            yield "past" if incident.resolved_at else "opened" if self.is_new else "worsened", self.news
        if self.reminders:
            yield "reminder", self.reminders
        # A schema change is told once, and nobody waits to hear that it is over.
        ended = [problem for problem in incident.ended if not problem.is_schema_change]
        if self.has_ended and ended and not self.is_new:
            yield "resolved", ended

    def remind(self) -> None:
        """Ask once whether a lasting change is expected. An alert that tells of it asks by itself."""
        lasting = [problem for problem in self.incident.problems if problem.is_lasting]
        if lasting and not self.incident.reminded:
            self.incident.reminded = True
            self.reminders = [] if any(problem in self.news for problem in lasting) else lasting

    def settle(self) -> None:
        """Bring the incident into line with its problems, after some of them have ended or been mended."""
        incident = self.incident
        ended = [*incident.ended, *(p for p in incident.problems if not self._keeps_open(p))]
        incident.problems = list(filter(self._keeps_open, incident.problems))
        incident.ended = [p for at, p in enumerate(ended) if p.wrong or at >= len(ended) - _MENDED_KEPT]
        if incident.resolved_at:
            if incident.ending == "moved_on" and (ending := _ending_of(ended)) != "moved_on":
                incident.ending, self.has_ended = ending, True
            return
        # A schema change holds up no other problem's ending.
        has_other_ending = not all(problem.is_schema_change for problem in ended)
        if all(problem.is_schema_change and has_other_ending for problem in incident.problems):
            for problem in incident.problems:
                problem.ending = "moved_on"
            incident.end(_ending_of(ended))
            self.has_ended = True

    def _keeps_open(self, problem: Problem) -> bool:
        if problem.ending == "moved_on":
            return self.incident.held_open and not problem.is_schema_change
        return problem.ending is None


def _ending_of(problems: Sequence[Problem]) -> Ending:
    """The ending of an incident, from those of its problems. It is mended only if all of them are."""
    decisive = [problem for problem in problems if not problem.is_schema_change] or problems
    order = ("moved_on", "closed", "expected", "mended")
    ending = min(reversed(decisive), key=lambda problem: order.index(problem.ended_as or "moved_on")).ending
    return ending or "moved_on"
