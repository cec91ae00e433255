"""What is to be explained: which rows, which metric of them, and against which earlier windows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from zoneinfo import ZoneInfo

from dq_dagster.explaining.cells import Summand
from dq_dagster.model.cause import Deviation
from dq_dagster.model.window import Window
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.project.time_filter import TimeFilter
from dq_dagster.warehouse.dialect import Dialect
from dq_dagster.warehouse.types import Column
from dq_dagster.wording.numbers import Unit


@dataclass(frozen=True, kw_only=True)
class MonitoredRows:
    """The rows of one table, and the columns by which they may be split."""

    dialect: Dialect
    #: Gives FROM and WHERE for the rows that meet a condition, which may be None.
    from_clause: Callable[[str | None], str]
    #: For SQL that a person is shown: the table, and the conditions that its settings put on the rows.
    relation: str
    shown_filters: Sequence[str]
    #: None for a table that is measured whole.
    time: TimeFilter | None
    zone: ZoneInfo
    policy: TablePolicy
    #: A person has asked for these, so all their values may be named.
    asked: Sequence[Column] = ()
    #: Of these, only true categories may be named.
    unasked: Sequence[Column] = ()

    def in_windows(self, windows: Sequence[Window]) -> str:
        """FROM and WHERE for the rows of these windows."""
        return self.from_clause(self.time.within(windows) if self.time else None)


@dataclass(frozen=True, kw_only=True)
class Quantity:
    """A metric as sums over rows, so that each part of the rows has its part of the metric.

    The metric is `factor` times the sum of `amount`, and for a ratio that is divided by the sum of `weight`.
    """

    summand: Summand
    #: SQL for one row. NULL adds nothing.
    amount: str = "1"
    weight: str = "1"
    is_ratio: bool = False
    factor: float = 1.0
    #: None if the sums are only a stand-in for the metric, and would mean nothing to a reader.
    unit: Unit | None
    #: SQL for the number that the metric is about, if a change of its unit could be the cause.
    number: str | None = None
    #: If these are given, a row has its amount only where an earlier row of its window has the same values in them.
    repeats: tuple[str, ...] = ()
    #: What the deviation is called, if it is not simply a rise or a fall.
    deviation: Deviation | None = None
    #: The columns that the metric reads. To blame a value of theirs would only repeat the finding.
    reads: frozenset[str] = frozenset()


ROW_COUNT = Quantity(summand=Summand.ROWS, unit=Unit.COUNT)


@dataclass(frozen=True, kw_only=True)
class Question:
    quantity: Quantity
    window: Window
    #: 1 if the quantity is too high, -1 if it is too low, and 0 if its total has not clearly moved.
    direction: int
    #: Groups of earlier windows that may show what to expect, the likeliest first.
    earlier: tuple[tuple[Window, ...], ...] = ()
    #: How far the metric lies beyond what was accepted of it. 0 if the quantity is only a stand-in for the metric.
    overshoot: float = 0.0
    #: The quantity breaks a fixed limit, so it needs explaining even if it has always been so high.
    breaks_limit: bool = False
    #: Only the rows of this segment are in question.
    within: Mapping[Column, str | None] = field(default_factory=dict, hash=False)

    @property
    def windows(self) -> list[Window]:
        """Oldest first, so that the window to explain is the last."""
        return [*sorted({window for group in self.earlier for window in group}), self.window]
