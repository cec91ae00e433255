"""The SQL of explaining. One statement serves many questions, and reads their windows once."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from dq_dagster.explaining.question import MonitoredRows, Question
from dq_dagster.explaining.sums import one_if
from dq_dagster.model.window import Window
from dq_dagster.project.time_filter import TimeFilter
from dq_dagster.warehouse.dialect import Dialect
from dq_dagster.warehouse.types import Column, Kind

#: How many rows are looked at to tell which columns have few values.
_SAMPLE_ROWS = 20_000
_HOUR_SECONDS, _HOURS_IN_A_DAY = 3600, 24
_MOST_IN_A_BUNDLE = 1000
_PLAIN_LITERAL = re.compile(r"-?\d+|true|false")
#: For one question, the values of each chosen column that are kept apart.
Kept = Mapping[Column, Sequence[str | None]]
#: What is added up in each cell. A `size` is the logarithm of the size of the quantity's `number`.
SUMS = {
    "rows": "count(*)",
    "weights": "sum(dq_weight)",
    "amounts": "sum(dq_amount)",
    "squares": "sum(dq_amount * dq_amount)",
    "size_weights": "count(dq_size)",
    "sizes": "sum(dq_size)",
    "size_squares": "sum(dq_size * dq_size)",
}


def count_values(rows: MonitoredRows, columns: Sequence[Column], windows: Sequence[Window]) -> str:
    """How many values each column has among some of the windows' rows."""
    items = [f"{rows.dialect.groupable(column)} as dq_by_{at}" for at, column in enumerate(columns)]
    sample = f"select {', '.join(items)} {rows.in_windows(windows)}"
    counts = ", ".join(f"count(distinct dq_by_{at})" for at in range(len(columns)))
    return f"select {counts} from ({sample} limit {_SAMPLE_ROWS}) dq_sample"


def select_segment(rows: MonitoredRows, window: Window, segment: Mapping[Column, str | None]) -> str:
    """A query for a person to run, which gives the segment's rows in the window."""
    in_time = rows.time.edges_of(window) if rows.time else ()
    conditions = [*in_time, *_having(rows, segment), *rows.shown_filters]
    return f"select * from {rows.relation}\nwhere " + "\n  and ".join(conditions)


