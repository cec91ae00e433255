"""An incident: what is wrong with one table, from the first finding until it ends for a stated reason."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from typing import Any, NamedTuple
from uuid import uuid4

from pydantic import AliasPath, BaseModel, Field

from dq_dagster.model.ending import ENDINGS, EndedAs, Ending
from dq_dagster.model.finding import Finding
from dq_dagster.model.member import Member
from dq_dagster.model.sentences.incidents import word_ending
from dq_dagster.model.serializing import IsoDatetime
from dq_dagster.model.story import AlsoMoved
from dq_dagster.model.window import Baseline, Window


class DagsterCheck(NamedTuple):
    """Where Dagster shows a problem."""

    asset_key: tuple[str, ...]
    name: str | None = None


class DbtTestNote(NamedTuple):
    """What the project says of a dbt test."""

    owners: tuple[Member, ...]
    description: str


class IncidentTable(NamedTuple):
    """What a message needs to know of a table, as it was at the table's last run."""

    id: str
    name: str
    owners: tuple[Member, ...] = ()
    default_owners: tuple[Member, ...] = ()
    upstream: tuple[str, ...] = ()
    exposures: tuple[str, ...] = ()
    time_zone: str = "UTC"
    muted: bool = False
    #: In a notice, the owners of the dbt tests that it tells of. They are told besides the table's own.
    test_owners: tuple[Member, ...] = ()

    @property
    def every_owner(self) -> tuple[Member, ...]:
        return tuple({member.identifier: member for member in (*self.owners, *self.test_owners)}.values())

    def told_of(self, problems: Iterable["Problem"]) -> "IncidentTable":
        return self._replace(test_owners=tuple(m for p in problems if p.test for m in p.test.owners))


@dataclass
class Problem:
    """One thing that is wrong with a table, in however many windows."""

    #: A later finding with one of these keys belongs to this problem. See `alerting.evidence.key_of`.
    keys: set[str]
    #: The finding that tells it best, in the first window that had it.
    finding: Finding
    also: AlsoMoved | None
    severity: str
    #: The newest window that has had it, and how many have.
    newest: Window | None = None
    windows: int = 1
    #: The finding of the last further window.
    latest: Finding | None = None
    #: Its windows that have not been measured right since, oldest first. Those that touch are joined.
    wrong: list[Window] = field(default_factory=list)
    #: Set if it arose in a window that had been judged before. Only windows that end later can move on from it.
    noticed_at: datetime | None = None
    #: It has gone on for so long that it may be the table's new level.
    is_lasting: bool = False
    #: Newer windows that were sound. A lasting change needs several of them to move on.
    sound_since: list[Window] = field(default_factory=list)
    #: A person called it expected while it went on, and did not call it a one-off.
    is_new_level: bool = False
    #: One of its windows has passed with the same value as before, so nobody mended that one.
    is_reassessed: bool = False
    #: One of its windows has gained or lost rows since, so its findings no longer say how full they are.
    is_recounted: bool = False
    #: None while it goes on.
    ending: Ending | None = None
    check: DagsterCheck | None = None
    test: DbtTestNote | None = None
    baseline: Baseline | None = None

    @property
    def is_schema_change(self) -> bool:
        return self.finding.kind == "schema_change"

    @property
    def is_about_rows(self) -> bool:
        """Whether it was found in the rows of windows, so that measuring them again can mend it."""
        return self.finding.kind in ("anomaly", "missing_window", "rule", "restated")

    @property
    def ended_as(self) -> EndedAs | None:
        return ENDINGS[self.ending] if self.ending else None

    @property
    def findings(self) -> list[Finding]:
        """The first and the latest, less one whose window has been mended while the other's has not."""
        both = [finding for finding in (self.finding, self.latest) if finding]
        return [finding for finding in both if self.is_wrong_in(window_of(finding))] or both

    def is_wrong_in(self, window: Window | None) -> bool:
        return window is not None and any(s.start <= window.start and window.end <= s.end for s in self.wrong)

    def mark_wrong(self, window: Window) -> None:
        touching = [window, *(s for s in self.wrong if s.start <= window.end and window.start <= s.end)]
        joined = Window(min(s.start for s in touching), max(s.end for s in touching))
        self.wrong = sorted([joined, *(stretch for stretch in self.wrong if stretch not in touching)])
        self.newest = max(window, self.newest or window)
        self.sound_since = [sound for sound in self.sound_since if sound > window]

    def mark_right(self, window: Window) -> None:
        self.wrong = [
            rest
            for start, end in self.wrong
            for rest in (Window(start, min(end, window.start)), Window(max(start, window.end), end))
            if rest.start < rest.end
        ]


