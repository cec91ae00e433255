"""How a table's rows are put into windows. There are two ways, and `choose_axis` picks one for each table."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar

from dq_dagster.errors import SettingsError
from dq_dagster.model.window import Window
from dq_dagster.project.config.settings import TableSettings
from dq_dagster.project.time_filter import TimeFilter, read_time_filter
from dq_dagster.warehouse.connection import Warehouse
from dq_dagster.warehouse.types import Columns, Kind


@dataclass(frozen=True)
class DatedRows:
    """Each row is in the window that holds its time, so any window of the past can be measured."""

    time: TimeFilter
    is_whole: ClassVar[bool] = False

    def rows_in(self, windows: Sequence[Window]) -> str:
        """The SQL condition for the rows of these windows."""
        return self.time.within(windows)

    def position(self, windows: Sequence[Window]) -> str:
        """SQL for the index of a row's window."""
        return self.time.position(windows) if len(windows) > 1 else "0"

    def newest_row(self, windows: Sequence[Window]) -> str:
        """The SQL aggregate for the time of each window's newest row."""
        return self.time.newest()

    def cannot_hold(self, window: Window) -> bool:
        """Whether no value of the time filter falls in the window, as in the hour that clocks repeat."""
        return self.time.edge(window.start) >= self.time.edge(window.end)

    def is_complete(self, window: Window, clock: datetime) -> bool:
        return window.end <= clock

    def can_look_back_at(self, window: Window, clock: datetime) -> bool:
        return window.end <= clock and not self.cannot_hold(window)


@dataclass(frozen=True)
class WholeTable:
    """The time axis of a table that is measured as it stands.

    Every row is in the window that holds the clock, so only the present can be measured.
    """

    #: It only tells how fresh the table is.
    time: TimeFilter | None
    is_whole: ClassVar[bool] = True

    def rows_in(self, windows: Sequence[Window]) -> None:
        return None

    def position(self, windows: Sequence[Window]) -> str:
        return "0"

    def newest_row(self, windows: Sequence[Window]) -> str | None:
        return self.time.newest(self.time.before(windows[0].end)) if self.time else None

    def cannot_hold(self, window: Window) -> bool:
        return False

    def is_complete(self, window: Window, clock: datetime) -> bool:
        return True

    def can_look_back_at(self, window: Window, clock: datetime) -> bool:
        return False


TimeAxis = DatedRows | WholeTable


def choose_axis(settings: TableSettings, relation: str, columns: Columns, warehouse: Warehouse) -> TimeAxis:
    time = read_time_filter(settings, warehouse.dialect.source(relation), columns, warehouse)
    if time is None or settings.whole_table:
        return WholeTable(time)
    if time.kind is Kind.DATE and settings.time_gradient == "hour":
        raise SettingsError(
            f"time_filter {settings.time_filter} is a date, which has no hours. Use time_gradient day or longer."
        )
    return DatedRows(time)
