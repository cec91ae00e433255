"""What the stages of a run hand to each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

from dq_dagster.history import History
from dq_dagster.model.cause import CodeCause
from dq_dagster.model.clearance import Clearance
from dq_dagster.model.column import StoredColumn
from dq_dagster.model.level import Expectation
from dq_dagster.model.results import TableResult
from dq_dagster.model.watch import Watch
from dq_dagster.model.window import Baseline, Window, WindowRecord
from dq_dagster.monitoring.judging_order import JudgingOrder
from dq_dagster.monitoring.metrics.plan import MetricPlan
from dq_dagster.monitoring.watching.habits import Habits
from dq_dagster.monitoring.windows.schedule import Schedule, WindowRequest
from dq_dagster.privacy.policies import Privacy
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.project.artifacts.code_parts import CodeParts
from dq_dagster.project.artifacts.masking import mask_part
from dq_dagster.project.config.tables import Table
from dq_dagster.project.context import RunContext
from dq_dagster.project.jinja.macros import Macros
from dq_dagster.warehouse.connection import Warehouse

if TYPE_CHECKING:
    from dq_dagster.monitoring.lineage_causes import LineageCauses

Records = Mapping[Window, WindowRecord]


@dataclass(frozen=True)
class Run:
    """What the tables of a run share."""

    context: RunContext
    request: WindowRequest
    history: History
    warehouse: Warehouse
    macros: Macros
    privacy: Privacy
    order: JudgingOrder = field(default_factory=JudgingOrder)

    @cached_property
    def code(self) -> CodeParts:
        return CodeParts(self.context.project)

    @cached_property
    def code_revision(self) -> int:
        """The revision of today's code, which is stored when a table first needs it."""
        parts = {part: mask_part(part, text) for part, text in self.code.all.items()}
        with self.history.writing() as tx:
            return tx.code.record(parts)

    @cached_property
    def lineage_causes(self) -> "LineageCauses":
        # It imports sqlglot, which a run without findings never needs.
        from dq_dagster.monitoring.lineage_causes import LineageCauses

        return LineageCauses(self.code, self.history, self.warehouse, self.order.wait_for)


@dataclass(frozen=True)
class TableShape:
    """What a run learns of a table without reading a row. It is stored even if the table cannot be measured."""

    #: None if they could not be read.
    columns: Sequence[StoredColumn] | None = None
    clearance: Clearance | None = None


@dataclass(frozen=True)
class Bookmark:
    """How far earlier runs had got with a table."""

    baseline: Baseline
    watch: Watch
    #: The end of the newest window that was judged after it had ended.
    last_verdict_end: datetime | None
    #: What people have called expected, as it stands now.
    expectations: tuple[Expectation, ...]
    #: The stretches of time that keep the table's incident open.
    still_wrong: Sequence[Window]


@dataclass(frozen=True, kw_only=True)
class WindowPlan:
    """Which windows of a table a run looks at. Each list is oldest first."""

    bookmark: Bookmark
    #: How many earlier windows a verdict rests on.
    depth: int
    stored: Records
    #: When `stored` was read, by the history's clock.
    read_at: int
    #: The run is about the table's present, rather than about a part of its past.
    is_newest: bool
    #: It also looks at windows that it was not asked for.
    follows_up: bool
    #: To be measured and judged.
    to_judge: Sequence[Window]
    #: To be measured only because a verdict needs them and the history lacks them.
    look_back: Sequence[Window]
    #: To be compared with what was stored, and judged only if they have changed.
    watched: Sequence[Window]
    #: To be judged on their stored values, because an expectation has come or gone.
    to_judge_again: Sequence[Window]
    #: A digest of the code of the table and its ancestors, and whether it has changed since the last run.
    code: str
    has_new_code: bool


@dataclass(frozen=True)
class TablePlan:
    """The plan stage's result: what is to be measured of one table, and in which windows."""

    metrics: MetricPlan
    policy: TablePolicy
    shape: TableShape
    schedule: Schedule
    windows: WindowPlan

    @property
    def table(self) -> Table:
        return self.metrics.table

    @property
    def measures_past_in_full(self) -> bool:
        """Otherwise the rows of the watched windows are only counted."""
        return self.windows.has_new_code or self.table.settings.watch_values

    def present(self, clock: datetime) -> datetime:
        """The end of the table's newest ended window, from which the age of the others is counted."""
        ends = [window.end for window in self.schedule.windows if window.end <= clock]
        return max(filter(None, (*ends, self.windows.bookmark.last_verdict_end)), default=clock)

    def habits(self, clock: datetime, metrics: MetricPlan | None = None) -> Habits:
        schedule, stored, watch = self.schedule, self.windows.stored, self.windows.bookmark.watch
        return Habits(
            metrics or self.metrics,
            schedule.grain,
            schedule.typical_length,
            self.present(clock),
            stored,
            watch.drifts,
            is_first_look=watch.code is None,
        )


@dataclass(frozen=True)
class Measurement:
    """The measure stage's result."""

    plan: TablePlan
    to_judge: Records
    look_back: Records
    #: How many rows are left in each window that a purge has reached.
    purged: Mapping[Window, int]


@dataclass(frozen=True)
class Judgement:
    """The judge stage's result. A table that gets no further than an earlier stage has one too.

    It is plain data, so that a worker process can send it.
    """

    result: TableResult
    shape: TableShape = TableShape()
    #: None unless the table was measured.
    bookmark: Bookmark | None = None
    #: When the stored windows were read, by the history's clock.
    read_at: int | None = None
    #: Windows that are to be stored although the result does not report them.
    unreported: Sequence[WindowRecord] = ()
    #: How many rows are left in each window that a purge has reached since the last run.
    purged: Mapping[Window, int] = field(default_factory=dict)
    #: The windows that were stored with findings, and now have none.
    mended: Sequence[Window] = ()
    watch: Watch | None = None
    #: By column, the changes of code that may explain why it was added, removed or retyped.
    column_causes: Mapping[str, tuple[CodeCause, ...]] = field(default_factory=dict)
