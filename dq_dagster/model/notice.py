"""A notice: one piece of news about one incident. It is stored as fields, and worded when it is sent."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from dq_dagster.model.ending import ENDINGS, EndedAs, Ending
from dq_dagster.model.incident import Incident, IncidentTable, Problem, now
from dq_dagster.model.sentences.incidents import word_ending

#: `past` is trouble that newer windows had left behind when it was found, as in a backfill. `ongoing` is told
#: late: to a new destination, or after a mute. `resolved` is any ending, and need not be a recovery.
Event = Literal["opened", "worsened", "past", "ongoing", "reminder", "resolved", "reopened"]


@dataclass(kw_only=True)
class Notice:
    """One piece of news. The incident's fields are as they stood when the notice was written."""

    incident_id: int
    incident_key: str
    event: Event
    subject: IncidentTable
    problems: list[Problem]
    written_at: datetime
    #: Notices of one run go out in one message.
    run_id: str
    #: The lock that its run holds while it may write more.
    writer: str | None = None
    ending: Ending | None = None
    ended_by: str | None = None
    note: str | None = None
    #: The id and name of the table upstream that had trouble in the same run.
    origin: tuple[str, str] | None = None

    @classmethod
    def about(
        cls, incident: Incident, event: Event, problems: list[Problem], run_id: str, writer: str | None = None
    ) -> "Notice":
        return cls(
            incident_id=incident.id,
            incident_key=incident.key,
            event=event,
            subject=incident.subject.told_of(problems),
            problems=problems,
            written_at=now(),
            run_id=run_id,
            writer=writer,
            ending=incident.ending,
            ended_by=incident.ended_by,
            note=incident.note,
        )

    @property
    def ended_as(self) -> EndedAs | None:
        return ENDINGS[self.ending] if self.ending else None

    @property
    def resolution(self) -> str | None:
        return word_ending(self, self.problems)
