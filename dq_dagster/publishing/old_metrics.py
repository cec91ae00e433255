"""Reading a re_data_base_metrics table that re_data wrote."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from dq_dagster.errors import SettingsError
from dq_dagster.publishing.places import parts_of
from dq_dagster.warehouse.connection import MissingRelation, Warehouse
from dq_dagster.warehouse.types import Columns
from dq_dagster.warehouse.writer import KEPT, OWNER, Schema

_NAME = "re_data_base_metrics"
_YEAR_3000 = 32_503_680_000
_NEEDED = ("table_name", "column_name", "metric", "value", "time_window_start", "time_window_end")


class OldSeries(NamedTuple):
    table: str
    #: Empty for a table metric.
    column: str
    metric: str


#: The window's start and end, when it was measured, and the value. The times have no zone, and are None
#: where they are NULL or absurd.
OldValue = tuple[datetime | None, datetime | None, datetime | None, float | None]


class OldMetrics:
    def __init__(self, warehouse: Warehouse, source: str | Schema) -> None:
        self._warehouse = warehouse
        self.relation, columns = self._find(source)
        if missing := [name for name in _NEEDED if not columns.find(name)]:
            raise SettingsError(f"{self.relation} is not re_data's table of metrics: it has no {missing[0]}.")
        self._sql = {
            name: warehouse.dialect.quote(column.name)
            for name in (*_NEEDED, "computed_on")
            if (column := columns.find(name))
        }
        self._series = (
            self._sql["table_name"],
            f"coalesce({self._sql['column_name']}, '')",
            self._sql["metric"],
        )
        # No value is fetched before it is known to be public.
        names = ", ".join(self._series)
        counted = warehouse.query(f"select {names}, count(*) from {self.relation} group by 1, 2, 3").rows
        self._by_name: dict[tuple[str, ...], dict[OldSeries, int]] = defaultdict(dict)
        for table, column, metric, count in counted:
            if table and metric:
                self._by_name[parts_of(table.lower())][OldSeries(table, column, metric)] = count
        self.tables = {series.table for known in self._by_name.values() for series in known}

    def series_of(self, relation: str, in_project: Iterable[str]) -> dict[OldSeries, int]:
        """A table's series and their numbers of values.

        The database may have been called otherwise, unless another relation `in_project` differs only in that.
        """
        name = parts_of(relation.lower())
        if name in self._by_name:
            return self._by_name[name]
        alike = [known for other, known in self._by_name.items() if other[-2:] == name[-2:]]
        namesakes = (parts_of(other.lower()) for other in in_project)
        is_ambiguous = len(alike) != 1 or any(
            other != name and other[-2:] == name[-2:] for other in namesakes
        )
        return {} if is_ambiguous else alike[0]

    def values(self, wanted: Sequence[OldSeries]) -> dict[OldSeries, list[OldValue]]:
        """Each series' values. Of two values for one window, the one that was measured later comes last."""
        if not wanted:
            return {}
        dialect, sql = self._warehouse.dialect, self._sql
        by_key = {"|".join(series): series for series in wanted}
        key = " || '|' || ".join(self._series)
        start, end = (dialect.epoch(sql[name]) for name in ("time_window_start", "time_window_end"))
        computed_on = f"coalesce({dialect.epoch(sql['computed_on'])}, {end})" if "computed_on" in sql else end
        rows = self._warehouse.query(f"""
            select {key}, {start}, {end}, {computed_on}, {dialect.as_double(sql["value"])} from {self.relation}
            where {key} in ({", ".join(map(dialect.string, by_key))})
            order by 4""").rows
        found = defaultdict(list)
        for name, first, last, at, value in rows:
            found[by_key[name]].append((_time(first), _time(last), _time(at), value))
        return found

    def _find(self, source: str | Schema) -> tuple[str, Columns]:
        dialect = self._warehouse.dialect
        if isinstance(source, Schema):
            candidates = [source.table(dialect, name) for name in (_NAME, _NAME + KEPT)]
        else:
            candidates = [".".join(map(dialect.quote_as_dbt, parts_of(source)))]
        for relation in filter(None, candidates):
            with suppress(MissingRelation):
                columns = self._warehouse.columns(relation)
                if not columns.find(OWNER):
                    return relation, columns
        raise SettingsError(f"There is no table at {candidates[0]} that re_data wrote. Name it with --from.")


@lru_cache(maxsize=4096)
def _time(seconds: float | None) -> datetime | None:
    if seconds is None or not 0 <= seconds < _YEAR_3000:
        return None
    return datetime(1970, 1, 1) + timedelta(seconds=int(seconds))
