"""A window of time, and what was measured in it."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dq_dagster.model.finding import Finding
from dq_dagster.model.level import Departure
from dq_dagster.model.profile import Profile
from dq_dagster.model.series import Segment, SeriesLayout


class Window(NamedTuple):
    """A half-open span of time. Both ends are in UTC, where arithmetic and comparison are exact."""

    start: datetime
    end: datetime


@dataclass(frozen=True)
class Baseline:
    """Identifies windows that can be compared with each other."""

    table_id: str
    #: The table's grain, or the length of an explicit window, such as "5400s".
    grain: str
    #: A digest of whatever decides which rows are in a window.
    definition: str

    @property
    def watch_key(self) -> str:
        """Each of a table's baselines has a `Watch` of its own, stored under this key."""
        return f"{self.grain}/{self.definition}"


class RequiredHistory(NamedTuple):
    """How much of a baseline's history must stay, however old it is."""

    #: For this run's verdicts and the next's.
    since: datetime
    #: To draw a finding's chart, and to judge its window again.
    before_a_finding: timedelta


@dataclass(frozen=True)
class OtherTableReading:
    """What another table held in a window when a check read it, or why it could not be used."""

    #: Tells apart the checks that read other tables.
    key: str
    value: float | None = None
    rows: int = 0
    #: That table had a row before the window's end.
    begun: bool = True
    problem: str | None = None


@dataclass(frozen=True, eq=False)
class WindowRecord:
    window: Window
    layout: SeriesLayout
    #: [total or segment, series] The table's total comes first, and then `segments`. NaN is "no value".
    values: NDArray[np.float64]
    segments: tuple[Segment, ...] = ()
    #: How many segments the cap left out.
    left_out: int = 0
    #: The window had ended when it was measured, or the table was measured whole.
    complete: bool = True
    #: The table had a row before the window's end.
    begun: bool = True
    #: None for a look-back window, which was measured but not judged.
    status: str | None = None
    findings: tuple[Finding, ...] = ()
    #: [low or high, total or segment, series] Set if the window was judged and its bands were read.
    bands: NDArray[np.float64] | None = None
    #: Why the status is what it is, where findings do not say.
    reason: str | None = None
    #: Shaped like `values`. If the window has changed since it was first measured, this is what detectors learn from.
    earlier_values: NDArray[np.float64] | None = None
    #: The clock of the run that found the window restated. None again once it is mended or accepted.
    restated_at: datetime | None = None
    #: A person has called its restatement expected. `earlier_values` are kept only so that this can be undone.
    is_accepted: bool = False
    #: The keys of the expectations about its restatements that it has taken into account.
    expected_by: tuple[str, ...] = ()
    #: When it was last measured, the window was too old for late rows and updates to be usual.
    is_settled: bool = False
    #: Set once a purge has removed rows: how many are left. `values` are still those from before the purge.
    rows_after_purge: int | None = None
    #: How many rows of the whole table had no time when this was its newest window. None if nobody counted.
    undated_rows: int | None = None
    #: Of a table that is measured whole: it changed between two runs within this period.
    changed_in_period: bool = False
    #: The series that lay outside their bands when it was judged, whether or not that was reported.
    departures: tuple[Departure, ...] = ()
    #: None if the table was not profiled when the window was measured.
    profile: Profile | None = None
    #: The first profile of the whole window, if it has changed since. New windows are profiled at that age too.
    earlier_profile: Profile | None = None
    #: Why the window could not be profiled, if its query failed.
    profile_problem: str | None = None
    #: One for each `matches` rule, and one for each foreign key whose parent could not be read.
    other_tables: tuple[OtherTableReading, ...] = ()

    def reading_of(self, key: str) -> OtherTableReading | None:
        return next((reading for reading in self.other_tables if reading.key == key), None)

    @property
    def is_troubled(self) -> bool:
        """Something is known to be wrong with the window, so later runs look at it again."""
        return bool(self.findings or self.restated_at)

    @property
    def rows(self) -> int:
        return int(self.values[0, 0])

    @property
    def rows_left(self) -> int:
        """How many rows the warehouse had when it was last asked. After a purge that is fewer than `rows`."""
        return self.rows if self.rows_after_purge is None else self.rows_after_purge

    @property
    def values_to_learn_from(self) -> NDArray[np.float64]:
        """Those of the first measurement, since new windows are measured at that age too, unless a person has
        accepted the later ones."""
        is_superseded = self.is_accepted and self.rows > 0
        return self.values if self.earlier_values is None or is_superseded else self.earlier_values

    @property
    def is_judged(self) -> bool:
        """Whether the window has had a verdict since it ended."""
        return self.complete and self.status is not None

    @property
    def is_history(self) -> bool:
        return self.complete and self.begun