@dataclass
class Incident:
    """What is wrong with one table. A table has at most one open incident in each dbt target.

    Attributes:
        id: The number by which commands name it. A history that is made anew counts from 1 again.
        key: Text that no other incident has, in this history or any other.
        status: `open`, `acknowledged`, `muted` or `resolved`.
        ended_as: None while it is open, and then `mended`, `moved_on`, `expected` or `closed`.
        resolution: Why it ended, in words.
        findings: One for each problem.
        still_wrong: The stretches of time whose windows have not been measured right since.

    Example:
        for incident in dq_dagster.read_incidents(resolved=True):
            print(incident.id, incident.subject.name, incident.ended_as or incident.status)
    """

    subject: IncidentTable
    opened_at: datetime
    id: int = 0
    key: str = field(default_factory=lambda: uuid4().hex)
    #: The problems that keep it open, and those that no longer do.
    problems: list[Problem] = field(default_factory=list)
    ended: list[Problem] = field(default_factory=list)
    resolved_at: datetime | None = None
    ending: Ending | None = None
    #: The person who ended it, and their reason.
    ended_by: str | None = None
    note: str | None = None
    acknowledged_by: str | None = None
    #: It was acknowledged once, so it does not move on. Unlike `acknowledged_by`, this outlasts later news.
    held_open: bool = False
    #: Its owners have been asked whether a lasting change is expected.
    reminded: bool = False
    muted_until: datetime | None = None

    @property
    def table_id(self) -> str:
        return self.subject.id

    @property
    def severity(self) -> str:
        return worst(self.problems or self.ended)

    @property
    def is_muted(self) -> bool:
        """Whether it is muted now, or was when it ended."""
        moment = self.resolved_at or now()
        return self.subject.muted or (self.muted_until is not None and self.muted_until > moment)

    @property
    def status(self) -> str:
        if self.resolved_at:
            return "resolved"
        return "muted" if self.is_muted else "acknowledged" if self.acknowledged_by else "open"

    @property
    def ended_as(self) -> EndedAs | None:
        return ENDINGS[self.ending] if self.ending else None

    @property
    def resolution(self) -> str | None:
        return word_ending(self, self.ended)

    @property
    def owners(self) -> list[str]:
        return [member.identifier for member in self.subject.told_of(self.problems or self.ended).every_owner]

    @property
    def findings(self) -> list[Finding]:
        return [problem.findings[0] for problem in self.problems or self.ended]

    @property
    def still_wrong(self) -> list[Window]:
        return still_wrong([*self.problems, *self.ended])

    @property
    def span(self) -> Window | None:
        """The time from the incident's first window to its last.

        A run that measures any of it must load the incident.
        """
        problems = (*self.problems, *self.ended)
        windows = [w for p in problems for w in (window_of(p.finding), p.newest, *p.wrong) if w]
        return Window(min(w.start for w in windows), max(w.end for w in windows)) if windows else None

    def end(self, ending: Ending, by: str | None = None, note: str | None = None) -> None:
        """End it, and for the same reason each problem that still goes on."""
        self.ended += [replace(problem, ending=problem.ending or ending) for problem in self.problems]
        self.problems, self.resolved_at = [], self.resolved_at or now()
        self.ending, self.ended_by, self.note = ending, by, note

    def to_dict(self) -> dict[str, Any]:
        """The incident as `dq incidents --json` prints it."""
        return _IncidentJson.model_validate(self).model_dump(mode="json")


class StretchJson(BaseModel, from_attributes=True, defer_build=True):
    start: IsoDatetime
    end: IsoDatetime


class _IncidentJson(BaseModel, from_attributes=True, defer_build=True):
    id: int
    key: str
    table: str = Field(validation_alias=AliasPath("subject", "name"))
    table_id: str
    status: str
    severity: str
    opened_at: IsoDatetime
    resolved_at: IsoDatetime | None
    muted_until: IsoDatetime | None
    ended_as: EndedAs | None
    ended_by: str | None
    note: str | None
    resolution: str | None
    acknowledged_by: str | None
    owners: list[str]
    findings: list[Finding]
    still_wrong: list[StretchJson]


def still_wrong(problems: Iterable[Problem]) -> list[Window]:
    """The stretches of all the problems that nobody has called expected, oldest first."""
    return sorted({stretch for p in problems if p.ending != "expected" for stretch in p.wrong})


def window_of(finding: Finding) -> Window | None:
    start, end = finding.window_start, finding.window_end
    return Window(start.astimezone(timezone.utc), end.astimezone(timezone.utc)) if start and end else None


def worst(problems: Iterable[Problem]) -> str:
    return "error" if any(problem.severity == "error" for problem in problems) else "warn"


def now() -> datetime:
    """The real time, whatever clock a run was given: people are told in real time."""
    return datetime.now(timezone.utc)
