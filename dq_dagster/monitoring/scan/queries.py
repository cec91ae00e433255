"""The SQL that measures any number of a table's windows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from dq_dagster.model.series import Segment
from dq_dagster.model.window import Window
from dq_dagster.monitoring.metrics.builtin import COPIES, FRESHNESS, MAX, MIN, MOMENTS, ROW_COUNT, MetricInput
from dq_dagster.monitoring.metrics.plan import Measure, MetricPlan
from dq_dagster.project.time_filter import enclosed
from dq_dagster.warehouse.types import Column

#: Names an aggregate: its SQL, and what the rows were grouped by first.
Aggregate = tuple[str, tuple[str, ...]]
ROWS: Aggregate = ("count(*)", ())


@dataclass(frozen=True)
class Query:
    """Each row is a window's index, then the labels if `segmented`, then one number for each key.

    The labels are: 1 for the total or else 0, how many values the window has, and the dimensions' values.
    """

    sql: str
    keys: Sequence[Aggregate]
    segmented: bool = False


@dataclass(frozen=True)
class Scan:
    plan: MetricPlan
    windows: Sequence[Window]
    #: Measure only the rows of these dimension values, however many they are.
    only: Sequence[Segment] = ()
    #: The start of the last window before these that had rows, if the history knows one.
    last_filled: datetime | None = None

    @cached_property
    def newest(self) -> Aggregate | None:
        """The aggregate that finds a window's newest row, if freshness is wanted."""
        is_wanted = any(measure.metric is FRESHNESS for measure in self.plan.measures)
        sql = self.plan.axis.newest_row(self.windows) if is_wanted else None
        return (sql, ()) if sql else None

    @cached_property
    def position(self) -> str:
        """SQL for the index of a row's window."""
        return self.plan.axis.position(self.windows)

    def range_of(self, measure: Measure) -> tuple[Aggregate, Aggregate] | None:
        """The smallest and largest value, for a metric that is put right with their help."""
        if measure.metric is None or measure.metric.name not in MOMENTS:
            return None
        return self._ranges[measure.column]

    @cached_property
    def _ranges(self) -> dict[Column | None, tuple[Aggregate, Aggregate]]:
        columns = {m.column for m in self.plan.measures if m.metric and m.metric.name in MOMENTS}
        subjects = (MetricInput(self.plan.dialect, column) for column in columns)
        return {s.column: ((MIN.aggregate(s), ()), (MAX.aggregate(s), ())) for s in subjects}

    def queries(self) -> list[Query]:
        by_grouping: dict[tuple[str, ...], dict[Aggregate, None]] = {
            (): {self.newest: None} if self.newest else {}
        }
        for measure in self.plan.measures:
            if measure.metric not in (ROW_COUNT, FRESHNESS) and not (measure.for_window or measure.parent):
                keys = [(measure.aggregate, measure.group_by), *(self.range_of(measure) or ())]
                by_grouping.setdefault(measure.group_by, {}).update(dict.fromkeys(keys))
        plain, size = list(by_grouping.pop(())), self.plan.dialect.max_select_items
        return [
            *(self._of_rows(plain[at : at + size]) for at in range(0, max(len(plain), 1), size)),
            *(self._of_groups(group_by, list(keys)) for group_by, keys in by_grouping.items()),
            *(() if self.only else self._window_by_window()),
        ]

    def on_no_rows(self, measures: Sequence[Measure]) -> str:
        """What custom metrics give for an empty window, for which GROUP BY has no row."""
        aggregates = ", ".join(measure.aggregate for measure in measures)
        return f"select {aggregates}, count(*) from {self._source} where false"

    def newest_before(self, windows: Sequence[Window], since: datetime | None) -> str:
        """For each window, the newest earlier row; or, where that is not wanted, any number if there is one."""
        time = self.plan.axis.time
        assert time is not None
        tests = [time.before(window.start) for window in windows]
        items = [time.newest(test) if self.newest else f"max(case when {test} then 0 end)" for test in tests]
        if self.newest:
            # A bare max() can be read off an index.
            items[-1] = time.newest()
        in_time = time.within([Window(since, windows[-1].start)]) if since else tests[-1]
        return f"select {', '.join(items)} {self.from_clause(in_time)}"

    def _of_rows(self, keys: Sequence[Aggregate]) -> Query:
        items = ["count(*) as dq_rows", *(f"{sql} as dq_{at}" for at, (sql, _) in enumerate(keys))]
        if self._dimensions:
            return self._capped(self._in_total_and_by_segment(items), keys)
        return Query(self._select(items) + ("\ngroup by 1" if len(self.windows) > 1 else ""), [ROWS, *keys])

    def _in_total_and_by_segment(self, items: Sequence[str]) -> str:
        if self.plan.dialect.groups_sets_of_expressions:
            window, dimensions = (
                [self.position] if len(self.windows) > 1 else [],
                self._dimensions,
            )
            sql = self._select([f"grouping({dimensions[0]}) as dq_total", *self._labelled_dimensions, *items])
        else:
            window, dimensions = ["dq_window"], self._dimension_names
            lines = ",\n  ".join([*window, f"grouping({dimensions[0]}) as dq_total", *dimensions, *items])
            sql = (
                f"select\n  {lines}\nfrom (\n{self._select([*self._labelled_dimensions, '*'])}\n) dq_labelled"
            )
        return f"{sql}\ngroup by grouping sets (({', '.join(window)}), ({', '.join([*window, *dimensions])}))"

    def _of_groups(self, group_by: Sequence[str], keys: Sequence[Aggregate]) -> Query:
        def query(labels: Sequence[str], dimensions: Sequence[str]) -> str:
            window = ["1"] if len(self.windows) > 1 else []
            groups = self._select([*labels, f"count(*) as {COPIES}"])
            groups += f"\ngroup by {', '.join([*window, *dimensions, *group_by])}"
            names = ", ".join(["dq_window", *(label.rpartition(" as ")[2] for label in labels)])
            items = ", ".join(f"{sql} as dq_{at}" for at, (sql, _) in enumerate(keys))
            return f"select {names}, sum({COPIES}) as dq_rows, {items}\nfrom ({groups}) dq_groups\ngroup by {names}"

        if not self._dimensions:
            return Query(query([], []), [ROWS, *keys])
        blanks = [f"cast(null as {self.plan.dialect.text}) as {name}" for name in self._dimension_names]
        total = query(["1 as dq_total", *blanks], [])
        # By position, as not every engine recognises an expression of the select list when it is repeated.
        places = [str(3 + at) for at in range(len(self._dimensions))]
        segments = query(["0 as dq_total", *self._labelled_dimensions], places)
        return self._capped(f"{total}\nunion all\n{segments}", keys)

    def _capped(self, sql: str, keys: Sequence[Aggregate]) -> Query:
        """Keep each window's largest dimension values, so that the rest never leave the warehouse."""
        names = self._dimension_names
        # With one window its number is a constant, by which Redshift refuses to partition.
        peers = "partition by dq_window, dq_total" if len(self.windows) > 1 else "partition by dq_total"
        order = ", ".join(["dq_rows desc", *(f"{name} nulls last" for name in names)])
        items = [
            "dq_window",
            "dq_total",
            "dq_values",
            *names,
            "dq_rows",
            *(f"dq_{at}" for at in range(len(keys))),
        ]
        cap = len(self.only) or self.plan.table.settings.max_dimension_values
        return Query(
            f"select {', '.join(items)}\nfrom (\nselect *, count(*) over ({peers}) as dq_values, "
            f"row_number() over ({peers} order by {order}) as dq_rank\nfrom (\n{sql}\n) dq_measured\n) dq_ranked\n"
            f"where dq_rank <= {cap}\norder by dq_window, dq_rank",
            [ROWS, *keys],
            segmented=True,
        )

    def _window_by_window(self) -> Iterator[Query]:
        measures = [(measure, measure.for_window) for measure in self.plan.measures if measure.for_window]
        if not measures:
            return
        keys: list[Aggregate] = [ROWS, *((measure.aggregate, ()) for measure, _ in measures)]
        selects = [
            f"select {at}, count(*), {', '.join(sql(window) for _, sql in measures)} "
            + self.from_clause(self.plan.axis.rows_in([window]))
            for at, window in enumerate(self.windows)
        ]
        size = self.plan.dialect.max_unions
        for at in range(0, len(selects), size):
            yield Query("\nunion all\n".join(selects[at : at + size]), keys)

    def _select(self, items: Sequence[str]) -> str:
        lines = ",\n  ".join([f"{self.position} as dq_window", *items])
        return f"select\n  {lines}\n{self.from_clause(self.plan.axis.rows_in(self.windows))}"

    def from_clause(self, in_time: str | None) -> str:
        """FROM and WHERE for the table's monitored rows that meet a condition on their time."""
        where = (self.plan.table.settings.where or "").strip()
        conditions = list(filter(None, (in_time, where and enclosed(where), self._in_segments())))
        return f"from {self._source}" + (f"\nwhere {' and '.join(conditions)}" if conditions else "")

    def _in_segments(self) -> str | None:
        def equals(sql: str, value: str | None) -> str:
            return f"{sql} is null" if value is None else f"{sql} = {self.plan.dialect.string(value)}"

        tests = [" and ".join(map(equals, self._dimensions, segment)) for segment in self.only]
        return f"(({') or ('.join(tests)}))" if tests else None

    @property
    def _source(self) -> str:
        return self.plan.dialect.source(str(self.plan.table.relation))

    @cached_property
    def _dimensions(self) -> list[str]:
        return [self.plan.dialect.as_text(column) for column in self.plan.dimensions]

    @property
    def _dimension_names(self) -> list[str]:
        return [f"dq_by_{at}" for at in range(len(self._dimensions))]

    @property
    def _labelled_dimensions(self) -> list[str]:
        return [f"{sql} as {name}" for sql, name in zip(self._dimensions, self._dimension_names, strict=True)]
