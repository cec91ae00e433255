"""Incidents, and the notices that tell of them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timezone
from functools import cache
from typing import Any, Literal, NamedTuple, TypeVar, cast

from pydantic import TypeAdapter

from dq_dagster.model.results import Finding
from dq_dagster.model.window import Baseline, Window
from dq_dagster.project.config.owners import Member

#: `past` is trouble that was already over when it was found, as in a backfill. `ongoing` is told late:
#: to a new destination, or after a mute.
Event = Literal["opened", "worsened", "past", "ongoing", "resolved"]

Record = TypeVar("Record")


class DagsterCheck(NamedTuple):
    """Where Dagster shows a problem."""

    asset_key: tuple[str, ...]
    name: str | None = None


class IncidentTable(NamedTuple):
    """What a message needs to know of a table, so that sending one needs no dbt project."""

    id: str
    name: str
    owners: tuple[Member, ...] = ()
    default_owners: tuple[Member, ...] = ()
    upstream: tuple[str, ...] = ()
    exposures: tuple[str, ...] = ()
    time_zone: str = "UTC"
    muted: bool = False


@dataclass
class Problem:
    """One thing that is wrong with a table, for as long as it lasts."""

    #: What the findings that belong to it are about.
    keys: set[str]
    #: The finding that tells it best, and what moved with that.
    finding: Finding
    also: str | None
    severity: str
    #: The newest window that has it, and how many have had it.
    newest: Window | None = None
    windows: int = 1
    #: What the last of the further windows showed.
    latest: Finding | None = None
    check: DagsterCheck | None = None
    #: Of a failure to measure: the stretches of windows that were tried.
    unmeasured: list[Window] = field(default_factory=list)
    baseline: Baseline | None = None

    @property
    def is_one_off(self) -> bool:
        return self.finding.kind == "schema_change"


@dataclass
class Incident:
    """A table has one open incident at most."""

    subject: IncidentTable
    opened_at: datetime
    id: int = 0
    #: What is wrong now, and the last few things that were.
    problems: list[Problem] = field(default_factory=list)
    ended: list[Problem] = field(default_factory=list)
    #: The severity of each key in each window, so that measuring a window again replays nothing.
    seen: dict[str, dict[str, str]] = field(default_factory=dict)
    resolved_at: datetime | None = None
    resolution: str | None = None
    acknowledged_by: str | None = None
    muted_until: datetime | None = None

    @property
    def table_id(self) -> str:
        return self.subject.id

    @property
    def severity(self) -> str:
        return worst(self.problems or self.ended)

    @property
    def is_muted(self) -> bool:
        """Now, or when it ended."""
        moment = self.resolved_at or now()
        return self.subject.muted or (self.muted_until is not None and self.muted_until > moment)

    @property
    def status(self) -> str:
        if self.resolved_at:
            return "resolved"
        return "muted" if self.is_muted else "acknowledged" if self.acknowledged_by else "open"

    def to_dict(self) -> dict[str, Any]:
        times = {
            "opened_at": self.opened_at,
            "resolved_at": self.resolved_at,
            "muted_until": self.muted_until,
        }
        return {
            "id": self.id,
            "table": self.subject.name,
            "table_id": self.subject.id,
            "status": self.status,
            "severity": self.severity,
            **{name: moment and moment.isoformat() for name, moment in times.items()},
            "resolution": self.resolution,
            "acknowledged_by": self.acknowledged_by,
            "owners": [member.identifier for member in self.subject.owners],
            "findings": [problem.finding.to_dict() for problem in self.problems or self.ended],
        }


@dataclass
class Notice:
    """One piece of news about one incident."""

    incident_id: int
    event: Event
    subject: IncidentTable
    problems: list[Problem]
    written_at: datetime
    run_id: str
    #: The lock that its run holds while it may write more.
    writer: str | None = None
    resolution: str | None = None
    #: The incident ended at a new level, which is no recovery.
    settled: bool = False
    #: The id and name of the table upstream that had trouble in the same run.
    origin: tuple[str, str] | None = None


def worst(problems: Iterable[Problem]) -> str:
    return "error" if any(problem.severity == "error" for problem in problems) else "warn"


def now() -> datetime:
    """The real time, whatever clock a run was given: people are told in real time."""
    return datetime.now(timezone.utc)


def to_json(record: Any) -> str:
    kind: type = type(record)
    return _adapter(kind).dump_json(record).decode()


def from_json(kind: type[Record], text: str) -> Record:
    record: Record = _adapter(cast(type, kind)).validate_json(text)
    return record


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
