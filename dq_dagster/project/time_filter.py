"""A table's time filter: from windows to SQL, and from its values back to instants.

Window edges are worked out in Python and written in the column's own terms. So the warehouse
needs no time zone rules, and the bare column is compared with literals, which keeps partition pruning.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta, tzinfo
from itertools import groupby
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from dq_dagster.errors import SettingsError, WarehouseError, unknown
from dq_dagster.model.moments import UTC
from dq_dagster.project.config.settings import TableSettings
from dq_dagster.warehouse.connection import Warehouse
from dq_dagster.warehouse.dialect import Dialect
from dq_dagster.warehouse.types import TIMES, Columns, Kind

if TYPE_CHECKING:
    # Its module loads numpy, which a diff does without.
    from dq_dagster.model.window import Window

_EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True)
class TimeFilter:
    dialect: Dialect
    #: A quoted column, or an expression in parentheses.
    sql: str
    kind: Kind
    #: The zone in which the column's values are read.
    zone: tzinfo

    def edge(self, instant: datetime) -> datetime:
        """The column's first possible value at or after the instant, without a zone."""
        wall = instant.astimezone(self.zone).replace(tzinfo=None)
        if self.kind is not Kind.DATE:
            return wall
        midnight = datetime.combine(wall.date(), time())
        # Not a comparison of wall clocks, as some days begin at 01:00.
        has_passed = midnight.replace(tzinfo=self.zone).astimezone(UTC) < instant
        return midnight + timedelta(days=has_passed)

    def literal(self, instant: datetime) -> str:
        edge = self.edge(instant)
        return self.dialect.time_literal(
            edge.replace(tzinfo=UTC) if self.kind is Kind.TIMESTAMP_TZ else edge, self.kind
        )

    def before(self, instant: datetime) -> str:
        return f"{self.sql} < {self.literal(instant)}"

    def not_since(self, instant: datetime) -> str:
        """As `before`, but a row without a time is not known to be newer, and so stays."""
        return f"{self.before(instant)} or {self.sql} is null"

    def edges_of(self, window: Window) -> tuple[str, str]:
        """The two conditions that a window's rows meet."""
        return f"{self.sql} >= {self.literal(window.start)}", self.before(window.end)

    def within(self, windows: Sequence[Window]) -> str:
        ranges = [" and ".join(self.edges_of(window)) for window in joined(windows)]
        return ranges[0] if len(ranges) == 1 else "(" + " or ".join(f"({item})" for item in ranges) + ")"

    def position(self, windows: Sequence[Window]) -> str:
        """SQL for the index of a row's window. Each run of equally long windows takes one division."""
        edges = [(self._seconds(window.start), self._seconds(window.end)) for window in windows]
        branches = []
        for (length, _), members in groupby(
            enumerate(edges),
            lambda item: (item[1][1] - item[1][0], item[1][0] - item[0] * (item[1][1] - item[1][0])),
        ):
            (first, (start, _)), *others = members
            steps = self.dialect.floor(f"({self.dialect.epoch(self.sql)} - ({start})) / {length}")
            index = f"{first} + {steps}" if others and length else str(first)
            branches.append((self.before(windows[first + len(others)].end), index))
        *earlier, (_, last) = branches
        cases = " ".join(f"when {test} then {index}" for test, index in earlier)
        return f"case {cases} else {last} end" if earlier else last.removeprefix("0 + ")

    def newest(self, condition: str | None = None) -> str:
        value = f"case when {condition} then {self.sql} end" if condition else self.sql
        return self.dialect.epoch(f"max({value})")

    def instant(self, epoch: float) -> float:
        """The true seconds since 1970 of a value that `newest` gave, or NaN."""
        if not math.isfinite(epoch) or self.kind is Kind.TIMESTAMP_TZ:
            return epoch
        try:
            return (
                (_EPOCH + timedelta(seconds=epoch))
                .replace(tzinfo=self.zone, fold=self.kind is not Kind.DATE)
                .timestamp()
            )
        except OverflowError:
            return epoch

    def _seconds(self, instant: datetime) -> int:
        return int((self.edge(instant) - _EPOCH).total_seconds())


def read_time_filter(
    settings: TableSettings, source: str, columns: Columns, warehouse: Warehouse
) -> TimeFilter | None:
    """Check the setting against the table. `source` is the table as it follows FROM."""
    written = (settings.time_filter or "").strip()
    if not written:
        return None
    if column := columns.find(written):
        sql, kind = warehouse.dialect.quote(column.name), column.kind
    else:
        sql = enclosed(written)
        try:
            kind = warehouse.column_of(sql, source).kind
        except WarehouseError as error:
            is_name = re.fullmatch(r'\w+|"[^"]+"|`[^`]+`', written)
            problem = unknown("column", written.strip('"`'), columns.names) if is_name else error
            raise SettingsError(f"time_filter: {problem}") from None
    if kind not in TIMES:
        raise SettingsError(
            f"time_filter {written} is {column.type if column else kind.value}, not a date or a timestamp. "
            f"Convert it, as in cast({written} as timestamp)."
        )
    zones = {Kind.DATE: settings.time_zone, Kind.TIMESTAMP: settings.column_time_zone}
    return TimeFilter(warehouse.dialect, sql, kind, ZoneInfo(zones[kind]) if kind in zones else UTC)


def on_table_clock(epoch: float, kind: Kind, settings: TableSettings) -> float:
    """A time as `Dialect.epoch` gives it, moved to what the clocks of the table's time zone then showed."""
    if kind is Kind.DATE:
        return epoch
    own_zone = UTC if kind is Kind.TIMESTAMP_TZ else ZoneInfo(settings.column_time_zone)
    try:
        written = _EPOCH + timedelta(seconds=epoch)
        local = written.replace(tzinfo=own_zone).astimezone(ZoneInfo(settings.time_zone))
    except (OverflowError, ValueError):
        return epoch
    return epoch + (local.replace(tzinfo=None) - written).total_seconds()


def joined(windows: Sequence[Window]) -> list[Window]:
    """Sorted windows, with those that touch made into one."""
    ranges: list[Window] = []
    for window in windows:
        if ranges and ranges[-1].end == window.start:
            ranges[-1] = ranges[-1]._replace(end=window.end)
        else:
            ranges.append(window)
    return ranges


def enclosed(sql: str) -> str:
    """A user's SQL in parentheses, safe from a comment on its last line."""
    sql = sql.strip().rstrip(";")
    return f"({sql}\n)" if "--" in sql else f"({sql})"
