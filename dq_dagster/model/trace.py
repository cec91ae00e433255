"""The recent history of a finding's series, for charts."""

from dataclasses import dataclass
from datetime import datetime

from dq_dagster.model.finding import Finding


@dataclass(frozen=True)
class Point:
    #: In the table's time zone.
    start: datetime
    #: NaN where there is none. A bound is infinite where that side is not watched.
    value: float
    low: float
    high: float
    flagged: bool


@dataclass(frozen=True)
class Trace:
    finding: Finding
    #: Oldest first; the last is the finding's own window.
    points: tuple[Point, ...]