class Breakdown:
    """The statements that split the rows of some questions."""

    def __init__(self, rows: MonitoredRows, questions: Sequence[Question], columns: Sequence[Column]) -> None:
        self._rows, self._questions, self._columns = rows, questions, columns
        self._dialect = rows.dialect
        self.windows = sorted({window for question in questions for window in question.windows})
        #: The names of the sums that each result row ends with.
        self.sums = ["rows"]
        if any(question.quantity.amount != "1" or question.quantity.repeats for question in questions):
            self.sums += ["weights", "amounts", "squares"]
        if any(question.quantity.number for question in questions):
            self.sums += ["size_weights", "sizes", "size_squares"]

    def by_each_column(self, sizes: Sequence[int], most_values: int) -> str:
        """Each row has a question, a window, a column's place or -1, its value or an hour, and the sums.

        `sizes` are about how many values each column has. One with more than `most_values` in a window is left out.
        """
        names = ["dq_hour", *(f"dq_by_{at}" for at in range(len(self._columns)))]
        # Each grouping set costs a pass over the rows, so columns with few values share one, and are parted later.
        bundles = _bundle(dict(zip(names, [_HOURS_IN_A_DAY, *sizes], strict=True)))
        bundled = _group(bundles, "dq_bundle", self._aggregates, self._rows_by_question(names), [])
        totals = [f"sum(dq_{name}) as dq_{name}" for name in self.sums]
        parted = _group(
            [[name] for name in names], "dq_set", totals, f"(\n{bundled}\n) dq_bundled", ["dq_bundle"]
        )
        homes = " ".join(
            f"when {names.index(n)} then {at}" for at, bundle in enumerate(bundles) for n in bundle
        )
        texts = " ".join(
            f"when {at} then {self._text_of(column)}" for at, column in enumerate(self._columns, 1)
        )
        value = f"case dq_set {texts} end" if texts else "null"
        counted = (
            "select *, count(*) over (partition by dq_question, dq_window, dq_set) as dq_values\n"
            f"from (\n{parted}\n) dq_parted\nwhere dq_bundle = case dq_set {homes} end"
        )
        return (
            f"select dq_question, dq_window, dq_set - 1 as dq_column, {value} as dq_value, dq_hour, {self._sum_names}\n"
            f"from (\n{counted}\n) dq_counted\nwhere dq_set = 0 or dq_values <= {most_values}"
        )

    def by_columns_together(self, kept: Sequence[Kept]) -> str:
        """Each row has a question, a window, each value's place among those that are kept or -1, and the sums."""
        width = max(map(len, kept))
        places = [[self._place_among(*pair) for pair in each.items()] + ["-1"] * width for each in kept]
        keys = [f"{self._by_question([each[at] for each in places])} as dq_key_{at}" for at in range(width)]
        names = ", ".join(["dq_question", "dq_window", *(f"dq_key_{at}" for at in range(width))])
        return f"select {names}, {', '.join(self._aggregates)}\nfrom {self._rows_by_question(keys)}\ngroup by {names}"

    def start_of_hour(self, hour: int) -> datetime:
        """When an hour of `by_each_column` began, in the table's time zone."""
        assert self._rows.time
        seconds = self._rows.time.instant(hour * _HOUR_SECONDS + self._past_the_hour(self._rows.time))
        return datetime.fromtimestamp(seconds, self._rows.zone)

    def _rows_by_question(self, keys: Sequence[str]) -> str:
        """Each row once for every question that it matters to, with that question's amounts."""
        dialect, time, questions = self._dialect, self._rows.time, self._questions
        position = time.position(self.windows) if time and len(self.windows) > 1 else "0"
        inputs = {position: "dq_window"}

        def name(sql: str) -> str:
            """Questions share what is worked out from a row."""
            return inputs.setdefault(sql, f"dq_input_{len(inputs)}")

        summands = {
            "dq_weight": [question.quantity.weight for question in questions],
            "dq_amount": [self._amount(question, position) for question in questions],
            "dq_size": [
                f"ln(nullif(abs({dialect.as_double(q.quantity.number or '0')}), 0))" for q in questions
            ],
        }
        items = [
            f"{self._by_question([name(dialect.as_double(sql)) for sql in each])} as {alias}"
            for alias, each in summands.items()
        ]
        filters = [name(one_if(" and ".join(["true", *_having(self._rows, q.within)]))) for q in questions]
        labels = [f"{dialect.groupable(column)} as dq_by_{at}" for at, column in enumerate(self._columns)]
        inner = ",\n  ".join([*(f"{sql} as {alias}" for sql, alias in inputs.items()), self._hour, *labels])
        source = self._rows.in_windows(self.windows)
        wanted, is_wanted = self._windows_by_question()
        return (
            f"(\nselect dq_question, dq_window, {', '.join([*keys, *items])}\n"
            f"from (\nselect\n  {inner}\n{source}\n) dq_rows\ncross join (\n{wanted}\n) dq_questions\n"
            f"where {is_wanted} and {self._by_question(filters)} = 1\n) dq_asked"
        )

    def _windows_by_question(self) -> tuple[str, str]:
        """A query with a row for each question, and the condition that a row's window is one of that question's."""
        position = {window: at for at, window in enumerate(self.windows)}
        names = [
            f"dq_wanted_{at}" for at in range(max(len(question.windows) for question in self._questions))
        ]
        selects = []
        for number, question in enumerate(self._questions):
            wanted = [position[window] for window in question.windows] + [-1] * len(names)
            items = ", ".join(f"{at} as {name}" for at, name in zip(wanted, names, strict=False))
            selects.append(f"select {number} as dq_question, {items}")
        is_wanted = f"dq_window in ({', '.join(names)})" if len(self._questions) > 1 else "true"
        return "\nunion all ".join(selects), is_wanted

    def _amount(self, question: Question, position: str) -> str:
        quantity = question.quantity
        if not quantity.repeats:
            return quantity.amount
        alike = [*quantity.repeats, *map(self._dialect.groupable, question.within)]
        peers = ", ".join([position, *alike] if len(self.windows) > 1 else alike)
        # Each copy has an equal part of the repeats, as none of them is known to be the original.
        return f"({quantity.amount}) * (1 - 1 / {self._dialect.as_double(f'count(*) over (partition by {peers})')})"

    def _by_question(self, choices: Sequence[str]) -> str:
        if len(set(choices)) == 1:
            return choices[0]
        return f"case dq_question {' '.join(f'when {at} then {sql}' for at, sql in enumerate(choices))} end"

    def _place_among(self, column: Column, values: Sequence[str | None]) -> str:
        tests = [equals(self._dialect, self._aliased(column), value) for value in values]
        return f"case {' '.join(f'when {test} then {at}' for at, test in enumerate(tests))} else -1 end"

    def _aliased(self, column: Column) -> Column:
        return replace(column, sql=f"dq_by_{self._columns.index(column)}")

    def _text_of(self, column: Column) -> str:
        return self._dialect.as_text(self._aliased(column))

    @property
    def _hour(self) -> str:
        time = self._rows.time
        if time is None:
            return "0 as dq_hour"
        hours = f"({self._dialect.epoch(time.sql)} - {self._past_the_hour(time)}) / {_HOUR_SECONDS}"
        return f"{self._dialect.floor(hours)} as dq_hour"

    def _past_the_hour(self, time: TimeFilter) -> int:
        """The seconds by which the table's hours lag those of the time column, as India's do those of UTC."""
        return time.edge(self.windows[-1].start).minute * 60

    @property
    def _aggregates(self) -> list[str]:
        return [f"{SUMS[name]} as dq_{name}" for name in self.sums]

    @property
    def _sum_names(self) -> str:
        return ", ".join(f"dq_{name}" for name in self.sums)


