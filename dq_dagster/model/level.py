"""Lasting changes of a series' level, and what people have said about them."""

from dataclasses import dataclass
from datetime import datetime

from dq_dagster.model.finding import Finding
from dq_dagster.model.series import Segment, Series

#: The kind under which a table's expectations are in `Transaction.table_values`.
EXPECTATIONS = "expectation"


@dataclass(frozen=True)
class Departure:
    """One series lay outside its band in one window. The next run reads this to tell whether that goes on."""

    series: Series
    #: None for the table's total.
    segment: Segment | None
    #: The start of the window in which the series first left its band. All departures of one change share it.
    since: datetime
    #: How many windows of this change there have been, with this one.
    number: int
    is_rise: bool
    #: The value, and the one that the detector expected. Counts and sums of a column are per row.
    value: float
    expected: float
    #: An ordinary value, which the detector learns from in place of the measured one.
    stand_in: float


@dataclass(frozen=True, kw_only=True)
class Expectation:
    """A person's word that one problem of an incident was expected. Its findings are no longer reported."""

    #: Names the incident and the problem. Two problems can be alike in all else.
    key: str = ""
    #: The kind of the problem's findings.
    kind: str
    #: The (column, metric) of its findings.
    series: tuple[tuple[str | None, str | None], ...]
    #: The (start, end) of each stretch of time whose windows had it.
    stretches: tuple[tuple[datetime, datetime], ...]
    #: If true, a change that lasts two windows or more is the only normal level from its first window on.
    #: If false, it was a one-off: those windows teach the detector nothing, and the old level stays normal.
    is_new_level: bool

    @property
    def start(self) -> datetime:
        """Windows from this time on must be judged again when the expectation is stored or deleted."""
        return min(start for start, _ in self.stretches)

    def covers(self, finding: Finding) -> bool:
        """Whether the finding is one of those that were called expected."""
        start = finding.window_start
        return start is not None and self.covers_series(finding.kind, finding.column, finding.metric, start)

    def covers_series(
        self,
        kind: str,
        column: str | None,
        metric: str | None,
        start: datetime,
        last_start: datetime | None = None,
    ) -> bool:
        """The same for such a finding in the window that starts at `start`, or in any from there to `last_start`."""
        if kind != self.kind or not any(
            first <= (last_start or start) and start < end for first, end in self.stretches
        ):
            return False
        if kind == "anomaly":
            # The metrics of one column move together, and which of them stand out varies from day to day.
            return any(column == named for named, _ in self.series)
        return kind == "restated" or (column, metric) in self.series
