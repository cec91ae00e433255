"""Which of a table's columns could date its rows, and how the rows spread over each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import pairwise
from statistics import median

from dq_dagster.model.moments import UTC
from dq_dagster.model.window import Window
from dq_dagster.onboarding.names import TimeRole, role_of
from dq_dagster.project.artifacts.manifest import Node
from dq_dagster.project.time_filter import TimeFilter
from dq_dagster.warehouse.connection import Warehouse
from dq_dagster.warehouse.types import Column, Columns, Kind

#: A look at this many rows shows a column that is mostly empty, or constant.
SAMPLED_ROWS = 100_000
#: Of a table with more rows than the sample, only this many days are counted.
RECENT_DAYS = 120
_DAY_SECONDS = 86_400
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LEAST_FILLED = 0.9
#: With fewer rows in a window, an outage cannot be told from a slow day.
_FEWEST_ROWS = 5
#: A table that gains fewer rows a day than this is a list that is seldom added to.
_FEWEST_ROWS_A_DAY = 0.2
#: How many windows a detector needs to learn from.
_FEWEST_WINDOWS = 14
_GRAIN_DAYS = {"day": 1, "week": 7, "month": 30}


@dataclass(frozen=True)
class TimeSample:
    """What the first rows of a table show of its time columns."""

    rows: int
    #: The columns that are filled in nearly every row.
    filled: tuple[Column, ...]
    #: Those of them with a single value, as the stamp of the last rebuild has.
    constant: tuple[Column, ...]

    @property
    def is_whole_table(self) -> bool:
        return self.rows < SAMPLED_ROWS


@dataclass(frozen=True)
class Spread:
    """How a table's rows spread over the days of one time column."""

    #: The number of rows on each day up to today that has any, oldest first. There is at least one such day.
    rows_by_day: Mapping[date, int]

    @property
    def newest(self) -> date:
        return max(self.rows_by_day)

    @property
    def recent_rows(self) -> int:
        since = self.newest - timedelta(RECENT_DAYS)
        return sum(rows for day, rows in self.rows_by_day.items() if day > since)

    @property
    def complete_until(self) -> date:
        """The day after the last full one. A copy of a table often ends in the middle of a day."""
        counts = list(self.rows_by_day.values())
        return self.newest + timedelta(days=counts[-1] >= 0.8 * median(counts[-_FEWEST_WINDOWS:]))

    def find_grains(self) -> list[str]:
        """The lengths of window that suit the rows, best first. There is none if they are too few and far between."""
        days = list(self.rows_by_day)
        age = (days[-1] - days[0]).days + 1
        # A longer window helps only if enough of them have passed to learn from.
        possible = [name for name, size in _GRAIN_DAYS.items() if age >= _FEWEST_WINDOWS * size] or ["day"]
        steps = {(later - earlier).days for earlier, later in pairwise(days[-_FEWEST_WINDOWS:])}
        # A summary has the same rows for each period, however few.
        if steps == {1} and len({self.rows_by_day[day] for day in days[-_FEWEST_WINDOWS:]}) == 1:
            return possible
        if len(days) >= _FEWEST_WINDOWS or (len(days) > 2 and min(self.rows_by_day.values()) >= _FEWEST_ROWS):
            if steps == {7}:
                return ["week"]
            if steps <= {28, 29, 30, 31}:
                return ["month"]
        daily = self.recent_rows / min(age, RECENT_DAYS)
        if daily < _FEWEST_ROWS_A_DAY or (steps and median(steps) > _GRAIN_DAYS["month"]):
            return []
        return [name for name in possible if daily * _GRAIN_DAYS[name] >= _FEWEST_ROWS] or possible[-1:]

    @property
    def is_busy(self) -> bool:
        """Whether rows arrive nearly every day, and enough of them to miss."""
        counts = [self.rows_by_day.get(self.newest - timedelta(days), 0) for days in range(_FEWEST_WINDOWS)]
        return median(counts) >= _FEWEST_ROWS


def declared_time(node: Node, columns: Columns) -> tuple[str, str] | None:
    """The column or expression that dbt has been told of, and the setting that tells it."""
    config = node.get("config") or {}
    partition = config.get("partition_by")
    is_by_time = isinstance(partition, dict) and partition.get("data_type", "date") != "int64"
    loaded = node.get("loaded_at_field")
    places = {
        "event_time": config.get("event_time"),
        "partition_by": partition.get("field") if isinstance(partition, dict) and is_by_time else None,
        # It is often stamped anew by each update, which suits dbt's freshness but not windows.
        "loaded_at_field": loaded if loaded and role_of(loaded, node, columns) > TimeRole.UPDATE else None,
    }
    if node["resource_type"] == "snapshot":
        renamed = (config.get("snapshot_meta_column_names") or {}).get("dbt_valid_from")
        places["snapshot's start of validity"] = renamed or "dbt_valid_from"
    return next(((str(value), place) for place, value in places.items() if value), None)


def sample_times(warehouse: Warehouse, source: str, columns: Sequence[Column]) -> TimeSample:
    """Look at these time columns in the first rows of a table. `source` is the table as it follows FROM."""
    dialect = warehouse.dialect
    quoted = [dialect.quote(column.name) for column in columns]
    measures = [f"count({name}), case when min({name}) = max({name}) then 1 else 0 end" for name in quoted]
    sample = f"select {', '.join(quoted) or '1 as one'} from {source} limit {SAMPLED_ROWS}"
    [(rows, *numbers)] = warehouse.query(
        f"select {', '.join(['count(*)', *measures])} from ({sample}) as sampled"
    ).rows
    filled, constant = [], []
    for column, count, has_one_value in zip(columns, numbers[::2], numbers[1::2], strict=True):
        if count >= _LEAST_FILLED * rows:
            filled.append(column)
            # The first rows of a large table may all be of one day.
            if has_one_value and rows > 1 and (rows < SAMPLED_ROWS or column.kind is not Kind.DATE):
                constant.append(column)
    return TimeSample(rows, tuple(filled), tuple(constant))


def count_by_day(
    warehouse: Warehouse, source: str, time_filter: TimeFilter, today: date, *, is_large: bool
) -> Spread | None:
    """Count a table's rows by day, up to today. None if it has no row so far.

    A large table's older days are counted only if it has no recent row.
    """
    dialect, end = warehouse.dialect, datetime.combine(today + timedelta(days=1), time(), UTC)
    day_number = dialect.floor(f"{dialect.epoch(time_filter.sql)} / {_DAY_SECONDS}")
    # The first day of 1970 stands for "unknown" in many tables.
    starts = [end - timedelta(RECENT_DAYS)] * is_large + [_EPOCH + timedelta(days=1)]
    for start in starts:
        within = time_filter.within([Window(start, end)])
        counts = warehouse.query(
            f"select {day_number}, count(*) from {source} where {within} group by 1"
        ).rows
        if counts:
            return Spread({_EPOCH.date() + timedelta(int(day)): int(rows) for day, rows in sorted(counts)})
    return None