def _bundle(sizes: Mapping[str, int]) -> list[list[str]]:
    """Pack names into few bundles, none of which has many combinations of values."""
    bundles: list[list[str]] = []
    for name in sorted(sizes, key=lambda name: -sizes[name]):
        has_room = (b for b in bundles if math.prod(sizes[each] for each in (*b, name)) <= _MOST_IN_A_BUNDLE)
        if bundle := next(has_room, None):
            bundle.append(name)
        else:
            bundles.append([name])
    return bundles


def _group(
    sets: Sequence[Sequence[str]], label: str, sums: Sequence[str], source: str, keys: Sequence[str]
) -> str:
    """Group by question, window, these keys and each set in turn. `label` tells the place of a row's set."""
    common = ["dq_question", "dq_window", *keys]
    places = " ".join(f"when grouping({names[0]}) = 0 then {at}" for at, names in enumerate(sets))
    items = [*common, f"case {places} end as {label}", *(name for names in sets for name in names), *sums]
    groups = ", ".join(f"({', '.join([*common, *names])})" for names in sets)
    return f"select {', '.join(items)}\nfrom {source}\ngroup by grouping sets ({groups})"


def _having(rows: MonitoredRows, segment: Mapping[Column, str | None]) -> list[str]:
    return [equals(rows.dialect, column, value) for column, value in segment.items()]


def equals(dialect: Dialect, column: Column, value: str | None) -> str:
    """The condition that a column has the value which the warehouse gave as this text."""
    if value is None:
        return f"{dialect.sql_of(column)} is null"
    if column.kind in (Kind.INTEGER, Kind.BOOLEAN) and _PLAIN_LITERAL.fullmatch(value):
        return f"{dialect.sql_of(column)} = {value}"
    return f"{dialect.as_text(column)} = {dialect.string(value)}"
