"""What the stages of a run hand to each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dq_dagster.history import History
from dq_dagster.model.clearance import Clearance
from dq_dagster.model.column import StoredColumn
from dq_dagster.model.results import TableResult
from dq_dagster.model.window import Baseline, Window, WindowRecord
from dq_dagster.monitoring.metrics.plan import Plan
from dq_dagster.monitoring.windows.schedule import Schedule, WindowRequest
from dq_dagster.privacy.policies import Privacy
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.project.config.tables import Table
from dq_dagster.project.context import RunContext
from dq_dagster.project.jinja.macros import Macros
from dq_dagster.warehouse.connection import Warehouse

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


@dataclass(frozen=True)
class TableShape:
    """What a run learns of a table without reading a row. It is stored even if the table cannot be measured."""

    #: None if they could not be read.
    columns: Sequence[StoredColumn] | None = None
    clearance: Clearance | None = None


@dataclass(frozen=True, kw_only=True)
class TablePlan:
    """The plan stage's result: what is to be measured of one table, and in which windows."""

    metrics: Plan
    policy: TablePolicy
    shape: TableShape
    schedule: Schedule
    baseline: Baseline
    #: How many earlier windows a verdict rests on.
    depth: int
    stored: Records
    #: When `stored` was read, by the history's clock.
    read_at: int
    #: To be measured and judged, oldest first.
    to_judge: Sequence[Window]
    #: To be measured only because a verdict needs them and the history lacks them.
    look_back: Sequence[Window]

    @property
    def table(self) -> Table:
        return self.metrics.table


@dataclass(frozen=True)
class Measurement:
    """The measure stage's result."""

    plan: TablePlan
    to_judge: Records
    look_back: Records


@dataclass(frozen=True)
class Judgement:
    """The judge stage's result. A table that gets no further than an earlier stage has one too."""

    result: TableResult
    shape: TableShape = TableShape()
    #: None unless the table was measured.
    plan: TablePlan | None = None
    #: Windows that are to be stored although the result does not report them.
    unreported: Sequence[WindowRecord] = ()
